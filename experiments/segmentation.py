"""Shi-Malik, Ng-Jordan-Weiss and Ncut on two photographs, over a range of sigma^2.

As in section E of Terada and Yamamoto's supplement, all three cut one Gaussian kernel among the
points that represent a picture. The photographs, those points and the widths are ours.
"""

from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image
from sklearn.metrics import adjusted_rand_score

from experiments.study import Study
from jaxunsup import affinity, ncut, plot

PHOTOGRAPHS = {"china.jpg": 4, "flower.jpg": 3}
"""scikit-learn's two photographs, and the segments to find in each."""
SPECTRAL = {"Shi-Malik": "shi-malik", "Ng-Jordan-Weiss": "ng-jordan-weiss"}


def cut(regions: ncut.Regions, n_segments: int, variance: float) -> dict[str, tuple[Any, float]]:
    """Each method's labels for the regions, and their Ncut."""
    points, key = np.hstack([regions.colors, 2 * regions.positions]), jax.random.key(0)
    aff = affinity.dense(points, affinity.Gaussian(variance**0.5), regions.counts)
    results: dict[str, Any] = {
        name: ncut.spectral.cluster(key, aff, n_segments, method, n_restarts=100)
        for name, method in SPECTRAL.items()
    }
    results["Ncut"] = ncut.fit(key, aff, n_segments, effort="thorough", progress=False)
    return {name: (np.asarray(r.labels), float(r.ncut)) for name, r in results.items()}


def compare(regions: ncut.Regions, cuts: dict[float, dict[str, Any]]) -> dict[str, Any]:
    """The Ncut values, and for each spectral method the width at which it is most like Ncut."""
    pixels = regions.index[::4, ::4].ravel()
    numbers: dict[str, Any] = {"Ncut": {"ncut": [own["Ncut"][1] for own in cuts.values()]}}
    for name in SPECTRAL:
        agreement = [  # Ncut's width by the spectral method's.
            [adjusted_rand_score(a["Ncut"][0][pixels], b[name][0][pixels]) for b in cuts.values()]
            for a in cuts.values()
        ]
        numbers[name] = {
            "ncut": [own[name][1] for own in cuts.values()],
            "rand_index_with_ncut": np.diag(agreement),
            "variance_most_like_ncut": np.take([*cuts], np.argmax(agreement, 1)),
        }
    return numbers


def draw(figure: Any, image: np.ndarray, regions: ncut.Regions, cuts: dict[float, Any]) -> None:
    columns = figure.subplots(3, len(cuts), squeeze=False).T
    for column, (variance, own) in zip(columns, cuts.items(), strict=True):
        column[0].set_title(f"$\\sigma^2$ = {variance}")
        for ax, first, (name, (labels, value)) in zip(column, columns[0], own.items(), strict=True):
            plot.segments(image, labels[regions.index], ax=ax)
            ax.text(0.02, 0.04, f"{value:.3g}", transform=ax.transAxes, backgroundcolor="w", size=7)
            first.set_ylabel(name, size=8)


def main() -> None:
    study = Study.from_command_line(__doc__)
    variances, n_regions = ([0.1], 100) if study.quick else ([0.01, 0.03, 0.1, 0.3, 1.0], 2000)
    figure: Figure = plt.figure(figsize=(0.5 + 2 * len(variances), 8.6), layout="constrained")
    numbers: dict[str, Any] = {"variances": variances}
    for panel, (name, n_segments) in zip(figure.subfigures(2), PHOTOGRAPHS.items(), strict=True):
        image = load_sample_image(name)
        regions = ncut.superpixels(image, n_regions)
        cuts = {
            variance: study.cached(cut)(regions, n_segments, variance) for variance in variances
        }
        numbers[name] = compare(regions, cuts)
        draw(panel, image, regions, cuts)
    study.report("segmentation", numbers, figure)


if __name__ == "__main__":
    main()
