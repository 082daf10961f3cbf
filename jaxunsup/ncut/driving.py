"""The solver driven from the host: with progress, at any size, and scored on the true affinity."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxunsup.affinity import Affinity, LowRank, Prepared
from jaxunsup.affinity.choice import exact_operator
from jaxunsup.affinity.sources import Points
from jaxunsup.core import loop
from jaxunsup.core.checks import Rows
from jaxunsup.core.failures import salvage
from jaxunsup.core.memory import check_memory
from jaxunsup.ncut.budgets import budget
from jaxunsup.ncut.moves import Partition, refine
from jaxunsup.ncut.shrinking import shrink
from jaxunsup.ncut.solver import begin, embed, restart
from jaxunsup.ncut.verification import rank_error, true_ncut

VERIFIED_ROWS = 30_000
"""Up to here, a low-rank result is scored again on the true kernel."""


class Found(NamedTuple):
    """A partition of the core, with -1 for rows of no degree, and how it was reached."""

    best: Partition
    restart_ncuts: np.ndarray = np.zeros(0)
    restart_converged: np.ndarray = np.zeros(0, bool)
    error: float = 0.0


def search(
    key: jax.Array,
    aff: Prepared,
    n_clusters: int,
    effort: str,
    start: np.ndarray | None,
    progress: bool,
) -> Found:
    """Solve on the core, and check the result if the core only approximates a kernel."""
    core, source = aff.core, aff.source
    check_memory("This many clusters", 24 * core.size * n_clusters, "lower n_clusters")
    job = (source.coordinates() if source else None, n_clusters, effort, start, progress)
    found = _restarts(key, core, *job)
    if isinstance(core, LowRank) and isinstance(source, Points):
        if core.size > VERIFIED_ROWS:
            found = found._replace(error=rank_error(core, found.best))
        else:
            true = float(true_ncut(source, found.best.labels, n_clusters))
            if abs(true - found.best.ncut) < 0.02 * true + 1e-7:
                found = found._replace(best=found.best.replace(ncut=true))
            else:  # The factor may have misled the search.
                found = _restarts(key, exact_operator(source).unscaled(), *job)
    if aff.blur and (ncut := float(found.best.ncut)):
        # Blurring changes k(x, y) by about blur |x - y|^2 / sigma^2, and low cuts cross wide gaps.
        found = found._replace(
            error=found.error + aff.blur * ncut * (1 + math.log(n_clusters / ncut))
        )
    return found


def _restarts(
    key: jax.Array,
    core: Affinity,
    points: Rows | None,
    n_clusters: int,
    effort: str,
    start: np.ndarray | None,
    progress: bool,
) -> Found:
    """The steps of `solve`, on a contraction of the core if that is very large."""
    shrunk = shrink(core, n_clusters, points)
    small, groups = shrunk or (core, None)
    work = budget(small, n_clusters, effort)
    needed = 4 * work.n_groups * (3 * small.size + 8 * work.lanes * work.n_groups)
    check_memory("This many clusters", needed, "lower n_clusters")

    def finish(outcome: loop.Outcome) -> Found:
        best = jax.device_get(outcome.state.best)
        if shrunk:
            own = budget(core, n_clusters, effort)
            starts = [best.labels[groups]] + ([] if start is None else [start])
            rounds = (own.annealing_rounds // 4, own.descent_rounds // 4)
            found = (jax.device_get(refine(key, core, s, n_clusters, *rounds)) for s in starts)
            best = min(found, key=lambda partition: partition.ncut)
        labels = np.where(np.asarray(core.degrees) > 0, best.labels, -1)
        best = best.replace(labels=labels, ratios=best.ratios[:n_clusters])
        return Found(best, outcome.history["ncut"], outcome.history["converged"])

    with salvage(lambda outcome: finish(outcome) if outcome and outcome.history else None):
        outcome = loop.drive(
            restart,
            key,
            begin(key, small, work, None if shrunk else start),
            np.arange(work.restarts) + 1,
            (small, embed(key, small, work), work),
            observe=lambda state: {"ncut": state.ncut, "converged": state.converged},
            progress=progress,
            label="Restarts",
        )
    return finish(outcome)
