"""Deep belief networks: an RBM on top of directed layers, trained greedily."""

from jaxunsup.deep.dbn.bound import lower_bound
from jaxunsup.deep.dbn.model import DBN, add_layer
from jaxunsup.deep.dbn.sampling import sample
from jaxunsup.deep.dbn.training import fit, train
from jaxunsup.deep.stack import features

__all__ = ["DBN", "add_layer", "features", "fit", "lower_bound", "sample", "train"]
