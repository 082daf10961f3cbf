"""Partitions that need no search, because whole components or single nodes give the optimum."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from jaxunsup.affinity import Prepared
from jaxunsup.affinity.search import nearest
from jaxunsup.affinity.tables import spread
from jaxunsup.core.checks import Rows
from jaxunsup.ncut.moves import Partition


def without_search(aff: Prepared, n_clusters: int) -> Partition | None:
    """The optimum, where it is whole components, or one cluster for each row that has a degree."""
    core = aff.core
    degrees, weights = np.asarray(core.degrees), np.asarray(core.weights)
    linked = np.flatnonzero(degrees > 0)
    labels, ratios = np.zeros(core.size, np.int32), np.zeros(n_clusters, degrees.dtype)
    if len(linked) <= n_clusters:
        spare = np.flatnonzero((degrees <= 0) & (weights > 0))
        labels[:] = -1
        labels[np.concatenate([linked, spare])[:n_clusters]] = np.arange(n_clusters)
        ratios[:] = 1
        ratios[: len(linked)] -= np.asarray(core.diagonal())[linked] / degrees[linked]
        return Partition(labels, ratios.sum(), ratios, True)
    labels[degrees <= 0] = -1
    if n_clusters > 1:
        if aff.components is None:
            return None
        _, components = np.unique(aff.components[linked], return_inverse=True)
        if components.max() + 1 < n_clusters:
            return None
        points = aff.source.coordinates() if aff.source else None
        labels[linked] = join(components, n_clusters, None if points is None else points[linked])
    return Partition(labels, 0.0, ratios, True)


def join(components: np.ndarray, n_clusters: int, points: Rows | None) -> np.ndarray:
    """Cluster whole components, numbered from 0, which gives Ncut 0.

    With points, near components are joined first. Without, the largest stand alone.

    >>> join(np.array([0, 1, 2, 2]), 2, np.array([[0.0], [9], [1], [2]]))
    array([0, 1, 0, 0], dtype=int32)
    """
    sizes = np.bincount(components)
    if points is None or n_clusters in (1, len(sizes)):
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        return np.minimum(ranks, n_clusters - 1)[components]
    _, firsts = np.unique(components, return_index=True)
    sample = np.union1d(firsts, spread(len(components), 8192))
    tree = _spanning_tree(points[sample], components[sample]).tocoo()
    kept = np.argsort(tree.data, kind="stable")[: len(sizes) - n_clusters]
    forest = sparse.coo_array((tree.data[kept], (tree.row[kept], tree.col[kept])), tree.shape)
    return connected_components(forest, directed=False)[1][components]


def _spanning_tree(points: Rows, components: np.ndarray) -> sparse.csr_array:
    """The minimum spanning tree of the gaps between components, by Boruvka's rounds.

    Two trees differ in some bit of their numbers, so a search across each bit finds every point's
    nearest point in another tree.
    """
    count = n_trees = components.max() + 1
    tree, trees = sparse.csr_array((count, count)), components
    while n_trees > 1:
        gaps, partners = np.full(len(trees), np.inf), np.zeros(len(trees), int)
        for bit in range(int(n_trees - 1).bit_length()):
            sides = [np.flatnonzero(trees >> bit & 1 == side) for side in (0, 1)]
            for here, there in (sides, sides[::-1]):
                indices, distances = (a[:, 0] for a in nearest(points[there], points[here], 1))
                closer = distances < gaps[here]
                gaps[here[closer]], partners[here[closer]] = (
                    distances[closer],
                    there[indices[closer]],
                )
        order = np.lexsort((gaps, trees))
        best = order[np.searchsorted(trees[order], np.arange(n_trees))]
        ends = (components[best], components[partners[best]])
        edges = sparse.csr_array((gaps[best] + np.finfo(float).tiny, ends), tree.shape)
        tree = minimum_spanning_tree(tree + edges)
        n_trees, owners = connected_components(tree, directed=False)
        trees = owners[components]
    return tree
