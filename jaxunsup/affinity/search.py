"""Nearest neighbours: a k-d tree in few dimensions, and tiled matrix products in many."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy import sparse
from scipy.spatial import KDTree

from jaxunsup.affinity.kernels import FEW_DIMENSIONS, squared_distances
from jaxunsup.affinity.tables import densify, distance_tiles, middle, shift, spread, squared_norms
from jaxunsup.core.checks import Rows
from jaxunsup.core.padding import pad_rows, padded_size

EXACT_PAIRS = 20_000**2
"""With more pairs than this, a query visits only the cells of points that are nearest to it."""
RECALL = 0.97
"""It visits enough of them, up to `MAX_PROBES`, to find this share of a sample's neighbours."""
MAX_PROBES = 48
CELL = 512
TILE = 256


class Found(NamedTuple):
    """Each query's neighbours, nearest first, in arrays of shape (queries, k)."""

    indices: np.ndarray
    distances: np.ndarray


def nearest(points: Rows, queries: Rows, k: int) -> Found:
    """The k points nearest to each query, by Euclidean distance.

    >>> nearest(np.array([[0.0], [1], [5]]), np.array([[4.0]]), 2)
    Found(indices=array([[2, 1]]), distances=array([[1., 3.]]))
    """
    return Search(points)(queries, k)


