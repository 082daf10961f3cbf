"""Tables of rows on the host, dense or sparse alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from flax import struct
from scipy import sparse
from scipy.spatial.distance import cdist

from jaxunsup.affinity.kernels import FEW_DIMENSIONS
from jaxunsup.core.checks import Rows, as_rows
from jaxunsup.core.pytree import Pytree


class Compressed(Pytree):
    """A CSR matrix as a pytree."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, int] = struct.field(pytree_node=False)


def pack(rows: Rows) -> Any:
    """Rows as a pytree of arrays."""
    if isinstance(rows, sparse.csr_array):
        return Compressed(rows.data, rows.indices, rows.indptr, rows.shape)
    return rows


def unpack(rows: Any) -> Rows:
    """The inverse of `pack`."""
    if isinstance(rows, Compressed):
        return sparse.csr_array((rows.data, rows.indices, rows.indptr), shape=rows.shape)
    return np.asarray(rows)


def as_points(x: Any, n_columns: int | None = None) -> Rows:
    """Checked points. Sparse ones stay sparse, unless their rows are as short as a few entries."""
    rows = as_rows("x", x, n_columns)
    return densify(rows) if rows.shape[1] <= 4 * FEW_DIMENSIONS else rows


def densify(rows: Rows) -> np.ndarray:
    return rows.toarray() if isinstance(rows, sparse.csr_array) else rows


def spans(n_rows: int, row_size: int, budget: int = 2**21) -> Iterator[slice]:
    """Slices of rows that hold about `budget` values each."""
    height = max(1, budget // max(row_size, 1))
    return (slice(start, start + height) for start in range(0, n_rows, height))


def spread(n: int, count: int) -> np.ndarray:
    """The same scattered `count` of n rows every time, or all of them."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, count), replace=False))


def middle(rows: Rows) -> np.ndarray:
    """A centre that outliers do not move. Sparse rows are left where they are."""
    if isinstance(rows, sparse.csr_array):
        return np.zeros(rows.shape[1])
    return np.median(rows[spread(len(rows), 255)].astype(float), axis=0)


def shift(rows: Rows, origin: np.ndarray, unit: float = 1.0, dtype: Any = float) -> Rows:
    """(rows - origin) / unit, worked out in float64 and then rounded."""
    if isinstance(rows, sparse.csr_array) and not origin.any():
        return (rows.astype(float) / unit).astype(dtype)
    shifted = np.empty(rows.shape, dtype)
    for span in spans(rows.shape[0], rows.shape[1], 2**16):
        np.divide(densify(rows[span]) - origin, unit, out=shifted[span])
    return shifted


def squared_norms(rows: Rows) -> np.ndarray:
    if isinstance(rows, sparse.csr_array):
        return rows.multiply(rows).sum(1)
    return np.einsum("ij,ij->i", rows, rows)


def distance_tiles(queries: Rows, points: Rows) -> Iterator[tuple[slice, np.ndarray]]:
    """Squared distances from a few queries at a time to all the points. Centre both first."""
    norms = squared_norms(points)
    columns = points.T.tocsr() if isinstance(points, sparse.csr_array) else points.T
    for span in spans(queries.shape[0], points.shape[0]):
        tile = queries[span]
        if points.shape[1] <= FEW_DIMENSIONS:
            yield span, cdist(tile, points, "sqeuclidean")
            continue
        squared = densify((-2 * tile) @ columns)
        squared += norms
        squared += squared_norms(tile)[:, None]
        yield span, np.maximum(squared, 0, out=squared)
