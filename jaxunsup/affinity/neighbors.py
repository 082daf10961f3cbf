"""The default affinity for points: a symmetrised neighbour graph with a width for each point."""

from functools import cached_property
from typing import Any

import numpy as np
from flax import struct
from scipy import sparse
from scipy.spatial import KDTree

from jaxunsup.affinity.distinct import Distinct, distinct_rows, fingerprints
from jaxunsup.affinity.kernels import FEW_DIMENSIONS
from jaxunsup.affinity.prepared import Prepared, prepare_graph
from jaxunsup.affinity.search import Found, Search, nearest
from jaxunsup.affinity.sources import Source, log_weights, softmax_rows
from jaxunsup.affinity.tables import as_points, densify, pack, squared_norms, unpack
from jaxunsup.core.checks import Rows, as_array, as_count, as_weights, check_option, float_type
from jaxunsup.core.memory import check_memory


class Neighbors(Source):
    """Training points x with their widths. A new point is linked to its nearest ones."""

    widths: Any
    x: Any
    n_neighbors: int = struct.field(pytree_node=False)
    metric: str = struct.field(pytree_node=False)

    def check(self, new: Any) -> Rows:
        return as_points(new, self.x.shape[1])

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        return _extend(self, self._search(_embed(new, self.metric), self.n_neighbors), block)

    def coordinates(self) -> Rows:
        return unpack(self.x)

    @cached_property
    def _search(self) -> Search:
        return Search(self.coordinates())


class Searched(Source):
    """The widths of points that the user searched. New points come as (indices, distances)."""

    widths: Any
    index: Any

    def check(self, new: Any) -> Rows:
        if not isinstance(new, tuple) or len(new) != 2:
            raise TypeError(
                f"x is a {type(new).__name__}, but this affinity came from `from_search`; pass the "
                "new points' (indices, distances)."
            )
        return np.hstack(_check_search(*new, len(self.index)))

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        indices, distances = np.hsplit(new, 2)
        return _extend(self, _among(self.index, Found(indices.astype(int), distances)), block)


def from_neighbors(
    x: Any, n_neighbors: int = 15, *, metric: str = "euclidean", sample_weight: Any = None
) -> Prepared:
    """Link each point to its nearest, with weights exp(-|x - y|^2 / (s_x s_y)).

    s_x is 0.8 of the mean distance to x's neighbours, so the graph needs no width and ignores
    the data's scale. An edge that only one end chose counts half. There is no diagonal, or an
    outlier would be a free cluster. `metric` is "euclidean" or "cosine".

    >>> aff = from_neighbors([[0.0], [1], [2], [9]], n_neighbors=1)
    >>> print(np.round(aff.degrees, 2))
    [0.21 0.31 0.1  0.  ]
    """
    n_neighbors = as_count("n_neighbors", n_neighbors)
    check_option("metric", metric, ("euclidean", "cosine"))
    rows = as_points(x)
    weights, prints = as_weights(sample_weight, rows.shape[0]), fingerprints(rows)
    if metric == "cosine":
        weights *= abs(rows).sum(1) > 0
        if not weights.any():
            raise ValueError("x has only rows of zeros, which have no direction; use 'euclidean'.")
    # Multiples of a row have one direction, but for rounding.
    embedded = _embed(rows, metric)
    same = prints if metric == "euclidean" else fingerprints(embedded.astype("f4"))
    distinct = distinct_rows(weights, same)
    n = len(distinct.first)
    k = min(n_neighbors, n - 1)
    check_memory("The neighbour graph", 100 * n * k + 8 * rows.size, "lower n_neighbors")
    if n > 50_000 and rows.shape[1] <= FEW_DIMENSIONS:
        # With near points in near rows, all later work reads memory in order.
        tree = KDTree(densify(rows[distinct.first]), leafsize=256, balanced_tree=False)
        distinct = distinct.reorder(tree.indices)
    points = embedded[distinct.first]
    graph, widths = _graph(_without_self(nearest(points, points, k + 1)), distinct)
    source = Neighbors(distinct.weights, widths, pack(points), max(k, 1), metric)
    return prepare_graph(graph.astype(float_type(rows)), source, distinct, rows, prints)


def from_search(indices: Any, distances: Any, *, sample_weight: Any = None) -> Prepared:
    """The graph of `from_neighbors`, from your own search: two arrays of shape (n, neighbours).

    Distances are not squared. A point may list itself, and an index of -1 marks a missing
    neighbour. `predict` then takes the new points' `(indices, distances)`.

    >>> aff = from_search([[1], [0], [1]], [[1.0], [1.0], [2.0]])
    >>> print(np.round(aff.degrees, 2))
    [0.21 0.23 0.02]
    """
    found = _check_search(indices, distances)
    rows = np.hstack(found)
    weights = as_weights(sample_weight, len(rows))
    distinct = distinct_rows(weights)
    index = np.where(weights > 0, distinct.index, -1)
    kept = _among(index, Found(*(table[distinct.first] for table in found)))
    itself = kept.indices == np.arange(len(distinct.first))[:, None]
    kept = Found(kept.indices, np.where(itself, np.inf, kept.distances))
    graph, widths = _graph(kept, distinct)
    source = Searched(distinct.weights, widths, index)
    return prepare_graph(
        graph.astype(float_type(found.distances)), source, distinct, rows, fingerprints(rows)
    )


