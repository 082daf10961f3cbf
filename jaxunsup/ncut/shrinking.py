"""Contract a very large affinity to one that the solver searches quickly."""

import jax
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxunsup.affinity import Affinity, Blocked, LowRank, Sparse
from jaxunsup.affinity.graphs import dense_operator, graph_operator
from jaxunsup.affinity.search import nearest
from jaxunsup.affinity.tables import spread
from jaxunsup.core.checks import Rows
from jaxunsup.core.padding import SMALL, pad_rows, padded_size

LARGE = 80_000
"""Up to this many nodes, the solver works on a graph as it is; for a factor, up to half as many."""

_contract = jax.jit(lambda aff, groups, size: aff.contract(groups, size), static_argnums=2)


def shrink(
    aff: Affinity, n_clusters: int, points: Rows | None
) -> tuple[Affinity, np.ndarray] | None:
    """P'KP and the group of each row, or None if K is small enough already."""
    if isinstance(aff, Sparse) and aff.size > (limit := max(LARGE, 200 * n_clusters)):
        return _shrink_graph(aff, n_clusters, limit // 2)
    size = padded_size(max(SMALL, 24 * n_clusters))
    costly = isinstance(aff, Blocked) or (isinstance(aff, LowRank) and aff.size > LARGE / 2)
    if costly and points is not None and aff.size > 8 * size:
        return _shrink_kernel(aff, points, size)
    return None


def _shrink_graph(aff: Sparse, n_clusters: int, size: int) -> tuple[Affinity, np.ndarray]:
    """Each node joins its strongest neighbour, which leaves a third or less, again and again."""
    graph, groups = aff.to_scipy(), np.arange(aff.size)
    while True:
        degrees = graph.sum(1)
        if not (alive := degrees > 0).all():  # These rows belong anywhere.
            graph, degrees = graph[alive][:, alive], degrees[alive]
            groups = np.maximum(np.cumsum(alive) - 1, 0)[groups]
        if len(degrees) <= size:
            break
        count, parents = _join_strongest(graph, degrees, n_clusters)
        if not 8 * n_clusters <= count < 0.9 * len(degrees):
            break
        members = sparse.csr_array((np.ones_like(degrees), parents, np.arange(len(parents) + 1)))
        graph, groups = members.T.tocsr() @ (graph @ members), parents[groups]
    return graph_operator(graph, np.ones(len(degrees))), groups


def _join_strongest(
    graph: sparse.csr_array, degrees: np.ndarray, n_clusters: int
) -> tuple[int, np.ndarray]:
    nodes, counts = np.arange(len(degrees), dtype=np.int32), np.diff(graph.indptr)
    rows = np.repeat(nodes, counts)
    strengths = graph.data / degrees[graph.indices] + graph.data / np.repeat(degrees, counts)
    # A little noise breaks ties, which on an unweighted mesh would chain whole lines together.
    noise = np.random.default_rng(0).uniform(1, 1.1, len(nodes)).astype(strengths.dtype)
    strengths *= noise[graph.indices] * (graph.indices != rows)
    strongest = strengths == np.repeat(np.maximum.reduceat(strengths, graph.indptr[:-1]), counts)
    partners = nodes.copy()
    partners[rows[strongest]] = graph.indices[strongest]
    # A node that is nearly all loop may be a whole cluster already.
    loops = graph.diagonal() / degrees
    alone = np.argpartition(-loops, 4 * n_clusters)[: 4 * n_clusters]
    partners[alone] = alone
    pointers = sparse.csr_array(
        (np.ones(len(nodes)), partners, np.arange(len(nodes) + 1)), graph.shape
    )
    return connected_components(pointers, directed=False)


def _shrink_kernel(aff: Affinity, points: Rows, size: int) -> tuple[Affinity, np.ndarray]:
    """Cells around a sample of the points, and around the outliers that a sample would miss."""
    degrees, weights = np.asarray(aff.degrees), np.asarray(aff.weights)
    present = np.flatnonzero(weights)
    if len(present) > size:
        lonely = np.argpartition(degrees[present] / weights[present], size // 8)[: size // 8]
        present = present[np.union1d(lonely, spread(len(present), size - len(lonely)))]
    cells = nearest(points[present], points, 1).indices[:, 0]
    groups = pad_rows(cells.astype(np.int32), aff.size)
    matrix = np.maximum(np.asarray(_contract(aff, groups, size)), 0)
    return dense_operator((matrix + matrix.T) / 2, np.ones(size), int(aff.floor)), groups
