"""Affinities between points, behind the one operator interface that solvers use."""

from jaxunsup.affinity.choice import from_kernel
from jaxunsup.affinity.cholesky import LowRank, low_rank
from jaxunsup.affinity.degrees import degree, empirical_degree
from jaxunsup.affinity.graphs import Sparse
from jaxunsup.affinity.kernels import Gaussian, Kernel, Laplacian
from jaxunsup.affinity.matrices import from_matrix
from jaxunsup.affinity.neighbors import from_neighbors, from_search
from jaxunsup.affinity.operators import Affinity, Blocked, Dense, blocked, dense
from jaxunsup.affinity.prepared import Prepared

__all__ = [
    "Affinity",
    "Blocked",
    "Dense",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "LowRank",
    "Prepared",
    "Sparse",
    "blocked",
    "degree",
    "dense",
    "empirical_degree",
    "from_kernel",
    "from_matrix",
    "from_neighbors",
    "from_search",
    "low_rank",
]
