"""Each estimator beside its counterpart in scikit-learn, on shapes that nothing was tuned on."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks.harness import Measurement, Report, Target, compare, unscored
from experiments.benchmarks.synthetic import Data, bits, blobs, repeated

LARGE = 0.5
"""A job that takes the peer this many seconds is large, and its target is twice the speed."""


def _cluster(solver: str, ours: bool, data: Data) -> Callable[[], Any]:
    from sklearn.cluster import SpectralClustering

    from jaxunsup.estimators import NormalizedCut

    (x, y), peer = data, {"eigen_solver": solver, "assign_labels": "cluster_qr", "n_jobs": -1}
    make = NormalizedCut if ours else partial(SpectralClustering, **peer)
    warnings.simplefilter("ignore")
    return lambda: make(y.max() + 1, affinity="nearest_neighbors", random_state=0).fit_predict(x)


def _kernel_means(ours: bool, data: Data) -> Callable[[], Any]:
    from sklearn.cluster import KMeans
    from sklearn.kernel_approximation import Nystroem
    from sklearn.metrics import euclidean_distances
    from sklearn.pipeline import make_pipeline

    from jaxunsup.estimators import KernelKMeans

    x, options = data[0], {"n_clusters": data[1].max() + 1, "n_init": 10, "random_state": 0}
    gamma = 1 / float(np.median(euclidean_distances(x[:200], squared=True)))
    peer = make_pipeline(Nystroem(gamma=gamma, random_state=0), KMeans(**options))
    return partial((KernelKMeans(gamma=gamma, **options) if ours else peer).fit_predict, x)


def _agreement(data: Data, labels: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import adjusted_rand_score

    return {"ARI": adjusted_rand_score(data[1], labels)}


def _machine(ours: bool, **options: Any) -> Any:
    from sklearn.neural_network import BernoulliRBM

    from jaxunsup import rbm
    from jaxunsup.estimators import RBM

    make = partial(RBM, sampler=rbm.Persistent()) if ours else BernoulliRBM
    return make(128, learning_rate=0.05, random_state=0, **options)


def _train(options: dict[str, Any], ours: bool, data: Data) -> Callable[[], Any]:
    machine = _machine(ours, **options)
    return lambda: np.array(machine.fit(data[0]).components_)


def _apply(method: str, n_rows: int, ours: bool, data: Data) -> Callable[[], Any]:
    return repeated(getattr(_machine(ours, n_iter=1).fit(data[0][:200]), method), data[0][:n_rows])


def _stream(ours: bool, data: Data) -> Callable[[], Any]:
    machine, batches = _machine(ours, batch_size=100), np.split(data[0], len(data[0]) // 100)

    def call() -> np.ndarray:
        for batch in batches:
            machine.partial_fit(batch)
        return np.array(machine.components_)

    return call


def _classifier(ours: bool) -> Any:
    from sklearn.neural_network import BernoulliRBM, MLPClassifier
    from sklearn.pipeline import make_pipeline

    from jaxunsup.estimators import DBNClassifier

    warnings.simplefilter("ignore")
    both = {"batch_size": 100, "random_state": 0}
    if ours:
        return DBNClassifier((128, 128), n_iter=3, max_iter=5, **both)
    layers = (BernoulliRBM(128, n_iter=3, **both) for _ in range(2))
    return make_pipeline(*layers, MLPClassifier((128, 128), "logistic", max_iter=5, **both))


def _classify(ours: bool, data: Data) -> Callable[[], Any]:
    return lambda: _classifier(ours).fit(*data).predict(data[0][:200])


def _predict(n_rows: int, ours: bool, data: Data) -> Callable[[], Any]:
    return repeated(
        _classifier(ours).fit(*(part[:1000] for part in data)).predict, data[0][:n_rows]
    )


def _table(jobs: dict[str, tuple[Any, Any]], score: Any = unscored) -> Report:
    runs: dict[str, Measurement] = {}
    targets = []
    for job, (data, contender) in jobs.items():
        entrants = {
            job: partial(contender, True),
            f"{job}: scikit-learn": partial(contender, False),
        }
        ours, peer = (found := compare(data, entrants, score, repeats=2)).values()
        runs |= found
        targets.append(Target(job, peer.warm / ours.warm, at_least=2 if peer.warm > LARGE else 1))
    return Report(runs, targets)


def bench_clustering() -> Report:
    """`NormalizedCut` against `SpectralClustering`, on neighbour graphs. Figures are speed-ups.

    scikit-learn has `cluster_qr`, and the fastest of its three eigensolvers for each job.
    """
    jobs = {
        "200 rows": (partial(blobs, 200, 5, 3), "arpack"),
        "200,000 rows, 2 columns, 2 clusters": (partial(blobs, 200_000, 2, 2), "amg"),
        "5,000 rows, 2,000 columns": (partial(blobs, 5000, 2000, 10), "arpack"),
        "10,000 rows, 200 clusters": (partial(blobs, 10_000, 3, 200), "arpack"),
        "5,000 sparse rows": (partial(bits, 5000, 2000, 10, 0.02), "amg"),
    }
    entrants = {job: (data, partial(_cluster, solver)) for job, (data, solver) in jobs.items()}
    return _table(entrants, _agreement)


def bench_kernel_means() -> Report:
    """`KernelKMeans`, which has no counterpart and so no target, with ten restarts.

    For scale, scikit-learn runs `KMeans` on 100 `Nystroem` features of the same kernel.
    """
    shapes = (200, 5, 3), (200_000, 2, 2), (5000, 2000, 10)
    name = "{:,} rows, {:,} columns, {} clusters".format
    jobs = {name(*shape): (partial(blobs, *shape), _kernel_means) for shape in shapes}
    return Report(_table(jobs, _agreement).measurements, [])


def bench_training() -> Report:
    """`RBM.fit` against `BernoulliRBM.fit`: 128 units, PCD-1 and SGD. Figures are speed-ups."""
    jobs = {  # The data, the batch size and the epochs.
        "200 rows": (partial(bits, 200, 50, 10), 100, 10),
        "200,000 rows": (partial(bits, 200_000, 100, 10), 100, 2),
        "2 columns": (partial(bits, 20_000, 2, 10), 100, 5),
        "2,000 columns": (partial(bits, 10_000, 2000, 10), 100, 2),
        "Batch 10": (partial(bits, 10_000, 300, 10), 10, 3),
        "Batch 1,000": (partial(bits, 20_000, 300, 10), 1000, 4),
        "Sparse": (partial(bits, 10_000, 2000, 10, 0.02), 100, 2),
    }
    fits = {
        job: (data, partial(_train, {"batch_size": batch_size, "n_iter": n_iter}))
        for job, (data, batch_size, n_iter) in jobs.items()
    }
    return _table(fits | {"partial_fit, 100 calls": (partial(bits, 10_000, 300, 10), _stream)})


def bench_inference() -> Report:
    """A fitted `RBM` of 128 units against `BernoulliRBM`. Figures are speed-ups.

    `score_samples` flips all 300 bits of a row, where scikit-learn flips one.
    """
    dense, thin = partial(bits, 100_000, 300, 10), partial(bits, 20_000, 2000, 10, 0.02)
    return _table(
        {
            "transform, 1 row 1,000 times": (dense, partial(_apply, "transform", 1)),
            "transform, 100,000 rows": (dense, partial(_apply, "transform", 100_000)),
            "transform, 20,000 sparse rows": (thin, partial(_apply, "transform", 20_000)),
            "gibbs, 1 row 1,000 times": (dense, partial(_apply, "gibbs", 1)),
            "gibbs, 100,000 rows": (dense, partial(_apply, "gibbs", 100_000)),
            "score_samples, 10,000 rows": (dense, partial(_apply, "score_samples", 10_000)),
        }
    )


def bench_classifier() -> Report:
    """`DBNClassifier` against two `BernoulliRBM` and an `MLPClassifier`. Figures are speed-ups.

    Each pre-trains two layers of 128 units for 3 epochs, and trains two such layers for 5.
    """
    data = partial(bits, 50_000, 300, 10)
    return _table(
        {
            "fit, 200 rows": (partial(bits, 200, 50, 10), _classify),
            "fit, 50,000 rows": (data, _classify),
            "predict, 1 row 1,000 times": (data, partial(_predict, 1)),
            "predict, 50,000 rows": (data, partial(_predict, 50_000)),
        }
    )
