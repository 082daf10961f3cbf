"""Normalized cut under a Gaussian kernel."""

from collections.abc import Callable
from functools import partial

import numpy as np

from experiments.benchmarks import ncut_jobs as jobs
from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.scores import gaussian_ncut

SIGMA = 0.15
RESTARTS, STEPS, BATCH = 10_000, 20, 250


def _moons(n: int) -> list:
    return [jobs.moons(n)]


def _usps() -> list:
    return [jobs.points("clustering/usps")]


def _score(sigma: float, sets: list, results: list) -> dict[str, float]:
    return {"Ncut": gaussian_ncut(sets[0][0], sigma, results[0])} | jobs.agreement(sets, results)


def _beside_scikit_learn(data: Callable[[], list], sigma: float) -> tuple:
    peers = {
        f"scikit-learn, {solver}": partial(
            jobs.scikit_learn, gamma=0.5 / sigma**2, eigen_solver=solver
        )
        for solver in ("lobpcg", "arpack")
    }
    runs = compare(
        data, {"jaxunsup": partial(jobs.kernel_fit, sigma)} | peers, partial(_score, sigma)
    )
    return runs, runs["jaxunsup"], [runs[name] for name in peers]


def bench_moons() -> Report:
    """`from_kernel` and `fit`: 10,000 two-moon points, noise 0.1, sigma 0.15."""
    runs, ours, peers = _beside_scikit_learn(partial(_moons, 10_000), SIGMA)
    return Report(
        runs,
        [
            Target("Warm speed-up", min(peer.warm for peer in peers) / ours.warm, at_least=20),
            Target("Cold speed-up", min(peer.cold for peer in peers) / ours.cold, at_least=1),
        ],
    )


def bench_usps() -> Report:
    """`from_kernel` and `fit`: USPS, 10 clusters, sigma a quarter of the median distance.

    Under this kernel the lowest cut splits off small groups, so it matches the digits less well.
    """
    from scipy.spatial.distance import pdist

    runs, ours, peers = _beside_scikit_learn(
        _usps, float(np.median(pdist(_usps()[0][0][::10]))) / 4
    )
    return Report(
        runs, [Target("Warm speed-up", min(p.warm for p in peers) / ours.warm, at_least=4)]
    )


def _ncut_pytorch(device: str, sets: list) -> Callable[[], list]:
    import torch
    from ncut_pytorch import Ncut, kway_ncut

    def call() -> list:
        x = torch.from_numpy(sets[0][0]).to(device)
        vectors = Ncut(n_eig=2, sigma=SIGMA, device=device).fit_transform(x)
        return [kway_ncut(vectors, device=device).argmax(1).numpy(force=True)]

    return call


def bench_million(device: str = "cpu") -> Report:
    """`from_kernel` and `fit`: 1,000,000 two-moon points, noise 0.1, sigma 0.15.

    Near points are merged before the search.
    """
    contenders = {
        "jaxunsup": partial(jobs.kernel_fit, SIGMA),
        "ncut-pytorch": partial(_ncut_pytorch, device),
    }
    runs = compare(partial(_moons, 10**6), contenders, jobs.agreement)
    ours, peer = runs.values()
    return Report(
        runs,
        [
            Target("Warm speed-up", peer.warm / ours.warm, at_least=2),
            Target("ARI", ours.scores["ARI"], at_least=0.97),
            Target("Peak GiB", ours.peak, at_most=4),
        ],
    )


def _restart_data() -> tuple[np.ndarray, np.ndarray]:
    starts = np.random.default_rng(0).integers(2, size=(RESTARTS, 2000), dtype=np.int8)
    return jobs.moons(2000)[0], starts


def _vmapped(rank: int | None, data: tuple) -> Callable[[], np.ndarray]:
    import jax

    from jaxunsup import affinity, ncut

    x, starts = data
    build = partial(affinity.low_rank, rank=rank) if rank else affinity.dense

    @jax.jit
    def job(x: jax.Array, starts: jax.Array) -> jax.Array:
        aff, key = build(x, affinity.Gaussian(SIGMA)), jax.random.key(0)
        return jax.lax.map(
            lambda start: ncut.wkkm.run(key, aff, 2, start, STEPS).labels.astype(start.dtype),
            starts,
            batch_size=BATCH,
        )

    return lambda: np.asarray(job(x, starts))


def _numpy_loop(data: tuple) -> Callable[[], np.ndarray]:
    x, starts = data

    def one_run(matrix: np.ndarray, degrees: np.ndarray, labels: np.ndarray) -> np.ndarray:
        for _ in range(STEPS):
            members = np.eye(2, dtype=np.float32)[labels]
            links, volumes = matrix @ members, degrees @ members
            scores = (members * links).sum(0) / volumes**2 - 2 * links / degrees[:, None] / volumes
            labels, before = scores.argmin(1), labels
            if (labels == before).all():
                break
        return labels.astype(np.int8)

    def job() -> np.ndarray:
        matrix = np.exp(-((x[:, None] - x[None]) ** 2).sum(2) / (2 * SIGMA**2))
        matrix[matrix < 1e-30] = 0  # Subnormal numbers would slow the products.
        degrees = matrix.sum(1)
        return np.array([one_run(matrix, degrees, start) for start in starts])

    return job


def _same_as_dense(data: tuple, labels: np.ndarray) -> dict[str, float]:
    """Against float64 NumPy on the dense kernel, over the first 2,000 runs."""
    from scipy.spatial.distance import cdist

    x, truth = data[0], data[1][:2000] == 1
    matrix = np.exp(-cdist(x, x, "sqeuclidean") / (2 * SIGMA**2))
    degrees = matrix.sum(1)

    def score(members: np.ndarray, links: np.ndarray) -> np.ndarray:
        volumes = (members @ degrees)[:, None]
        return (members * links).sum(1, keepdims=True) / volumes**2 - 2 * links / degrees / volumes

    for _ in range(STEPS):
        links = truth @ matrix
        truth = score(truth, links) < score(~truth, degrees - links)
    return {"Share with the dense labels": (labels[:2000] == truth).all(1).mean()}


def bench_restarts() -> Report:
    """10,000 vmapped `wkkm.run` of up to 20 steps from random labels: 2,000 two-moon points."""
    contenders = {
        "jaxunsup, rank 320": partial(_vmapped, 320),
        "jaxunsup, dense": partial(_vmapped, None),
    }
    runs = compare(_restart_data, contenders, _same_as_dense)
    runs |= compare(_restart_data, {"NumPy loop": _numpy_loop}, _same_as_dense, repeats=0)
    ours = runs["jaxunsup, rank 320"]
    return Report(
        runs,
        [
            Target("Warm speed-up", runs["NumPy loop"].cold / ours.warm, at_least=25),
            Target("Share with the dense labels", *ours.scores.values(), at_least=0.99),
            Target("Peak GiB", ours.peak, at_most=2),
        ],
    )
