"""Data and contenders that the normalized cut benchmarks share."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from experiments import data

ROUNDINGS = ("kmeans", "discretize", "cluster_qr")


def moons(n: int, noise: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import make_moons

    x, y = make_moons(n, noise=noise, random_state=0)
    return x.astype(np.float32), y


def points(name: str) -> tuple[np.ndarray, np.ndarray]:
    """A data set with its labels, train and test stacked."""
    if name == "digits":
        from sklearn.datasets import load_digits

        x, y = load_digits(return_X_y=True)
    else:
        arrays = data.load(name)
        splits = [""] if "x" in arrays else ["_train", "_test"]
        x, y = (np.concatenate([arrays[part + split] for split in splits]) for part in "xy")
    return x.astype(np.float32), y


def graph(name: str) -> sparse.csr_array:
    """The largest component of a stored graph, or of a point set's 10-neighbour graph."""
    if name.startswith("graphs/"):
        matrix = sparse.load_npz(data.path(name))
    else:
        from sklearn.neighbors import kneighbors_graph

        chosen = kneighbors_graph(points(name)[0], 10)
        matrix = (chosen + chosen.T) / 2
    matrix = sparse.csr_array(matrix, dtype=np.float32)
    _, components = connected_components(matrix)
    kept = components == np.bincount(components).argmax()
    return matrix[kept][:, kept]


def n_classes(y: np.ndarray) -> int:
    return len(np.unique(y[y >= 0]))


def default_fit(sets: list[tuple[np.ndarray, np.ndarray]]) -> Callable[[], list[np.ndarray]]:
    from jaxunsup import ncut

    return lambda: [ncut.fit(0, x, n_classes(y), progress=False).labels for x, y in sets]


def kernel_fit(sigma: float, sets: list[tuple[np.ndarray, np.ndarray]]) -> Callable[[], list]:
    from jaxunsup import affinity, ncut

    def one(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        aff = affinity.from_kernel(x, affinity.Gaussian(sigma))
        return ncut.fit(0, aff, n_classes(y), progress=False).labels

    return lambda: [one(x, y) for x, y in sets]


def scikit_learn(sets: list[tuple[np.ndarray, np.ndarray]], **options: Any) -> Callable[[], list]:
    from sklearn.cluster import SpectralClustering

    warnings.simplefilter("ignore")
    options = {"assign_labels": "cluster_qr", "n_jobs": -1, "random_state": 0} | options
    return lambda: [SpectralClustering(n_classes(y), **options).fit_predict(x) for x, y in sets]


def agreement(sets: list[tuple[np.ndarray, np.ndarray]], results: list[np.ndarray]) -> dict:
    """Mean ARI and NMI against the true classes, without the points labelled as noise."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    pairs = [(y[y >= 0], labels[y >= 0]) for (_, y), labels in zip(sets, results, strict=True)]
    return {
        "ARI": np.mean([adjusted_rand_score(*pair) for pair in pairs]),
        "NMI": np.mean([normalized_mutual_info_score(*pair) for pair in pairs]),
    }
