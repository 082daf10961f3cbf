"""The result of `fit`: a partition of the core, carried back to the user's rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxunsup.affinity import Prepared
from jaxunsup.affinity.distinct import first_seen
from jaxunsup.affinity.tables import unpack
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.moves import Partition
from jaxunsup.ncut.objective import sizes
from jaxunsup.ncut.prediction import Predictor, label_rows


class Cut(Pytree):
    """What `fit` found.

    Attributes:
        labels: the cluster of each row.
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

    def _summary(self) -> list[str]:
        error = f" +- {self.error:.2g}" if self.error else ""
        return [f"ncut={self.ncut:.6g}{error}", sizes(self.labels), *self._named("converged")]


def label_all(aff: Prepared, best: Partition) -> tuple[np.ndarray, Predictor | None]:
    """Labels for the user's rows. Core rows labelled -1 and rows of no weight count as new."""
    degrees, n_clusters = np.asarray(aff.core.degrees), len(best.ratios)
    labels, order = renumber(aff, best.labels)
    if aff.source is None:
        return np.maximum(labels, 0), None
    weights = np.asarray(aff.source.weights)
    fitted = Predictor(
        source=aff.source.replace(weights=weights * (best.labels[: len(weights)] >= 0)),
        members=best.labels[:, None] == order[None],
        volumes=np.bincount(best.labels + 1, degrees, n_clusters + 1)[1 + order],
        ratios=best.ratios[order],
        definite=np.asarray(aff.floor) == 0,
        fingerprints=aff.fingerprints,
        labels=None,
    )
    labels = label_rest(aff, labels, partial(label_rows, fitted))
    return labels, fitted.replace(labels=labels.copy())


def renumber(aff: Prepared, core_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The user's rows' labels, in order of appearance or -1, and each one's label in the core."""
    labels = np.where(aff.share > 0, core_labels[aff.index], -1)
    found = labels[labels >= 0]
    starts, labels[labels >= 0] = first_seen(found)
    return labels, found[starts]


def label_rest(aff: Prepared, labels: np.ndarray, rule: Callable[[Any], Any]) -> np.ndarray:
    """Replace each -1 by the `rule` for new rows, or by 0 if the affinity did not keep the row."""
    labels = labels.copy()
    if (labels < 0).any() and aff.aside is not None:
        aside = np.flatnonzero((aff.share == 0) | (np.asarray(aff.core.degrees)[aff.index] == 0))
        labels[aside] = np.where(labels[aside] < 0, rule(unpack(aff.aside)), labels[aside])
    return np.maximum(labels, 0)
