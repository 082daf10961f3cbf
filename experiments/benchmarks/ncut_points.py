"""Normalized cut of points, with every setting at its default."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from experiments import data
from experiments.benchmarks import ncut_jobs as jobs
from experiments.benchmarks.harness import Measurement, Report, Target, compare

REAL = ("clustering/pendigits", "clustering/usps", "clustering/coil20", "digits")


def _sets(*names: str) -> list:
    return [jobs.points(name) for name in names]


def _beside_scikit_learn(
    names: tuple[str, ...], solver: str, repeats: int
) -> dict[str, Measurement]:
    peer = partial(jobs.scikit_learn, affinity="nearest_neighbors", eigen_solver=solver)
    contenders = {"jaxunsup": jobs.default_fit, f"scikit-learn, 10-NN, {solver}": peer}
    return compare(partial(_sets, *names), contenders, jobs.agreement, repeats)


def bench_shapes() -> Report:
    """`fit` on 25 sets of shapes in two and three dimensions.

    They have 200 to 7,500 points. The formula for the graph's widths was the best of five on these
    sets, and of four of those on 17 other small sets, so this ARI is a little flattering.
    """
    folder = data.path("shapes/sipu_a1").parent
    runs = _beside_scikit_learn(
        tuple(f"shapes/{f.stem}" for f in sorted(folder.iterdir())), "arpack", 1
    )
    return Report(runs, [Target("Mean ARI", runs["jaxunsup"].scores["ARI"], at_least=0.88)])


def bench_real() -> Report:
    """`fit` on pendigits, USPS, COIL-20 and digits."""
    ours, peer = (runs := _beside_scikit_learn(REAL, "arpack", 1)).values()
    return Report(runs, [Target("Mean NMI", ours.scores["NMI"], at_least=peer.scores["NMI"])])


def bench_mnist() -> Report:
    """`fit` on all 70,000 rows of MNIST."""
    ours, peer = (runs := _beside_scikit_learn(("images/mnist",), "lobpcg", 0)).values()
    return Report(
        runs,
        [
            Target("NMI", ours.scores["NMI"], at_least=0.87),
            Target("Cold speed-up", peer.cold / ours.cold, at_least=3),
        ],
    )


def _on_moons(n: int, _: None) -> Callable[[], tuple]:
    sets = [jobs.moons(n)]
    fit = jobs.default_fit(sets)
    return lambda: (sets, fit())


def _agreement(_: None, result: tuple) -> dict[str, float]:
    return jobs.agreement(*result)


def bench_growth() -> Report:
    """`fit` on 100,000 and on 1,000,000 two-moon points."""
    contenders = {f"{n:,} points": partial(_on_moons, n) for n in (10**5, 10**6)}
    small, large = (runs := compare(type(None), contenders, _agreement, repeats=1)).values()
    return Report(
        runs,
        [
            Target("Growth of warm time", large.warm / small.warm, at_most=13),
            Target("Growth of peak memory", large.peak / small.peak, at_most=13),
        ],
    )


BASELINE = "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"
POINTS = """
import numpy as np
from jaxunsup import affinity, ncut
rng = np.random.default_rng(0)
def job(n, n_clusters):
    ncut.fit(0, rng.normal(size=(n, 5)), n_clusters)
"""
NODES = POINTS.replace(
    "rng.normal(size=(n, 5))", "affinity.from_matrix(rng.random((n, n)) < 0.02, symmetrize=True)"
)
SECOND = """
import jax
compiles = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *a, **k: compiles.append(name))
job(570, 6)
print(sum("backend_compile" in name for name in compiles))
"""


def _process(script: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    return time.perf_counter() - start, done.stdout


def bench_cold() -> Report:
    """A whole process that imports the library and cuts 500 points, or 500 nodes, into 4."""
    scripts = {"import jax, and one jitted call": BASELINE}
    scripts |= {"500 points": POINTS + "job(500, 4)", "500 nodes": NODES + "job(500, 4)"}
    rounds = [{name: _process(script)[0] for name, script in scripts.items()} for _ in range(5)]
    seconds = {name: statistics.median(times[name] for times in rounds) for name in scripts}
    baseline, *ours = seconds.items()
    targets = [Target(f"{name}, over the baseline", t / baseline[1], at_most=5) for name, t in ours]
    compiles = int(_process(scripts["500 points"] + SECOND)[1])
    targets.append(
        Target("Programs compiled for 570 points and 6 clusters next", compiles, at_most=0)
    )
    nan = float("nan")
    return Report({name: Measurement(t, nan, nan, {}) for name, t in seconds.items()}, targets)