def _graph(found: Found, distinct: Distinct) -> tuple[sparse.csr_array, np.ndarray]:
    (n, k), weights = found.indices.shape, distinct.weights
    widths = _widths(found.distances)
    values = np.exp(_log_affinity(found, widths, widths))
    values *= weights[:, None] / 2 * weights[found.indices]
    columns = found.indices.ravel().astype(np.int32)
    chosen = sparse.csr_array((values.ravel(), columns, k * np.arange(n + 1)), shape=(n, n))
    graph = chosen + chosen.T
    # Copies of a point are neighbours of each other, up to k for each.
    copies = np.bincount(distinct.index, distinct.share > 0)
    if copies.max() > 1:
        pairs = weights**2 * (1 - np.bincount(distinct.index, distinct.share**2))
        graph += sparse.diags_array(pairs * max(k, 1) / np.maximum(copies - 1, max(k, 1)))
    return graph, widths


def _widths(distances: np.ndarray) -> np.ndarray:
    """0.8 of each row's mean distance, and the typical width for a row with no neighbours.

    A mean is steadier than any one distance, whose noise makes cheap cuts of chance clumps. It
    leaves out distances of 0, and caps the rest so that an outlier or two cannot set it.
    """
    real = (distances > 0) & (distances < np.inf)
    if not real.any():
        return np.ones(len(distances))
    ranked, counts = np.sort(np.where(real, distances, np.inf), axis=1), real.sum(1)
    caps = 10 * np.take_along_axis(ranked, np.maximum(counts - 3, 0)[:, None], axis=1)
    widths = 0.8 * np.minimum(distances, caps).sum(1, where=real) / np.maximum(counts, 1)
    return np.where(counts > 0, widths, np.median(widths[counts > 0]))


def _log_affinity(found: Found, own_widths: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return -(found.distances / own_widths[:, None]) * (found.distances / widths[found.indices])


def _extend(source: Neighbors | Searched, found: Found, block: Any) -> tuple[Any, Any]:
    logs = _log_affinity(found, _widths(found.distances), source.widths)
    log_degrees, shares = softmax_rows(logs + log_weights(source.weights[found.indices]), np)
    columns = found.indices.ravel()
    if len(columns) < len(block):  # A few points should not pay for converting the whole block.
        block, columns = block[columns], np.arange(len(columns))
    starts = found.indices.shape[1] * np.arange(len(shares) + 1)
    links = sparse.csr_array((shares.ravel(), columns, starts), (len(shares), len(block)))
    return log_degrees, links @ block


def _embed(rows: Rows, metric: str) -> Rows:
    """Points whose Euclidean neighbours are those of the metric."""
    if metric == "euclidean":
        return rows
    rows = rows.astype(float)
    lengths = np.sqrt(squared_norms(rows))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)).tocsr() @ rows


def _without_self(found: Found) -> Found:
    """Among ties at distance 0, a point need not find itself first, or at all."""
    itself = found.indices == np.arange(len(found.indices))[:, None]
    itself[:, -1] |= ~itself.any(1)
    return Found(*(table[~itself].reshape(len(table), -1) for table in found))


def _among(index: np.ndarray, found: Found) -> Found:
    """Renumber the neighbours. A missing or absent one is infinitely far."""
    indices = np.where(found.indices < 0, -1, index[found.indices])
    return Found(
        np.maximum(indices, 0), np.where(indices < 0, np.inf, found.distances.astype(float))
    )


def _check_search(indices: Any, distances: Any, n_points: int | None = None) -> Found:
    indices, shape = as_array("indices", indices, 2), np.shape(distances)
    if indices.dtype.kind not in "iu" or shape != indices.shape:
        raise ValueError(
            f"indices has type {indices.dtype} and shape {indices.shape}, and distances has shape "
            f"{shape}; pass integer indices first, and then as many distances."
        )
    distances = as_array("distances", np.where(indices < 0, 0, distances), 2)
    n_points = n_points or len(indices)
    if indices.min() < -1 or indices.max() >= n_points:
        raise ValueError(
            f"indices runs from {indices.min()} to {indices.max()}; each must be a row below "
            f"{n_points}, or -1 for a missing neighbour."
        )
    if distances.min() < -1e-5 * distances.max():
        raise ValueError(f"distances goes down to {distances.min():g}; pass distances, not scores.")
    return Found(indices.astype(int), np.maximum(distances, 0))
