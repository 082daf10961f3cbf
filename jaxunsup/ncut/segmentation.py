"""Segment a picture by cutting its superpixels."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from jaxunsup.affinity import from_matrix
from jaxunsup.core.checks import as_count, as_key, check_option
from jaxunsup.core.memory import check_memory
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.budgets import EFFORTS
from jaxunsup.ncut.fitting import fit
from jaxunsup.ncut.regions import Regions, superpixels
from jaxunsup.ncut.results import Cut

COLOR_WIDTH = 0.1
"""The kernel's width, as a share of the spread of the picture's colours."""


class Segmentation(Pytree):
    """The segment of each pixel, of shape (height, width); the regions; and the cut of those."""

    labels: Any
    regions: Regions
    cut: Cut

    def _summary(self) -> list[str]:
        (height, width), n_segments = self.labels.shape, self.labels.max() + 1
        return [f"{height} x {width} pixels", f"{n_segments} segments", *self.cut._named("ncut")]


def segment(
    key: Any, image: Any, n_segments: Any, *, color: bool = True, effort: str = "default"
) -> Segmentation:
    """Split an image of shape (height, width) or (height, width, channels) into segments.

    Up to four channels are grey or RGB, with an optional alpha, in any number type. More channels,
    or any number with `color=False`, are features, and Euclidean distance compares them.

    >>> image = np.zeros((40, 60))
    >>> image[:, 15:] = 1
    >>> segment(0, image, 2).labels[0, 12:18]
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    key, n_segments = as_key(key), as_count("n_segments", n_segments)
    check_option("effort", effort, EFFORTS)
    n_regions = max(1100, 12 * n_segments)
    check_memory("This many segments", 48 * n_regions**2, "lower n_segments")
    regions = superpixels(image, n_regions, color=color)
    if n_segments > len(regions.counts):
        raise ValueError(
            f"n_segments is {n_segments}, but the image has only {len(regions.counts)} regions; "
            "ask for fewer."
        )
    aff = from_matrix(_similarity(regions), sample_weight=regions.counts)
    cut = fit(key, aff, n_segments, effort=effort)
    return Segmentation(cut.labels[regions.index], regions, cut)


def _similarity(regions: Regions) -> np.ndarray:
    """A Laplacian kernel in colour, times one in position that is a region wide.

    The floor, and the lack of a diagonal, keep a speck of a rare colour from being a free segment.
    """
    colors = cdist(regions.colors, regions.colors) / COLOR_WIDTH
    places = cdist(regions.positions, regions.positions) * np.sqrt(len(colors))
    matrix = (np.exp(-colors) + 1e-3) * np.exp(-np.minimum(places, 30))
    np.fill_diagonal(matrix, 0)
    return matrix
