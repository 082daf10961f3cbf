from jaxunsup.affinity.operators import Affinity, Dense
from jaxunsup.affinity.kernels import Gaussian
from jaxunsup.affinity.graphs import Sparse
from jaxunsup.affinity.prepared import Prepared
