"""The front door: from points or an affinity to labels, in one call."""

from typing import Any

import jax
import numpy as np

from jaxunsup.affinity import Affinity, Blocked, LowRank, Prepared, from_neighbors
from jaxunsup.affinity.choice import exact_operator
from jaxunsup.affinity.distinct import first_seen
from jaxunsup.affinity.sources import Points, Source
from jaxunsup.affinity.tables import unpack
from jaxunsup.core import loop
from jaxunsup.core.checks import as_array, as_count, as_key, check_memory, check_option
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.budgets import EFFORTS, budget
from jaxunsup.ncut.components import join
from jaxunsup.ncut.moves import Partition, refine
from jaxunsup.ncut.objective import value
from jaxunsup.ncut.prediction import Predictor, label_rows
from jaxunsup.ncut.shrinking import shrink
from jaxunsup.ncut.solver import begin, embed, restart

VERIFIED_ROWS = 30_000
"""Up to here, a low-rank result is scored again on the true kernel."""


class Cut(Pytree):
    """What `fit` found.

    Attributes:
        labels: the cluster of each row, numbered in order of appearance.
        ncut: their Ncut on the true affinity, to within `error`.
        error: 0, unless there are so many points that only an estimate was affordable.
        converged: whether no single move lowers the Ncut.
        restart_ncuts: the Ncut that each restart ended on. For a very large affinity these are
            from before the last refinement, and there are none if no search was needed.
        restart_converged: whether each restart converged.
        predictor: what `predict` needs.
    """

    labels: Any
    ncut: Any
    error: Any
    converged: Any
    restart_ncuts: Any
    restart_converged: Any
    predictor: Predictor | None


