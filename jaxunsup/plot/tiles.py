"""Grids of small pictures: the filters of a model, and rows of data."""

import math
from functools import reduce
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxunsup.affinity.tables import densify
from jaxunsup.core.checks import as_count, as_rows
from jaxunsup.deep.stack import Stack, as_stack
from jaxunsup.plot.results import unwrapped
from jaxunsup.rbm import apply_mask


def filters(
    model: Any, shape: Any = None, *, depth: int = 1, limit: int = 100, ax: Axes | None = None
) -> Axes:
    """The weights of the `limit` strongest hidden units of an RBM, DBN or DBM.

    Red is positive and blue negative, and each tile has its own scale. `shape` is a tile's (height,
    width), by default a square. At a greater `depth`, the weights are multiplied down to the data.
    """
    model = unwrapped(model)
    stack = as_stack("model", getattr(model, "model", model), Stack)
    layers = stack.layers[: stack.checked_depth(depth)]
    weights = reduce(np.matmul, (np.asarray(apply_mask(own).weights) for own in layers)).T
    weights = weights[np.argsort(-np.linalg.norm(weights, axis=1))[: as_count("limit", limit)]]
    peaks = abs(weights).max(1, keepdims=True)
    return _show(weights / (peaks + (peaks == 0)), shape, ax, cmap="RdBu_r", vmin=-1, vmax=1)


def samples(rows: Any, shape: Any = None, *, limit: int = 100, ax: Axes | None = None) -> Axes:
    """The first `limit` rows of data or of samples, as tiles of `shape`, by default a square."""
    rows = densify(as_rows("rows", rows)[: as_count("limit", limit)])
    return _show(rows, shape, ax, cmap="gray_r")


def _show(rows: np.ndarray, shape: Any, ax: Axes | None, cmap: str, **limits: Any) -> Axes:
    count, size = rows.shape
    height, width = shape or (math.isqrt(size),) * 2
    if height * width != size:
        raise ValueError(f"A tile has {size} values; pass shape=(height, width) with that product.")
    ax = ax or plt.subplots()[1]
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    n_down = max(1, round(math.sqrt(count * box.height / box.width * width / height)))
    n_across = -(-count // n_down)
    n_down = -(-count // n_across)
    tiles = np.full((n_down * n_across, height + 1, width + 1), np.nan)
    tiles[:count, 1:, 1:] = rows.reshape(count, height, width)
    sheet = np.block([[*line] for line in np.split(tiles, n_down)])[1:, 1:]
    colors = plt.get_cmap(cmap).with_extremes(bad="0.8")
    ax.imshow(sheet, cmap=colors, interpolation="nearest", **limits)
    ax.set(xticks=[], yticks=[])
    return ax
