"""Carry a partition to new points."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxunsup.affinity import Affinity, Prepared, empirical_degree
from jaxunsup.affinity.distinct import fingerprints
from jaxunsup.affinity.sources import Source, extend, required
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.tracing import has_tracers
from jaxunsup.ncut.objective import check_labels, cut_ratios, cuts_and_volumes


class Predictor(Pytree):
    """The training points and the statistics of their clusters, without K.

    Attributes:
        source: the training points.
        members: each one's share in each cluster, of shape (points, clusters).
        volumes: each cluster's volume v, in the units of `source`.
        ratios: each cluster's cut over volume.
        definite: whether the affinity is a positive semi-definite kernel.
        fingerprints: hashes of the user's training rows, if a front door saw them.
        labels: the labels of those rows.
    """

    source: Source
    members: Any
    volumes: Any
    ratios: Any
    definite: Any
    fingerprints: Any
    labels: Any

    def _summary(self) -> list[str]:
        return [f"{self.volumes.shape[-1]} clusters", f"source={type(self.source).__name__}"]

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        """The fingerprints as whole words, and the order that sorts them."""
        known = np.ascontiguousarray(self.fingerprints).view(np.uint64)[:, 0]
        return known, np.argsort(known, kind="stable")

    def scores(self, shares: Any) -> Any:
        """a / v^2 - 2 S / (d v) for each point and cluster, from its S / d. The lowest wins."""
        volumes = self.volumes + (self.volumes == 0)
        return ((1 - self.ratios)[None] - 2 * shares) / volumes[None]


def predictor(aff: Affinity, labels: Any, n_clusters: int, degrees: Any = None) -> Predictor:
    """What `predict` needs, for any affinity and any labels. Pure.

    `degrees` gives d at each row, such as the true one, for the centres to use in place of the
    empirical degree. That is the codebook whose `risk` Theorem 6 bounds.

    >>> from jaxunsup import affinity
    >>> aff = affinity.dense(jnp.array([[0.0], [1], [8], [9]]), affinity.Gaussian(1.0))
    >>> print(predict(predictor(aff, [0, 0, 1, 1], 2), [[2.0], [1e6]]))
    [0 1]
    """
    labels = check_labels("labels", labels, aff)
    source, prints = required(aff.source), None
    members = jax.nn.one_hot(labels, n_clusters, dtype=aff.degrees.dtype)
    weighed = None if degrees is None else members * _over_empirical(aff, degrees)[:, None]
    if isinstance(aff, Prepared):
        members, weighed = jax.tree.map(aff.pool, (members, weighed))
        prints, aff = aff.fingerprints, aff.core
    cuts, volumes = cuts_and_volumes(aff, members)
    ratios = cut_ratios(cuts, volumes)
    if weighed is not None:  # The associations stay as they are.
        associations, volumes = volumes - cuts, (weighed * aff.degrees[:, None]).sum(0)
        ratios = 1 - associations / (volumes + (volumes == 0))
    return Predictor(source, members, volumes, ratios, aff.floor == 0, prints, labels)


def _over_empirical(aff: Affinity, degrees: Any) -> Array:
    empirical = empirical_degree(aff)
    if np.shape(degrees) != empirical.shape:
        raise ValueError(f"degrees has shape {np.shape(degrees)}; give one a row ({aff.size}).")
    return jnp.asarray(degrees, empirical.dtype) / (empirical + (empirical == 0))


def predict(result: Any, x: Any) -> Int[Array | np.ndarray, " n"]:
    """The cluster of each new point, from the result of `fit` or from a `Predictor`.

    It is the nearest centre of weighted kernel k-means, and on a graph the nearest of those that
    the point links to. A training point keeps its label. For `from_matrix`, x holds each new
    point's affinities to the training points. With a pure builder, this works under `jit`.
    """
    fitted = as_predictor(result)
    if has_tracers(fitted, x):
        return _nearest_center(fitted, extend(fitted.source, x, fitted.members)[1], jnp)
    rows = fitted.source.check(x)
    labels = _recall(fitted, rows)
    if (new := np.flatnonzero(labels < 0)).size:
        labels[new] = label_rows(fitted, rows[new])
    return labels


def label_rows(fitted: Predictor, rows: Any) -> np.ndarray:
    """The rule of `predict`, for checked rows."""
    members = np.asarray(fitted.members)[: len(fitted.source.weights)]
    _, shares = fitted.source.extend(rows, members)
    return _nearest_center(jax.device_get(fitted.replace(source=None)), shares, np)


def as_predictor(result: Any) -> Predictor:
    fitted = getattr(result, "predictor", result)
    if not isinstance(fitted, Predictor):
        raise TypeError(
            f"result is a {type(result).__name__}, which holds no points; pass the result of fit, "
            "or ncut.predictor(aff, labels, n_clusters)."
        )
    return fitted


def _nearest_center(fitted: Predictor, shares: Float[Array | np.ndarray, "n m"], xp: Any) -> Any:
    # A graph has no feature space, and there a large cluster could win with no link at all.
    linked = (shares > 0) | fitted.definite | (shares.sum(1, keepdims=True) == 0)
    allowed = linked & (fitted.volumes > 0)[None]
    return xp.where(allowed, fitted.scores(shares), xp.inf).argmin(1).astype(np.int32)


def _recall(fitted: Predictor, rows: Any) -> np.ndarray:
    """The label of each row that was trained on, and -1 for the others."""
    if fitted.fingerprints is None:
        return np.full(rows.shape[0], -1, np.int32)
    (known, order), labels = fitted._lookup, np.asarray(fitted.labels)
    prints = fingerprints(rows)
    if np.array_equal(prints, known):  # Twin nodes of a graph may have different labels.
        return labels.copy()
    places = order.take(np.searchsorted(known, prints, sorter=order), mode="clip")
    return np.where(known[places] == prints, labels[places], -1)
