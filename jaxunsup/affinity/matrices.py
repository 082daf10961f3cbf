"""Affinities that the user has already worked out."""

from typing import Any

import numpy as np
from scipy import sparse

from jaxunsup.affinity.distinct import distinct_rows, fingerprints
from jaxunsup.affinity.graphs import dense_operator
from jaxunsup.affinity.prepared import Prepared, prepare, prepare_graph
from jaxunsup.affinity.sources import Source
from jaxunsup.affinity.tables import spans
from jaxunsup.core.checks import Rows, as_rows, as_weights, float_type
from jaxunsup.core.memory import check_memory
from jaxunsup.core.padding import padded_size

ROUNDING = 1e-5
"""Asymmetry up to this share of the largest entry is taken for rounding."""


class Columns(Source):
    """New points come as their affinities to the training rows, of which `kept` have weight."""

    kept: Any

    def check(self, new: Any) -> Rows:
        return _check_signs("x", as_rows("x", new, len(self.kept)))

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        weighted = np.zeros((len(self.kept), 1 + block.shape[1]))
        weighted[self.kept] = self.weights[:, None] * np.insert(block, 0, 1, axis=1)
        totals, sums = np.hsplit(new @ weighted, [1])
        with np.errstate(divide="ignore"):
            return np.log(totals[:, 0]), sums / np.where(totals > 0, totals, 1)


def from_matrix(matrix: Any, *, symmetrize: bool = False, sample_weight: Any = None) -> Prepared:
    """A symmetric, non-negative matrix, dense or SciPy sparse. Its diagonal counts.

    With `symmetrize`, a directed graph A becomes (A + A') / 2. `predict` then takes each new
    point's row of affinities to the training points.

    >>> print(from_matrix([[0, 2], [0, 0]], symmetrize=True).degrees)
    [1. 1.]
    """
    rows = _check_signs("matrix", as_rows("matrix", matrix))
    n, dtype = rows.shape[0], float_type(rows)
    if rows.shape != (n, n):
        raise ValueError(
            f"matrix has shape {rows.shape}, but an affinity is square; for points, use "
            "from_neighbors or from_kernel."
        )
    weights = as_weights(sample_weight, n)
    distinct, prints = distinct_rows(weights), fingerprints(rows)
    source, largest = Columns(distinct.weights, weights > 0), float(rows.max()) or 1.0
    # A dense matrix with few zeros is connected, unless it has blocks that the solver finds anyway.
    if sparse.issparse(rows) or n <= 64 or np.count_nonzero(rows) < n * n / 8:
        graph = sparse.csr_array(rows, dtype=float) / largest
        if not symmetrize:
            _check_symmetry(rows, abs(graph - graph.T), 0)
        graph = (graph + graph.T) / 2
        if sample_weight is not None:
            pick = sparse.csr_array(
                (distinct.weights, distinct.first, np.arange(len(distinct.first) + 1)),
                shape=(len(distinct.first), n),
            )
            graph = pick @ graph @ pick.T
        return prepare_graph(graph.astype(dtype), source, distinct, rows, prints, largest)

    size, kept = padded_size(len(distinct.first)), distinct.first
    check_memory("This matrix", 2 * size**2 * dtype.itemsize, "pass a sparse one")
    whole = np.zeros((size, size), dtype)
    for span in spans(len(kept), n):
        tile = rows[kept[span]] / largest
        mirror = rows[:, kept[span]].T / largest
        if not symmetrize:
            _check_symmetry(rows, abs(tile - mirror), kept[span])
        tile += mirror
        if sample_weight is not None:
            tile = distinct.weights[span, None] * tile[:, kept] * distinct.weights
        whole[: len(kept)][span, : len(kept)] = tile / 2
    core = dense_operator(whole, distinct.weights)
    return prepare(core, source, distinct, rows, prints, largest)


def _check_signs(name: str, rows: Rows) -> Rows:
    if rows.min() < 0:
        row, column = np.unravel_index(rows.argmin(), rows.shape)
        raise ValueError(
            f"{name} has the negative affinity {rows.min():g} at row {row}, column {column}; "
            "clip it at 0, or map similarities through exp."
        )
    return rows


def _check_symmetry(rows: Rows, gaps: Any, numbers: Any) -> None:
    if gaps.max() > ROUNDING:
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        row = numbers[row] if np.ndim(numbers) else row
        raise ValueError(
            f"matrix is not symmetric: it has {rows[row, column]} at row {row}, column {column}, "
            f"and {rows[column, row]} opposite; pass symmetrize=True to use their mean."
        )
