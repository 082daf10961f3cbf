"""Segmentation of a photograph."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse.linalg import ArpackError

from experiments.benchmarks.harness import Measurement, Report, Target, compare


def _astronaut(shape: tuple[int, int] = (512, 512)) -> np.ndarray:
    from PIL import Image
    from skimage import data

    return np.asarray(Image.fromarray(data.astronaut()).resize(shape))


def _ours(image: np.ndarray) -> Callable[[], np.ndarray]:
    from jaxunsup import ncut

    return lambda: ncut.segment(0, image, 8).labels


def _scikit_image(seed: int, image: np.ndarray) -> Callable[[], np.ndarray]:
    from skimage import graph, segmentation

    def job() -> np.ndarray:
        regions = segmentation.slic(image, compactness=30, n_segments=400)
        similarity = graph.rag_mean_color(image, regions, mode="similarity")
        return graph.cut_normalized(regions, similarity, rng=seed)

    return job


def _count(image: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {"Segments": len(np.unique(labels))}


def _beside_scikit_image(seed: int = 0) -> dict[str, Measurement]:
    """Its eigensolver fails for some seeds on some processors, and then it gets the next."""
    contenders = {"jaxunsup": _ours, "scikit-image": partial(_scikit_image, seed)}
    try:
        return compare(_astronaut, contenders, _count)
    except ArpackError:
        if seed == 4:
            raise
        return _beside_scikit_image(seed + 1)


def bench_photograph() -> Report:
    """`segment` at 512 by 512, beside SLIC (400 regions) and `cut_normalized`; then at 12 Mpx.

    scikit-image chooses its own number of segments.
    """
    runs = _beside_scikit_image()
    runs |= compare(partial(_astronaut, (4000, 3000)), {"jaxunsup, 12 Mpx": _ours}, _count, 1)
    ours, peer, large = runs.values()
    return Report(
        runs,
        [
            Target("Warm speed-up", peer.warm / ours.warm, at_least=3),
            Target("Peak GiB at 12 Mpx", large.peak, at_most=4),
        ],
    )
