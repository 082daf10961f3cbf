"""Clusters of points, and segments of pictures."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from scipy import ndimage

from jaxunsup import ncut
from jaxunsup.affinity.distinct import first_seen
from jaxunsup.affinity.neighbors import Neighbors
from jaxunsup.affinity.sources import HostPoints, Points
from jaxunsup.core.checks import as_array
from jaxunsup.plot.results import unwrapped

_GRID = 200


def clusters(x: Any, result: Any, *, ax: Axes | None = None) -> Axes:
    """Points x (n, 2), coloured by cluster, over the regions that `predict` gives each cluster.

    `result` comes from a `fit`, `ncut.predictor` or `ncut.spectral.cluster`. Bare labels, and the
    results of other functions, give no regions; use those to draw on an embedding of the data.
    """
    result = unwrapped(result)
    x, labels = as_array("x", x, 2), np.asarray(getattr(result, "labels", result))
    if x.shape[1] != 2 or labels.shape != x.shape[:1]:
        raise ValueError(
            f"x has shape {x.shape} and the labels {labels.shape}; give two columns and a label a "
            "row. For wider data, pass an embedding and result.labels."
        )
    ax = ax or plt.subplots()[1]
    if not (predict := _rule(result)):
        labels = np.unique(labels, return_inverse=True)[1]
    colors = _colors(labels)
    ax.scatter(x[:, 0], x[:, 1], c=colors[labels], s=np.clip(4000 / len(x), 1, 20), linewidths=0)
    if predict:
        extent = *ax.get_xlim(), *ax.get_ylim()
        grid = np.meshgrid(np.linspace(*extent[:2], _GRID), np.linspace(*extent[2:], _GRID))
        regions = np.reshape(predict(result, np.stack(grid, -1).reshape(-1, 2)), (_GRID, _GRID))
        options: Any = {"origin": "lower", "aspect": ax.get_aspect(), "alpha": 0.18, "zorder": 0}
        ax.imshow(colors.take(regions, 0, mode="wrap"), extent=extent, **options)
    return ax


def segments(image: Any, result: Any, *, ax: Axes | None = None) -> Axes:
    """A picture in grey, with each segment tinted and outlined.

    `result` comes from `ncut.segment`, or is a label for each pixel.
    """
    pixels = np.atleast_3d(as_array("image", image, 2, 3))
    labels = np.asarray(getattr(result, "labels", result))
    if labels.shape != pixels.shape[:2]:
        raise ValueError(
            f"The labels have shape {labels.shape}; give {pixels.shape[:2]}, as image."
        )
    step = max(1, max(labels.shape) // 1000)  # No screen shows more.
    extent = -0.5, labels.shape[1] - 0.5, labels.shape[0] - 0.5, -0.5
    pixels, labels = pixels[::step, ::step], labels[::step, ::step]
    # Colours go by first appearance, so that like segmentations look alike.
    labels = first_seen(labels.ravel())[1].reshape(labels.shape)
    grey = (pixels[..., :-1] if pixels.shape[2] in (2, 4) else pixels).mean(2, keepdims=True)
    grey = (grey - grey.min()) / (np.ptp(grey) or 1)
    shown = 0.55 * grey + 0.45 * _colors(labels)[labels, :3]
    shown[ndimage.morphological_gradient(labels, size=2 + max(labels.shape) // 400) > 0] = 1
    ax = ax or plt.subplots()[1]
    ax.imshow(shown, extent=extent)
    ax.set(xticks=[], yticks=[])
    return ax


def _rule(result: Any) -> Any:
    """The function that labels new points, if the result has one."""
    predict: Any
    if isinstance(result, ncut.spectral.Clustering):
        source, predict = result.embedding.source, ncut.spectral.predict
    elif isinstance(result, ncut.kmeans.KMeans):
        source, predict = result.source, ncut.kmeans.predict
    else:
        fitted = getattr(result, "predictor", result)
        source, predict = getattr(fitted, "source", None), ncut.predict
    return predict if isinstance(source, Points | HostPoints | Neighbors) else None


def _colors(labels: np.ndarray) -> np.ndarray:
    count = labels.max() + 1
    if count <= 10:
        return to_rgba_array([f"C{number}" for number in range(count)])
    # Steps of the golden ratio keep neighbouring labels far apart in hue.
    return plt.get_cmap("turbo")(np.arange(count) * 0.618034 % 1)
