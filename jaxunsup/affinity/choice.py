"""The front door for kernels: choose the cheapest operator that is accurate enough."""

from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxunsup.affinity.approximations import factored, truncated
from jaxunsup.affinity.distinct import distinct_rows, fingerprints, merge_near
from jaxunsup.affinity.graphs import dense_operator
from jaxunsup.affinity.kernels import FEW_DIMENSIONS, Radial, as_kernel
from jaxunsup.affinity.operators import Affinity, defer, store
from jaxunsup.affinity.prepared import Prepared, prepare, prepare_graph
from jaxunsup.affinity.search import nearest
from jaxunsup.affinity.sources import HostPoints, Points
from jaxunsup.affinity.tables import (
    as_points,
    densify,
    middle,
    pack,
    shift,
    spread,
    squared_norms,
    unpack,
)
from jaxunsup.core.checks import Rows, as_number, as_weights, float_type
from jaxunsup.core.devices import n_shards
from jaxunsup.core.memory import available_memory, check_memory
from jaxunsup.core.padding import SMALL, pad_rows, padded_size

MERGED_ROWS = 100_000
"""Above this many rows, points that a radial kernel can hardly tell apart are merged."""
BLOCKED_ROWS = 250_000
"""Above this many, a single product with the exact kernel takes minutes on a CPU."""


def from_kernel(x: Any, kernel: Any, *, sample_weight: Any = None) -> Prepared:
    """The affinity w_i w_j k(x_i, x_j), for `Gaussian`, `Laplacian` or a function of two points.

    It is low rank where that is accurate, a graph where the kernel is narrow, dense where it fits
    in memory, and otherwise made in tiles. `.core` is the operator that was chosen. Among more than
    100,000 points in a few dimensions, those within a cell of side sigma / 16 count as one.

    >>> from jaxunsup.affinity import Gaussian
    >>> x = np.random.default_rng(0).normal(size=(5000, 2))
    >>> [type(from_kernel(x, Gaussian(sigma)).core).__name__ for sigma in (0.01, 0.1, 1.0)]
    ['Sparse', 'Dense', 'LowRank']
    """
    kernel, rows = as_kernel(kernel), as_points(x)
    prints, dtype = fingerprints(rows), float_type(rows)
    distinct = distinct_rows(as_weights(sample_weight, rows.shape[0]), prints)
    x, blur = rows[distinct.first], 0.0
    if isinstance(kernel, Radial):
        kernel = kernel.replace(sigma=as_number("sigma", kernel.sigma, above=True))
        if x.shape[0] > MERGED_ROWS and x.shape[1] <= FEW_DIMENSIONS:
            distinct, x, offset = merge_near(
                distinct, densify(x), kernel.sigma / 16, MERGED_ROWS // 25
            )
            blur = offset / kernel.sigma**2
    origin = middle(x) if isinstance(kernel, Radial) else np.zeros(x.shape[1])
    source = HostPoints(distinct.weights, pack(x), origin, kernel)

    if (graph := truncated(source)) is not None:
        aff = prepare_graph(graph.astype(dtype), source, distinct, rows, prints, floor=0)
    elif (points := _for_device(source, dtype)) is None:
        aff = prepare(_on_host(source, dtype), source, distinct, rows, prints)
    else:
        core = factored(source, points) or exact_operator(points)
        aff = prepare(core, points, distinct, rows, prints)
    if isinstance(kernel, Radial):
        _check_width(aff, x, kernel)
    else:
        _check_function(aff, source)
    return aff.replace(blur=blur)


def exact_operator(points: Points) -> Affinity:
    """Dense if it leaves room to work, else blocked."""
    if len(points.x) > BLOCKED_ROWS:
        raise ValueError(
            f"This kernel has no low-rank or sparse form on about {len(points.x):,} points, so "
            "each product would take minutes; widen it, use from_neighbors, or accept the wait "
            "with affinity.blocked."
        )
    return (store if _fits(len(points.x), points.x.dtype) else defer)(points)


def _fits(n: int, dtype: np.dtype) -> bool:
    return n <= 2**15 and n * n * dtype.itemsize / n_shards() < available_memory() / 3


def _for_device(source: HostPoints, dtype: np.dtype) -> Points | None:
    """Padded points, unless the host does better: on few, sparse or very scattered points."""
    x, kernel, n = unpack(source.x), source.kernel, len(source.weights)
    if sparse.issparse(x):
        return None
    x = densify(shift(x, source.origin, dtype=dtype))
    if isinstance(kernel, Radial):
        # Rounding spoils a difference in proportion to the radius, and a product to its square.
        limit = (1e-3 / np.finfo(dtype).eps) ** (2 if x.shape[1] <= FEW_DIMENSIONS else 1)
        far = np.sum(~(squared_norms(x / dtype.type(kernel.sigma)) < limit))
        if n <= SMALL or far > (0 if _fits(n, dtype) else n // 100):
            return None
    size = padded_size(n)
    # Padding repeats a point, since a user's function may be undefined at the origin.
    x = np.pad(x, [(0, size - n), (0, 0)], mode="edge")
    x, weights = jax.device_put((x, pad_rows(source.weights, size).astype(dtype)))
    return Points(weights, x, source.origin, kernel)


def _on_host(source: HostPoints, dtype: np.dtype) -> Affinity:
    weights, n = source.weights, len(source.weights)
    size = padded_size(n)
    check_memory("This kernel matrix", 2 * size**2 * dtype.itemsize, "use from_neighbors")
    matrix = np.zeros((size, size), dtype)
    for span, logs in source.log_tiles(unpack(source.x)):
        if source.kernel.definite:
            np.fill_diagonal(logs[:, span], 0)
        # Subnormal numbers are slow to make, and the device would flush them to 0.
        gram = np.exp(logs, out=np.zeros_like(logs), where=~(logs < np.log(np.finfo(dtype).tiny)))
        matrix[:n][span, :n] = weights[span, None] * gram * weights
    return dense_operator(matrix, weights, 0 if source.kernel.definite else -1)


def _check_width(aff: Prepared, x: Rows, kernel: Radial) -> None:
    degrees, weights = (np.asarray(a)[aff.index] for a in (aff.core.degrees, aff.core.weights))
    alone = (degrees <= weights**2 * (1 + 4 * np.finfo(degrees.dtype).eps)) & (aff.share == 1)
    if x.shape[0] > 1 and alone.sum() > 0.9 * np.count_nonzero(aff.share):
        found = nearest(x, x[spread(x.shape[0], 256)], min(8, x.shape[0]))
        raise ValueError(
            f"sigma={kernel.sigma:g} is too narrow: nearly every affinity between two points "
            f"underflows; try sigma={np.median(found.distances[:, -1]):.3g}, the typical distance "
            "to a near neighbour."
        )


def _check_function(aff: Prepared, source: HostPoints) -> None:
    gram = source.gram(
        spread(len(source.weights), 128)
    )  # Made from logarithms, so a negative value gives NaN.
    if not (np.isfinite(gram).all() and aff.trusted):
        raise ValueError(
            "kernel returned a negative, infinite or NaN value; it must be finite and at least 0 "
            "for every pair of points, so clip it or map it through exp."
        )
    if (gap := abs(gram - gram.T).max()) > 1e-4 * gram.max():
        raise ValueError(
            f"kernel is not symmetric: k(x, y) and k(y, x) differ by {gap:g}; average them."
        )
