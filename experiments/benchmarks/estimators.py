"""Each estimator beside its counterpart in scikit-learn, on shapes that nothing was tuned on."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from experiments.benchmarks.harness import Measurement, Report, Target, compare

Data = tuple[Any, np.ndarray]
LARGE = 0.5
"""A job that takes the peer this many seconds is large, and its target is twice the speed."""


def _blobs(n_rows: int, n_columns: int, n_clusters: int) -> Data:
    """Overlapping blobs, so that a neighbour graph is connected and needs a search."""
    rng = np.random.default_rng(0)
    y, rank = rng.integers(n_clusters, size=n_rows), min(n_columns, 8)
    centres = rng.uniform(0, 5 * n_clusters ** (1 / rank), (n_clusters, rank))
    x = (centres[y] + rng.normal(size=(n_rows, rank))) @ np.linalg.qr(
        rng.normal(size=(n_columns, rank))
    )[0].T
    return (x + 0.01 * rng.normal(size=x.shape)).astype(np.float32), y


def _bits(n_rows: int, n_columns: int, n_clusters: int, density: float = 0.3) -> Data:
    """A mixture of independent bits. Under a density of 5% it is sparse."""
    rng = np.random.default_rng(0)
    y, rates = rng.integers(n_clusters, size=n_rows), rng.beta(0.5, 0.5, (n_clusters, n_columns))
    x = (rng.random((n_rows, n_columns), np.float32) < 2 * density * rates[y]).astype(np.float32)
    return sparse.csr_array(x) if density < 0.05 else x, y


def _cluster(ours: bool, data: Data) -> Callable[[], Any]:
    from sklearn.cluster import SpectralClustering

    from jaxunsup.estimators import NormalizedCut

    (x, y), peer = data, {"eigen_solver": "arpack", "assign_labels": "cluster_qr", "n_jobs": -1}
    make = NormalizedCut if ours else partial(SpectralClustering, **peer)
    warnings.simplefilter("ignore")
    return lambda: make(y.max() + 1, affinity="nearest_neighbors", random_state=0).fit_predict(x)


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
    """One row is too quick to time, so it gets a thousand calls."""
    call, x = getattr(_machine(ours, n_iter=1).fit(data[0][:200]), method), data[0][:n_rows]
    return lambda: [call(x) for _ in range(1000 if n_rows == 1 else 1)][-1]


def _unscored(data: Data, result: Any) -> dict[str, float]:
    return {}


def _table(jobs: dict[str, tuple[Any, Any]], score: Any = _unscored) -> Report:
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
    """`NormalizedCut` against `SpectralClustering`, on neighbour graphs. Figures are speed-ups."""
    jobs = {
        "200 rows": partial(_blobs, 200, 5, 3),
        "200,000 rows, 2 columns, 2 clusters": partial(_blobs, 200_000, 2, 2),
        "5,000 rows, 2,000 columns": partial(_blobs, 5000, 2000, 10),
        "10,000 rows, 200 clusters": partial(_blobs, 10_000, 3, 200),
        "5,000 sparse rows": partial(_bits, 5000, 2000, 10, 0.02),
    }
    return _table({job: (data, _cluster) for job, data in jobs.items()}, _agreement)


def bench_training() -> Report:
    """`RBM.fit` against `BernoulliRBM.fit`: 128 units, PCD-1 and SGD. Figures are speed-ups."""
    jobs = {  # The data, the batch size and the epochs.
        "200 rows": (partial(_bits, 200, 50, 10), 100, 10),
        "200,000 rows": (partial(_bits, 200_000, 100, 10), 100, 2),
        "2 columns": (partial(_bits, 20_000, 2, 10), 100, 5),
        "2,000 columns": (partial(_bits, 10_000, 2000, 10), 100, 2),
        "Batch 10": (partial(_bits, 10_000, 300, 10), 10, 3),
        "Batch 1,000": (partial(_bits, 20_000, 300, 10), 1000, 4),
        "Sparse": (partial(_bits, 10_000, 2000, 10, 0.02), 100, 2),
    }
    return _table(
        {
            job: (data, partial(_train, {"batch_size": batch_size, "n_iter": n_iter}))
            for job, (data, batch_size, n_iter) in jobs.items()
        }
    )


def bench_inference() -> Report:
    """A fitted `RBM` of 128 units against `BernoulliRBM`. Figures are speed-ups."""
    dense, thin = partial(_bits, 100_000, 300, 10), partial(_bits, 20_000, 2000, 10, 0.02)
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