class Search:
    """`nearest` for fixed points. It keeps what it works out about them for the next call."""

    def __init__(self, points: Rows) -> None:
        self.points, self.origin = points, middle(points)
        sample = shift(points[spread(points.shape[0], 255)], self.origin)
        # A power of two changes no rounding, and so no tie.
        self.unit = 2.0 ** int(np.frexp(abs(sample).max())[1])

    def __call__(self, queries: Rows, k: int) -> Found:
        points = self.points
        if points.shape[1] <= FEW_DIMENSIONS:
            workers = -1 if queries.shape[0] > 1000 else 1
            distances, indices = self._tree.query(self._moved(queries), k, workers=workers)
            return Found(indices.reshape(-1, k), self.unit * distances.reshape(-1, k))
        if sparse.issparse(points) or points.shape[0] * queries.shape[0] < 2**23:
            indices, squared = _on_host(self._centred, self._moved(queries), k)
            return Found(indices, self.unit * np.sqrt(squared))

        x = densify(self._moved(points, np.float32))
        y = x if queries is points else densify(self._moved(queries, np.float32))
        indices, squared = (_exact if len(x) * len(y) <= EXACT_PAIRS else _by_cells)(x, y, k)
        squared = squared.astype(float)
        # Far from the centre a float32 product cancels, and a query's cells may be too small.
        sound = (squared[:, k // 2] > 1e-4 * squared_norms(y)) & np.isfinite(squared[:, -1])
        if (again := np.flatnonzero(~sound)).size:
            indices[again], squared[again] = _on_host(self._centred, self._moved(queries[again]), k)
        return Found(indices, self.unit * np.sqrt(squared))

    def _moved(self, rows: Rows, dtype: type = float) -> Rows:
        if rows is self.points and dtype is float:
            return self._centred
        return shift(rows, self.origin, self.unit, dtype)

    @cached_property
    def _centred(self) -> Rows:
        return shift(self.points, self.origin, self.unit, float)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._centred, balanced_tree=False)


def _on_host(points: Rows, queries: Rows, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and squared distances with nothing to compile. A tie goes to the lowest index."""
    parts = []
    for _, squared in distance_tiles(queries, points):
        limits = np.partition(squared, k - 1, axis=1)[:, k - 1, None]
        rows, columns = np.divmod(np.flatnonzero(squared <= limits), squared.shape[1])
        values = squared[rows, columns]
        starts = np.searchsorted(rows, np.arange(len(squared)))
        best = np.lexsort((values, rows))[starts[:, None] + np.arange(k)]
        parts.append((columns[best], values[best]))
    indices, values = map(np.concatenate, zip(*parts, strict=True))
    return indices, values


def _exact(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    n = len(points)
    if queries is points:  # Each tile on one side of the diagonal serves its mirror image too.
        ends = [(start, min(start + CELL, n)) for start in range(0, n, CELL)]
        return _visit(points, points, [(np.arange(b), a, b) for a, b in ends], k, CELL, True)
    width = padded_size(-(-n // -(-n // 2048)))
    return _visit(points, queries, [(np.arange(len(queries)), 0, n)], k, width)


def _by_cells(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """An inverted file: cells by k-means on a sample, and each query visits a few of them."""
    n_cells = -(-len(points) // CELL)
    sample = points[spread(len(points), 32 * n_cells)]
    centers = sample[spread(len(sample), n_cells)]
    for _ in range(4):
        cells = _on_host(centers, sample, 1)[0][:, 0]
        members = sparse.csr_array(
            (np.ones(len(cells), np.float32), (cells, np.arange(len(cells))))
        )
        counts = members.sum(1)
        centers = (members @ sample)[counts > 0] / counts[counts > 0, None]

    ranking = _exact(centers, queries, min(MAX_PROBES, len(centers)))[0]
    cells = (ranking if queries is points else _exact(centers, points, 1)[0])[:, 0]
    trial = spread(len(queries), TILE)
    homes = cells[_on_host(points, queries[trial], k)[0]]
    recalls = (homes[:, :, None] == ranking[trial, None]).mean((0, 1)).cumsum()
    probes = ranking[:, : 1 + np.searchsorted(recalls, RECALL)]

    order = np.argsort(cells, kind="stable")
    bounds = np.searchsorted(cells[order], np.arange(len(centers) + 1))
    visitors = np.argsort(probes, axis=None, kind="stable") // probes.shape[1]
    lines = np.split(visitors, np.bincount(probes.ravel(), minlength=len(centers)).cumsum()[:-1])
    visits = list(zip(lines, bounds[:-1], bounds[1:], strict=True))
    indices, squared = _visit(points[order], queries, visits, k, TILE)
    return order[indices], squared


def _visit(
    points: np.ndarray,
    queries: np.ndarray,
    visits: list[tuple],
    k: int,
    width: int,
    mirror: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """For each (rows, start, stop), compare those queries with those points, in equal tiles."""
    height = width if mirror else TILE
    jobs = [
        (rows.take(np.arange(top, top + height), mode="clip"), left, stop)
        for rows, start, stop in visits
        for left in range(start, stop, width)
        for top in range(0, len(rows), height)
    ]
    size = 2 ** len(jobs).bit_length()
    tables = [pad_rows(np.array(column, np.int32), size) for column in zip(*jobs, strict=True)]
    x = pad_rows(points, padded_size(len(points)) + width)
    y = x if queries is points else pad_rows(queries, padded_size(len(queries)))
    indices, squared = _scan(x, y, tables, len(jobs), k, width, mirror)
    return np.array(indices)[: len(queries)], np.asarray(squared)[: len(queries)]


@partial(jax.jit, static_argnames=("k", "width", "mirror"))
def _scan(
    points: Array,
    queries: Array,
    jobs: list[Array],
    n_jobs: Array,
    k: int,
    width: int,
    mirror: bool,
) -> tuple[Array, Array]:
    def keep(best: tuple[Array, Array], rows: Array, new: Array, left: Array) -> Any:
        indices, squared = best
        negated, places = jax.lax.top_k(-jnp.hstack([squared[rows], new]), k)
        kept = jnp.take_along_axis(indices[rows], places, axis=1, mode="clip")
        found = jnp.where(places < k, kept, left + places - k)
        return indices.at[rows].set(found), squared.at[rows].set(-negated)

    def one_job(job: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, left, stop = (table[job] for table in jobs)
        columns = left + jnp.arange(width, dtype=left.dtype)
        new = squared_distances(queries[rows], jax.lax.dynamic_slice_in_dim(points, left, width))
        best = keep(best, rows, jnp.where((columns < stop)[None], new, jnp.inf), left)
        if mirror:
            best = keep(best, columns, jnp.where(rows[0] < left, new.T, jnp.inf), rows[0])
        return best

    shape = (len(queries), k)
    start = (jnp.zeros(shape, jnp.int32), jnp.full(shape, jnp.inf, points.dtype))
    return jax.lax.fori_loop(0, n_jobs, one_job, start)
