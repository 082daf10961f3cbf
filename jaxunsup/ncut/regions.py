"""Superpixels: k-means on colour and position, where a pixel looks only at nearby centres."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy import ndimage

from jaxunsup.affinity.tables import spans
from jaxunsup.core.checks import as_count
from jaxunsup.core.padding import padded_size
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.images import pixel_features
from jaxunsup.ncut.primitives import take

COMPACTNESS = 0.5
"""The difference in colour that counts as much as one region's width in position."""
BATCH = 2**16


class Regions(Pytree):
    """The points that represent a picture.

    Attributes:
        index: the region of each pixel, of shape (height, width).
        colors: each region's mean features, in units of their spread over the picture.
        positions: each region's mean row and column, in units of sqrt(height * width).
        counts: each region's number of pixels.
    """

    index: Any
    colors: Any
    positions: Any
    counts: Any


def superpixels(image: Any, n_regions: int = 1100, *, color: bool = True) -> Regions:
    """About `n_regions` compact regions of even colour, as in SLIC. `segment` cuts these.

    >>> superpixels(np.zeros((40, 60)), 6).counts.tolist()
    [400, 400, 400, 400, 400, 400]
    """
    features = pixel_features(image, color)
    (height, width), n_regions = features.shape[:2], as_count("n_regions", n_regions)
    n_pixels, side = height * width, math.sqrt(height * width / n_regions)
    n_rows = min(max(round(height / side), 1), height, n_regions)
    grid = np.array([n_rows, min(max(n_regions // n_rows, 1), width)])
    if (blur := 2 * round(side / 12) + 1) > 1:  # Or texture would speckle the borders.
        features = ndimage.uniform_filter(features, (blur, blur, 1))
    features, shape = features.reshape(n_pixels, -1), np.array([height, width])

    n_sampled = BATCH * math.ceil(32 * n_regions / BATCH)
    sample = np.arange(n_sampled) % n_pixels
    if n_pixels > n_sampled:
        sample = np.sort(np.random.default_rng(0).integers(n_pixels, size=n_sampled))
    start = np.zeros((padded_size(int(grid.prod())), features.shape[1] + 2), np.float32)
    centers = _find_centers(features[sample], sample, shape, grid, start)

    index = np.empty(n_pixels, np.int32)
    for span in spans(n_pixels, 1, BATCH):
        pixels = np.minimum(span.start + np.arange(BATCH), n_pixels - 1)
        found = _assign(features.take(pixels, axis=0), pixels, shape, grid, centers)
        index[span] = np.asarray(found)[: n_pixels - span.start]
    used = np.bincount(index, minlength=len(start)) > 0
    index = (np.cumsum(used, dtype=np.int32) - 1)[index]
    colors, places = np.hsplit(np.asarray(centers, float)[used], [-2])
    positions = places / COMPACTNESS / grid * shape / math.sqrt(n_pixels)
    return Regions(index.reshape(height, width), colors, positions, np.bincount(index))


def _locate(colors: Array, pixels: Array, shape: Array, grid: Array) -> tuple[Array, Array]:
    """Each pixel as a point of colour and position, and its cell of the grid."""
    places = (jnp.stack(jnp.divmod(pixels, shape[1]), 1) + 0.5) * (grid / shape)[None]
    return jnp.hstack([colors, COMPACTNESS * places]).astype(colors.dtype), places.astype(int)


@jax.jit
def _assign(colors: Array, pixels: Array, shape: Array, grid: Array, centers: Array) -> Array:
    """The nearest centre among those of the nine cells around each pixel."""
    points, cells = _locate(colors, pixels, shape, grid)

    def visit(turn: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        row = jnp.clip(cells[:, 0] + turn // 3 - 1, 0, grid[0] - 1)
        cell = row * grid[1] + jnp.clip(cells[:, 1] + turn % 3 - 1, 0, grid[1] - 1)
        distances = ((points - take(centers, cell)) ** 2).sum(1)
        return jnp.where(distances < best[1], cell, best[0]), jnp.fmin(distances, best[1])

    start = (jnp.zeros_like(cells[:, 0]), jnp.full_like(points[:, 0], jnp.inf))
    return jax.lax.fori_loop(0, 9, visit, start)[0]


@jax.jit
def _find_centers(colors: Array, pixels: Array, shape: Array, grid: Array, start: Array) -> Array:
    points, cells = _locate(colors, pixels, shape, grid)
    counted = jnp.pad(points, [(0, 0), (0, 1)], constant_values=1)

    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        sums = jax.ops.segment_sum(counted, state[0], len(start))
        centers = sums[:, :-1] / sums[:, -1:]  # An emptied centre is NaN, and never nearest.
        return _assign(colors, pixels, shape, grid, centers), centers

    return jax.lax.fori_loop(0, 6, step, (cells[:, 0] * grid[1] + cells[:, 1], start))[1]
