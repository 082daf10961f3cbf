"""Sweeps beside scikit-learn and a hand-written `vmap`, and the cost of checkpoints."""

import cProfile
import tempfile
from functools import partial
from multiprocessing.util import Finalize
from typing import Any

import numpy as np

from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.rbm_contenders import Call, Data, dataset
from experiments.benchmarks.rbm_judges import reconstruction

DNA = partial(dataset, "binary/dna")
RATES = np.geomspace(0.01, 0.3, 8)
N_SEEDS, N_HIDDEN, EPOCHS, BATCH_SIZE = 8, 23, 25, 100


def _rbm_run() -> Any:
    from experiments.benchmarks.rbm_speed import sgd_epoch
    from jaxunsup import rbm

    def run(key: Any, x: Any, rate: Any) -> Any:
        settings = rbm.Settings(**sgd_epoch(rate, batch_size=BATCH_SIZE) | {"epochs": EPOCHS})
        return rbm.train(key, x, N_HIDDEN, settings).model.parameters[:3]

    return run


def _swept_rbms(data: Data) -> Call:

    import jaxunsup

    run, x = _rbm_run(), data["x_train"]
    return lambda: jaxunsup.sweep(0, run, {"rate": RATES}, N_SEEDS, data=x, progress=False).runs()


def _vmapped_rbms(data: Data) -> Call:
    import jax

    run = jax.jit(jax.vmap(jax.vmap(_rbm_run(), (0, None, None)), (None, None, 0)))
    return lambda: jax.device_get(
        run(jax.random.split(jax.random.key(0), N_SEEDS), data["x_train"], RATES)
    )


def _one_peer_rbm(x: np.ndarray, rate: float, seed: int) -> Any:
    from sklearn.neural_network import BernoulliRBM

    options = {"learning_rate": rate, "batch_size": BATCH_SIZE, "n_iter": EPOCHS}
    model = BernoulliRBM(N_HIDDEN, random_state=seed, **options).fit(x)
    return model.components_.T, model.intercept_visible_, model.intercept_hidden_


def _peer_rbms(n_jobs: int, data: Data) -> Call:
    import joblib
    import sklearn.neural_network  # noqa: F401
    from joblib.externals.loky import get_reusable_executor

    # joblib's idle workers would keep this process alive for five minutes.
    Finalize(None, lambda: get_reusable_executor(reuse=True).shutdown(), exitpriority=100)

    def call() -> Any:
        fit = joblib.delayed(partial(_one_peer_rbm, data["x_train"]))
        fits = joblib.Parallel(n_jobs)(fit(rate, seed) for rate in RATES for seed in range(N_SEEDS))
        return [np.reshape(x, (len(RATES), N_SEEDS, *x[0].shape)) for x in zip(*fits, strict=True)]

    return call


def _errors(data: Data, result: Any) -> dict[str, float]:
    models = ([x[index] for x in result] for index in np.ndindex(len(RATES), N_SEEDS))
    errors = [reconstruction(data, model)["reconstruction error"] for model in models]
    return {"mean reconstruction error": np.mean(errors), "least": min(errors)}


def bench_rbms() -> Report:
    """64 RBMs of 23 units on dna, 8 seeds by 8 rates: 25 epochs of PCD-1 with SGD, batch 100."""
    entrants = {
        "sweep": _swept_rbms,
        "jit(vmap)": _vmapped_rbms,
        "scikit-learn": partial(_peer_rbms, 1),
        "scikit-learn with joblib": partial(_peer_rbms, 2),
    }
    runs = compare(DNA, entrants, _errors)
    targets = [
        Target(f"Speed-up on {peer}", runs[peer].warm / runs["sweep"].warm, goal)
        for peer, goal in (("scikit-learn", 8), ("scikit-learn with joblib", 4))
    ]
    overhead = runs["sweep"].warm / runs["jit(vmap)"].warm
    return Report(runs, [*targets, Target("Time over jit(vmap)", overhead, at_most=1.1)])


def _moons() -> np.ndarray:
    from sklearn.datasets import make_moons

    return np.float32(make_moons(2000, noise=0.2, random_state=0)[0])


SIGMAS = np.array([0.15, 0.2, 0.3, 0.5])


def _restarts(swept: bool, x: np.ndarray) -> Call:
    import jax

    import jaxunsup
    from jaxunsup import affinity, ncut

    def setup(x: Any, sigma: Any) -> Any:
        return affinity.dense(x, affinity.Gaussian(sigma))

    def run(key: Any, aff: Any) -> Any:
        return ncut.wkkm.run(key, aff, 2, max_steps=20)

    @jax.jit
    @partial(jax.vmap, in_axes=(None, 0))
    def by_hand(x: Any, sigma: Any) -> Any:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), np.arange(500))
        return jax.vmap(run, (0, None))(keys, setup(x, sigma)).ncut.min()

    options = {"data": x, "setup": setup, "keep": "best", "progress": False}
    if swept:
        return lambda: jaxunsup.sweep(0, run, {"sigma": SIGMAS}, 500, **options).best_score
    return lambda: np.asarray(by_hand(x, SIGMAS))


def _mean_ncut(x: np.ndarray, ncuts: np.ndarray) -> dict[str, float]:
    return {"mean best Ncut": ncuts.mean()}


def bench_restarts() -> Report:
    """500 restarts of 20 steps at each of 4 widths, on 2,000 two-moon points."""
    entrants = {"sweep": partial(_restarts, True), "jit(vmap)": partial(_restarts, False)}
    runs = compare(_moons, entrants, _mean_ncut)
    overhead = runs["sweep"].warm / runs["jit(vmap)"].warm
    return Report(runs, [Target("Time over jit(vmap)", overhead, at_most=1.1)])


def _fit(checkpointed: bool, data: Data) -> Call:
    from jaxunsup import rbm
    from jaxunsup.core.checkpoints import Journal, journal_for

    def call() -> float:
        """The share of the time that went on hashing and saving."""
        with tempfile.TemporaryDirectory() as folder, cProfile.Profile() as profile:
            path = f"{folder}/checkpoint" if checkpointed else None
            rbm.fit(0, data["x_train"], 500, epochs=14, checkpoint=path, progress=False)
        entries = profile.getstats()
        own = Journal.begin, Journal.note, journal_for.__wrapped__
        spent = sum(x.totaltime for x in entries if x.code in [each.__code__ for each in own])
        return spent / sum(x.inlinetime for x in entries)

    return call


def _share(data: Data, share: float) -> dict[str, float]:
    return {"share on checkpoints": share}


def bench_checkpoints() -> Report:
    """14 epochs of the default `rbm.fit` on binarized MNIST with 500 units, saved and not.

    Equal runs can differ by more than the target, so a profile also measures the cost directly.
    """
    entrants = {"plain": partial(_fit, False), "checkpointed": partial(_fit, True)}
    runs = compare(partial(dataset, "binary/binarized_mnist"), entrants, _share)
    plain, saved = runs.values()
    targets = [
        Target("Time over plain", saved.warm / plain.warm, at_most=1.03),
        Target("Share on checkpoints", saved.scores["share on checkpoints"], at_most=0.03),
    ]
    return Report(runs, targets)
