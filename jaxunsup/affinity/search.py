"""Nearest neighbours: a k-d tree in few dimensions, and tiled matrix products in many."""

from functools import partial
from typing import NamedTuple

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
    origin = middle(points)
    # A power of two changes no rounding, and so no tie.
    unit = 2.0 ** int(np.frexp(abs(shift(points[spread(points.shape[0], 255)], origin)).max())[1])

    def moved(dtype: type) -> tuple[Rows, Rows]:
        x = shift(points, origin, unit, dtype)
        return x, x if queries is points else shift(queries, origin, unit, dtype)

    if points.shape[1] <= FEW_DIMENSIONS:
        x, y = moved(float)
        distances, indices = KDTree(x, balanced_tree=False).query(y, k, workers=-1)
        return Found(indices.reshape(-1, k), unit * distances.reshape(-1, k))
    if sparse.issparse(points) or points.shape[0] * queries.shape[0] < 2**23:
        indices, squared = _on_host(*moved(float), k)
        return Found(indices, unit * np.sqrt(squared))

    x, y = map(densify, moved(np.float32))
    indices, squared = (_exact if len(x) * len(y) <= EXACT_PAIRS else _by_cells)(x, y, k)
    squared = squared.astype(float)
    # Far from the centre a float32 product cancels, and a query's cells may hold too few points.
    sound = (squared[:, k // 2] > 1e-4 * squared_norms(y)) & np.isfinite(squared[:, -1])
    if (again := np.flatnonzero(~sound)).size:
        rows = shift(queries[again], origin, unit)
        indices[again], squared[again] = _on_host(shift(points, origin, unit), rows, k)
    return Found(indices, unit * np.sqrt(squared))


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
    points: np.ndarray, queries: np.ndarray, visits: list[tuple], k: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each (rows, start, stop), compare those queries with those points, in equal tiles."""
    jobs = [
        (rows.take(np.arange(top, top + TILE), mode="clip"), left, stop)
        for rows, start, stop in visits
        for left in range(start, stop, width)
        for top in range(0, len(rows), TILE)
    ]
    size = 2 ** len(jobs).bit_length()
    tables = [pad_rows(np.array(column, np.int32), size) for column in zip(*jobs, strict=True)]
    x = pad_rows(points, padded_size(len(points)) + width)
    y = x if queries is points else pad_rows(queries, padded_size(len(queries)))
    indices, squared = _scan(x, y, tables, len(jobs), k, width)
    return np.array(indices)[: len(queries)], np.asarray(squared)[: len(queries)]


@partial(jax.jit, static_argnames=("k", "width"))
def _scan(
    points: Array, queries: Array, jobs: list[Array], n_jobs: Array, k: int, width: int
) -> tuple[Array, Array]:
    def one_job(job: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, left, stop = (table[job] for table in jobs)
        indices, squared = best
        new = squared_distances(queries[rows], jax.lax.dynamic_slice_in_dim(points, left, width))
        new = jnp.where((left + jnp.arange(width) < stop)[None], new, jnp.inf)
        negated, places = jax.lax.top_k(-jnp.hstack([squared[rows], new]), k)
        kept = jnp.take_along_axis(indices[rows], places, axis=1, mode="clip")
        found = jnp.where(places < k, kept, left + places - k)
        return indices.at[rows].set(found), squared.at[rows].set(-negated)

    shape = (len(queries), k)
    start = (jnp.zeros(shape, jnp.int32), jnp.full(shape, jnp.inf, points.dtype))
    return jax.lax.fori_loop(0, n_jobs, one_job, start)