def fit(
    key: Any,
    data: Any,
    n_clusters: Any,
    *,
    effort: str = "default",
    init: Any = None,
    sample_weight: Any = None,
    progress: bool = True,
) -> Cut:
    """Split `data` into exactly `n_clusters` clusters of low Ncut.

    Args:
        key: an integer seed or a JAX key.
        data: an affinity, or points of shape (n, dim), which go through `from_neighbors`.
        n_clusters: the number of clusters.
        effort: "fast", "default" or "thorough".
        init: labels to start from. The result is never worse.
        sample_weight: a weight for each point. An affinity takes its weights when it is built.
        progress: whether a long search shows a bar.

    >>> x = np.array([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    >>> fit(0, x, 2).labels
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    key, n_clusters = as_key(key), as_count("n_clusters", n_clusters)
    check_option("effort", effort, EFFORTS)
    aff = _as_prepared(data, sample_weight, n_clusters)
    core, source = aff.core, aff.source
    start = None if init is None else _core_labels(aff, init, n_clusters)

    best, records = (
        _without_search(aff, n_clusters),
        {"ncut": np.zeros(0), "converged": np.zeros(0, bool)},
    )
    error = 0.0
    if best is None:
        best, records = _search(key, core, source, n_clusters, effort, start, progress)
    if isinstance(core, LowRank) and isinstance(source, Points) and n_clusters > 1:
        if core.size > VERIFIED_ROWS:
            error = _rank_error(core, best)
        else:
            exact = Blocked(core.weights, core.degrees, core.floor, None, source)
            true = float(value(exact, best.labels, n_clusters))
            if abs(true - best.ncut) > 0.02 * true + 1e-7:  # The factor misled the search.
                core = exact_operator(source).unscaled()
                best, records = _search(key, core, source, n_clusters, effort, start, progress)
            else:
                best = best.replace(ncut=true)

    # Blurring changes k(x, y) by about blur |x - y|^2 / sigma^2, and low cuts cross wide gaps.
    if aff.blur and best.ncut:
        error += float(aff.blur * best.ncut * (1 + np.log(n_clusters / best.ncut)))

    labels, fitted = _label_all(aff, best)
    return Cut(
        labels,
        float(best.ncut),
        error,
        bool(best.converged),
        records["ncut"],
        records["converged"],
        fitted,
    )


def _as_prepared(data: Any, sample_weight: Any, n_clusters: int) -> Prepared:
    if not isinstance(data, Affinity):
        aff = from_neighbors(data, sample_weight=sample_weight)
    elif sample_weight is not None:
        raise ValueError(
            "sample_weight belongs to the affinity; pass it to the builder, not to fit."
        )
    elif data.degrees.ndim != 1:
        raise ValueError(f"data holds {len(data.degrees)} affinities; vmap ncut.solve over them.")
    else:
        aff = data if isinstance(data, Prepared) else Prepared.of(data)
    if not aff.trusted:
        raise ValueError(
            "data is an affinity that is not finite, or of too low a rank; check the points and "
            "the kernel, raise the rank, or let affinity.from_kernel choose."
        )
    if n_clusters > (count := np.count_nonzero(np.asarray(aff.core.weights))):
        raise ValueError(
            f"n_clusters is {n_clusters}, but there are only {count} distinct rows with weight; "
            f"ask for at most {count}."
        )
    return aff


def _core_labels(aff: Prepared, init: Any, n_clusters: int) -> np.ndarray:
    init = as_array("init", init, 1)
    if len(init) != aff.size:
        raise ValueError(f"init has {len(init)} labels; give one for each of the {aff.size} rows.")
    present = aff.share > 0
    values, numbers = np.unique(init[present], return_inverse=True)
    if len(values) > n_clusters:
        raise ValueError(f"init has {len(values)} different labels; use at most {n_clusters}.")
    labels = np.zeros(aff.core.size, np.int32)
    labels[aff.index[present]] = numbers
    return labels


def _without_search(aff: Prepared, n_clusters: int) -> Partition | None:
    """The optimum, where it is whole components, or one cluster for each row that has a degree."""
    core = aff.core
    degrees, weights = np.asarray(core.degrees), np.asarray(core.weights)
    linked = np.flatnonzero(degrees > 0)
    labels, ratios = np.zeros(core.size, np.int32), np.zeros(n_clusters, degrees.dtype)
    if len(linked) <= n_clusters:
        spare = np.flatnonzero((degrees <= 0) & (weights > 0))
        labels[:] = -1
        labels[np.concatenate([linked, spare])[:n_clusters]] = np.arange(n_clusters)
        ratios[:] = 1
        ratios[: len(linked)] -= np.asarray(core.diagonal())[linked] / degrees[linked]
        return Partition(labels, ratios.sum(), ratios, True)
    labels[degrees <= 0] = -1
    if n_clusters > 1:
        if aff.components is None:
            return None
        _, components = np.unique(aff.components[linked], return_inverse=True)
        if components.max() + 1 < n_clusters:
            return None
        points = aff.source.coordinates() if aff.source else None
        labels[linked] = join(components, n_clusters, None if points is None else points[linked])
    return Partition(labels, 0.0, ratios, True)


def _search(
    key: jax.Array,
    core: Affinity,
    source: Source | None,
    n_clusters: int,
    effort: str,
    start: np.ndarray | None,
    progress: bool,
) -> tuple[Partition, loop.Record]:
    """`solve` from the host, on a contraction of the core if that is very large."""
    check_memory("This many clusters", 24 * core.size * n_clusters, "lower n_clusters")
    shrunk = shrink(core, n_clusters, source.coordinates() if source else None)
    small, groups = shrunk or (core, None)
    work = budget(small, n_clusters, effort)
    needed = 4 * work.n_groups * (3 * small.size + 8 * work.lanes * work.n_groups)
    check_memory("This many clusters", needed, "lower n_clusters")

    outcome = loop.drive(
        restart,
        key,
        begin(key, small, work, None if shrunk else start),
        np.arange(work.restarts) + 1,
        (small, embed(key, small, work), work),
        observe=lambda search: {"ncut": search.ncut, "converged": search.converged},
        progress=progress,
        label="Restarts",
    )
    best = jax.device_get(outcome.state.best)
    if shrunk:
        work = budget(core, n_clusters, effort)
        starts = [best.labels[groups]] + ([] if start is None else [start])
        rounds = (work.annealing_rounds // 4, work.descent_rounds // 4)
        found = (jax.device_get(refine(key, core, s, n_clusters, *rounds)) for s in starts)
        best = min(found, key=lambda partition: partition.ncut)
    labels = np.where(np.asarray(core.degrees) > 0, best.labels, -1)
    return best.replace(labels=labels, ratios=best.ratios[:n_clusters]), outcome.history


def _rank_error(core: LowRank, best: Partition) -> float:
    """A bound: what the factor misses is semi-definite, so |E_ij| <= sqrt(E_ii E_jj)."""
    linked = best.labels >= 0
    roots, volumes = (
        np.bincount(best.labels[linked], np.asarray(terms)[linked])
        for terms in (np.sqrt(core.missing), core.degrees)
    )
    cut_errors, volume_errors = roots * (roots.sum() - roots), roots * roots.sum()
    least = np.maximum(volumes - volume_errors, np.finfo(float).eps * volumes)
    return float(np.minimum((cut_errors + best.ratios * volume_errors) / least, 1).sum())


def _label_all(aff: Prepared, best: Partition) -> tuple[np.ndarray, Predictor | None]:
    """Labels for the user's rows. Core rows labelled -1 and rows of no weight count as new."""
    degrees, n_clusters = np.asarray(aff.core.degrees), len(best.ratios)
    labels = np.where(aff.share > 0, best.labels[aff.index], -1)
    starts, labels[labels >= 0] = first_seen(found := labels[labels >= 0])
    if aff.source is None:
        return np.maximum(labels, 0), None
    order, weights = found[starts], np.asarray(aff.source.weights)
    fitted = Predictor(
        source=aff.source.replace(weights=weights * (best.labels[: len(weights)] >= 0)),
        members=best.labels[:, None] == order[None],
        volumes=np.bincount(best.labels + 1, degrees, n_clusters + 1)[1 + order],
        ratios=best.ratios[order],
        definite=np.asarray(aff.floor) == 0,
        fingerprints=aff.fingerprints,
        labels=None,
    )
    if (labels < 0).any() and aff.aside is not None:
        aside = np.flatnonzero((aff.share == 0) | (degrees[aff.index] == 0))
        new = label_rows(fitted, unpack(aff.aside))
        labels[aside] = np.where(labels[aside] < 0, new, labels[aside])
    labels = np.maximum(labels, 0)
    return labels, fitted.replace(labels=labels.copy())
