"""The front door: from points or an affinity to labels, in one call."""

from typing import Any

import numpy as np

from jaxunsup.affinity import Affinity, Prepared, from_neighbors
from jaxunsup.core.checks import as_array, as_count, as_key, check_option
from jaxunsup.core.failures import salvage
from jaxunsup.ncut.budgets import EFFORTS
from jaxunsup.ncut.components import without_search
from jaxunsup.ncut.driving import Found, search
from jaxunsup.ncut.results import Cut, label_all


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

    Ctrl-C carries the best cut so far as the exception's `result`.

    >>> x = np.array([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    >>> fit(0, x, 2).labels
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    key, n_clusters = as_key(key), as_count("n_clusters", n_clusters)
    check_option("effort", effort, EFFORTS)
    aff = as_prepared(data, sample_weight, n_clusters)
    start = None if init is None else _core_labels(aff, init, n_clusters)
    if obvious := without_search(aff, n_clusters):
        return _as_cut(aff, Found(obvious))
    with salvage(lambda found: found and _as_cut(aff, found)):
        found = search(key, aff, n_clusters, effort, start, progress)
    return _as_cut(aff, found)


def _as_cut(aff: Prepared, found: Found) -> Cut:
    labels, predictor = label_all(aff, found.best)
    return Cut(
        labels=labels,
        ncut=float(found.best.ncut),
        error=found.error,
        converged=bool(found.best.converged),
        restart_ncuts=found.restart_ncuts,
        restart_converged=found.restart_converged,
        predictor=predictor,
    )


def as_prepared(data: Any, sample_weight: Any, n_clusters: int) -> Prepared:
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
