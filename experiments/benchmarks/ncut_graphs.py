"""Normalized cut of twelve graphs."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from experiments.benchmarks import ncut_jobs as jobs
from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.scores import matrix_ncut

SUITE = [
    ("clustering/pendigits", 10),
    ("clustering/usps", 10),
    ("graphs/cora", 7),
    ("graphs/cora", 32),
    ("graphs/pubmed", 16),
    ("graphs/walshaw_3elt", 16),
    ("graphs/walshaw_4elt", 32),
    ("graphs/walshaw_add20", 16),
    ("graphs/walshaw_data", 8),
    ("graphs/walshaw_crack", 32),
    ("graphs/walshaw_memplus", 16),
    ("graphs/walshaw_uk", 32),
]


def _suite() -> list:
    return [(jobs.graph(name), n_clusters) for name, n_clusters in SUITE]


def _ours(effort: str, suite: list) -> Callable[[], list]:
    from jaxunsup import affinity, ncut

    fit = partial(ncut.fit, 0, effort=effort, progress=False)
    return lambda: [fit(affinity.from_matrix(graph), m).labels for graph, m in suite]


def _peer(solver: str, rounding: str, suite: list) -> Callable[[], list]:
    from sklearn.cluster import spectral_clustering

    warnings.simplefilter("ignore")
    fit = partial(spectral_clustering, eigen_solver=solver, assign_labels=rounding, random_state=0)
    return lambda: [fit(graph, n_clusters=m) for graph, m in suite]


def _ratios(reference: list[float], suite: list, results: list) -> dict[str, float]:
    ncuts = [matrix_ncut(graph, labels) for (graph, _), labels in zip(suite, results, strict=True)]
    ratios = np.divide(ncuts, reference)
    return {"Geometric mean": np.exp(np.log(ratios).mean()), "Worst": ratios.max()}


def reference() -> list[float]:
    """Each graph's lowest Ncut among scikit-learn's three roundings, from float64 eigenvectors."""
    suite = [(graph.astype(float), m) for graph, m in _suite()]
    found = zip(*(_peer("arpack", rounding, suite)() for rounding in jobs.ROUNDINGS), strict=True)
    return [
        min(matrix_ncut(g, labels) for labels in f) for (g, _), f in zip(suite, found, strict=True)
    ]


def bench_suite() -> Report:
    """`from_matrix` and `fit` on twelve graphs. Ncut is relative to scikit-learn's best.

    They are meshes, circuits, citations and neighbour graphs, with 2,400 to 20,000 nodes and 7 to
    32 clusters. Times are totals, and scikit-learn's are with `cluster_qr`. The effort levels were
    chosen on this suite. Nearly every graph compiles its own program.
    """
    score = partial(_ratios, reference())
    peers = {
        f"scikit-learn, {s}": partial(_peer, s, "cluster_qr") for s in ("arpack", "lobpcg", "amg")
    }
    efforts = {f"jaxunsup, {effort}": partial(_ours, effort) for effort in ("fast", "default")}
    fastest = "scikit-learn, arpack"  # The others take several times as long, so they run once.
    runs = compare(_suite, efforts | {fastest: peers.pop(fastest)}, score)
    runs |= compare(_suite, peers | {"jaxunsup, thorough": partial(_ours, "thorough")}, score, 0)
    peer = min(runs[fastest].warm, *(runs[name].cold for name in peers))
    default, thorough = runs["jaxunsup, default"], runs["jaxunsup, thorough"]
    return Report(
        runs,
        [
            Target("Default, geometric mean", default.scores["Geometric mean"], at_most=0.84),
            Target("Default, worst graph", default.scores["Worst"], at_most=1),
            Target("Warm speed-up", peer / default.warm, at_least=2),
            Target("Thorough, geometric mean", thorough.scores["Geometric mean"], at_most=0.82),
        ],
    )
