"""The result of a sweep."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import struct

from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import Status
from jaxunsup.core.sweeps import grids
from jaxunsup.core.sweeps.chunks import restart_key
from jaxunsup.core.sweeps.judging import parts_of
from jaxunsup.core.sweeps.tallies import Tally


class Sweep(Pytree):
    """The runs of `sweep`. Its arrays have an axis for each of `grid`, in that order.

    The statistics of a grid point leave out runs that diverged. Where none is left, they are NaN
    and `best_restart` is -1.
    """

    key: Any
    tallies: tuple[Tally, ...]
    axes: tuple[tuple[str, Any], ...] = struct.field(pytree_node=False)
    n_restarts: int = struct.field(pytree_node=False)
    keep: str = struct.field(pytree_node=False)
    sign: int = struct.field(pytree_node=False)
    """1 if the lowest score is best, -1 if the highest is, and 0 if runs have no score."""

    def _summary(self) -> list[str]:
        sizes = "".join(f"{len(values)} {name} x " for name, values in self.axes)
        ends = f"{self.n_finished.sum()} finished, {self.n_diverged.sum()} diverged"
        return [f"{sizes}{self.n_restarts} restarts", ends, *self._named("keep")]

    @property
    def grid(self) -> grids.Grid:
        """The values of each axis."""
        return dict(self.axes)

    @property
    def scores(self) -> np.ndarray:
        """The score of each run, with a last axis for the restarts."""
        self._require("scores", "all")
        return self._column("scores")

    @property
    def status(self) -> np.ndarray:
        """The `Status` of each run, with a last axis for the restarts."""
        self._require("status", "all")
        return self._column("status")

    @property
    def n_finished(self) -> np.ndarray:
        return self._column("n_finished")

    @property
    def n_diverged(self) -> np.ndarray:
        return self._column("n_diverged")

    @property
    def best_restart(self) -> np.ndarray:
        return self._column("best_restart") if self.sign else np.full_like(self.n_finished, -1)

    @property
    def best_score(self) -> np.ndarray:
        return np.where(
            self.best_restart >= 0, (self.sign or 1) * self._column("best_loss"), np.nan
        )

    @property
    def mean_score(self) -> np.ndarray:
        return np.where(self.n_finished > 0, self._column("mean"), np.nan)

    @property
    def std_score(self) -> np.ndarray:
        """The sample standard deviation."""
        count = self.n_finished
        return np.sqrt(self._column("squares") / np.where(count > 1, count - 1, np.nan))

    def key_of(self, restart: Any) -> jax.Array:
        """The key that a restart had at every grid point, to run it again alone."""
        return restart_key(self.key, restart)

    def runs(self, **point: Any) -> Any:
        """The function's outputs at a grid point, such as `runs(sigma=0.1)`, stacked by restart.

        Axes that are not named come first, if the outputs have one shape along them.
        """
        self._require("runs", "all")
        return self._stacked(point, lambda tally, row, _: _at(tally.outputs, row))

    def best(self, **point: Any) -> Any:
        """The output of the best restart at a grid point, or stacked over the axes not named."""
        self._require("best", "all", "best")
        self.require_score()

        def best(tally: Tally, row: int, where: dict[str, Any]) -> Any:
            if (restart := tally.best_restart[row]) < 0:
                raise ValueError(f"No run finished at {where}; see n_diverged, and name a point.")
            return _at(tally.outputs, (row, restart) if self.keep == "all" else row)

        return self._stacked(point, best)

    def table(self) -> dict[str, Any]:
        """Columns for `pandas.DataFrame`, with a row for each run and each number in its output."""
        self._require("table", "all")
        columns = self._coordinates(self.n_restarts)
        columns["restart"] = np.tile(np.arange(self.n_restarts), self.n_finished.size)
        columns["status"] = np.array([status.name.lower() for status in Status])[
            self.status.ravel()
        ]
        if self.sign:
            columns["score"] = self.scores.ravel()
        numbers = [dict(_numbers(tally.outputs)) for tally in self.tallies]
        ran = self.status.ravel() != Status.INTERRUPTED
        for name in numbers[0] if numbers else ():
            if all(name in own for own in numbers):
                column = self._gathered([own[name] for own in numbers]).ravel()
                label = f"output.{name}" if name in columns else name
                columns[label] = column if ran.all() else np.where(ran, column, np.nan)
        return columns

    def summary(self) -> dict[str, Any]:
        """Columns for `pandas.DataFrame`, with a row of statistics for each grid point."""
        scored = ("best_score", "best_restart", "mean_score", "std_score") if self.sign else ()
        names = (*scored, "n_finished", "n_diverged")
        return self._coordinates(1) | {name: getattr(self, name).ravel() for name in names}

    def require_score(self) -> None:
        """Refuse a sweep whose runs cannot be ranked."""
        if not self.sign:
            raise ValueError("These runs have no score; give sweep minimize= or maximize=.")

    def _require(self, name: str, *allowed: str) -> None:
        if self.keep not in allowed:
            raise ValueError(
                f"{name} needs keep={allowed[-1]!r}, but this sweep had keep={self.keep!r}; "
                "see summary(), or repeat a run with key_of(restart)."
            )

    def _coordinates(self, n_repeats: int) -> dict[str, Any]:
        numbers = np.repeat(np.arange(self.n_finished.size), n_repeats)
        at = grids.positions(self.grid, [*self.grid], numbers)
        return {
            name: values[at[name]]
            if getattr(values, "ndim", 0) == 1
            else [values[i] for i in at[name]]
            for name, values in self.axes
        }

    def _column(self, name: str) -> np.ndarray:
        return self._gathered([getattr(tally, name) for tally in self.tallies])

    def _gathered(self, parts: list[Any]) -> np.ndarray:
        """An array for each tally, as one array over the grid."""
        outer = grids.looped(self.grid)
        names = [*outer, *(name for name in self.grid if name not in outer)]
        table = np.stack(parts)
        table = table.reshape((*(len(self.grid[name]) for name in names), *table.shape[2:]))
        return np.moveaxis(table, [names.index(name) for name in self.grid], range(len(names)))

    def _stacked(self, point: dict[str, Any], read: Any) -> Any:
        at = {name: grids.locate(self.grid, name, value) for name, value in point.items()}
        free = [name for name in self.grid if name not in at]
        n_rows = len(self.tallies[0].mean)
        numbers = self._gathered([*np.arange(len(self.tallies) * n_rows).reshape(-1, n_rows)])
        outputs = []
        for rest in grids.combinations(self.grid, free):
            index = {name: (at | rest)[name] for name in self.grid}
            tally, row = divmod(int(numbers[tuple(index.values())]), n_rows)
            where = {name: self.grid[name][position] for name, position in index.items()}
            outputs.append(read(self.tallies[tally], row, where))
        shape = tuple(len(self.grid[name]) for name in free)
        try:
            return jax.tree.map(lambda *xs: np.stack(xs).reshape(shape + xs[0].shape)[()], *outputs)
        except ValueError:
            names = " and ".join(name for name in grids.looped(self.grid) if name in free)
            raise ValueError(f"The outputs differ in shape along {names}; name a value.") from None


def _at(outputs: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], outputs)


def _numbers(outputs: Any, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The parts of the outputs that are one number a run, by dotted name."""
    for name, part in parts_of(outputs).items():
        if isinstance(part, np.ndarray) and part.ndim == 2:
            yield f"{prefix}{name}", part
        else:
            yield from _numbers(part, f"{prefix}{name}.")
