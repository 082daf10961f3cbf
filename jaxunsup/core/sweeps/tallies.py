"""What a sweep keeps on the host as its chunks come in."""

from typing import Any

import jax
import numpy as np

from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import Status
from jaxunsup.core.sweeps.chunks import losses


class Tally(Pytree):
    """The runs at one value of each looped axis. Every array has a row for each other point.

    `outputs`, `scores` and `status` have a column for each restart if all are kept. Otherwise
    `outputs` is that of the best run, or None. `squares` sums the squared deviations from `mean`.
    """

    outputs: Any
    scores: Any
    status: Any
    best_restart: Any
    best_loss: Any
    mean: Any
    squares: Any
    n_finished: Any
    n_diverged: Any

    @classmethod
    def empty(cls, outputs: Any, n_points: int, n_restarts: int | None) -> "Tally":
        """Given the shapes of a block's outputs, and `n_restarts` if all are to be kept."""
        lead = (n_points,) if n_restarts is None else (n_points, n_restarts)
        return cls(
            jax.tree.map(lambda x: np.zeros(lead + x.shape[len(lead) + 1 :], x.dtype), outputs),
            n_restarts and np.full(lead, np.nan),
            n_restarts and np.full(lead, Status.INTERRUPTED, np.int8),
            np.full(n_points, -1),
            np.full(n_points, np.inf),
            *np.zeros((2, n_points)),
            *np.zeros((2, n_points), int),
        )

    def added(
        self, rows: np.ndarray, first: int, outputs: Any, scores: Any, status: Any, sign: int
    ) -> "Tally":
        """With the runs of some points, from restart `first` on.

        The large arrays are written in place, which does no harm if a chunk is repeated.
        """
        finished = status == Status.FINISHED
        loss = losses(np.nan_to_num(scores), status, sign, np)
        better = loss.min(1) < self.best_loss[rows]
        if self.status is None:
            _write(self.outputs, rows[better], jax.tree.map(lambda x: x[better], outputs))
        else:
            place = rows, slice(first, first + status.shape[1])
            _write((self.outputs, self.scores, self.status), place, (outputs, scores, status))

        # Chan's rule merges the means and squared deviations without cancellation.
        before, count = self.n_finished[rows], finished.sum(1)
        mean = np.sum(scores, 1, float, where=finished) / np.maximum(count, 1)
        gap, share = mean - self.mean[rows], count / np.maximum(before + count, 1)
        squares = np.sum((np.where(finished, scores, 0) - mean[:, None]) ** 2, 1, where=finished)
        changes = {
            "best_restart": np.where(better, first + loss.argmin(1), self.best_restart[rows]),
            "best_loss": np.minimum(loss.min(1), self.best_loss[rows]),
            "mean": self.mean[rows] + gap * share,
            "squares": self.squares[rows] + squares + gap**2 * before * share,
            "n_finished": before + count,
            "n_diverged": self.n_diverged[rows] + (~finished).sum(1),
        }
        columns = {name: getattr(self, name).copy() for name in changes}
        for name, column in columns.items():
            column[rows] = changes[name]
        return self.replace(**columns)


def _write(tree: Any, place: Any, new: Any) -> None:
    for array, values in zip(jax.tree.leaves(tree), jax.tree.leaves(new), strict=True):
        array[place] = values
