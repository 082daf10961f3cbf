"""scikit-learn estimators. Each keeps the library's own result as an attribute."""

from jaxunsup.core.extras import needs

with needs("sklearn"):
    from jaxunsup.estimators.boltzmann import RBM
    from jaxunsup.estimators.classifier import DBNClassifier
    from jaxunsup.estimators.clustering import KernelKMeans, NormalizedCut

__all__ = ["RBM", "DBNClassifier", "KernelKMeans", "NormalizedCut"]
