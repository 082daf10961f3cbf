"""The axes of a sweep: which are vmapped and which are looped over, and who takes each."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxunsup.core.checks import as_array

Grid = dict[str, Any]
"""The values of each axis: a NumPy array if it is vmapped, and a tuple if it is looped over."""


def as_grid(grid: Any) -> Grid:
    """Arrays and lists with floats are vmapped. Integers, strings and objects may change shapes."""
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must be a dictionary such as {{'sigma': [0.1, 1.0]}}, got {grid!r}.")
    return {name: _as_axis(f"grid[{name!r}]", values) for name, values in (grid or {}).items()}


def _as_axis(name: str, values: Any) -> Any:
    if hasattr(values, "__array__") and np.ndim(values):
        values = np.asarray(values)
        if values.dtype.kind in "biuf":
            return as_array(name, values, values.ndim).copy()
        values = values.tolist()
    if not isinstance(values, list | tuple | range) or not len(values):
        raise ValueError(f"{name} must be a list or an array of values, got {values!r}.")
    values = [np.asarray(x).item() if getattr(x, "shape", None) == () else x for x in values]
    if {float} <= {*map(type, values)} <= {float, int}:
        return as_array(name, values, 1)
    return tuple(values)


def taken_by(function: Callable[..., Any] | None, grid: Grid) -> tuple[str, ...]:
    """The axes that a function has parameters for."""
    if function is None:
        return ()
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return tuple(name for name in grid if takes_all or name in parameters)


def looped(grid: Grid) -> list[str]:
    return [name for name, values in grid.items() if isinstance(values, tuple)]


def combinations(grid: Grid, names: Sequence[str]) -> Iterator[dict[str, int]]:
    """Each choice of a position along the named axes, the last of them running fastest."""
    for positions in itertools.product(*(range(len(grid[name])) for name in names)):
        yield dict(zip(names, positions, strict=True))


def looped_values(grid: Grid) -> Iterator[dict[str, Any]]:
    """Each choice of values on the axes that are looped over."""
    for at in combinations(grid, looped(grid)):
        yield {name: grid[name][position] for name, position in at.items()}


def positions(grid: Grid, names: Sequence[str], numbers: np.ndarray) -> dict[str, np.ndarray]:
    """The positions along the named axes of the combinations with these numbers."""
    shape = [len(grid[name]) for name in names]
    return dict(zip(names, np.unravel_index(numbers, shape) if names else (), strict=True))


def count(grid: Grid, names: Sequence[str]) -> int:
    return math.prod(len(grid[name]) for name in names)


def locate(grid: Grid, name: str, value: Any) -> int:
    """The position of a value on its axis. A float may have been rounded to single precision."""
    if name not in grid:
        raise ValueError(f"The grid has no axis {name!r}; its axes are {', '.join(grid)}.")
    values = grid[name]
    if isinstance(values, tuple):
        matches = np.array([value is each or np.array_equal(value, each) for each in values])
    else:
        gaps = abs(values - np.asarray(value, float)).reshape(len(values), -1).max(1)
        matches = gaps <= min(gaps.min(), 1e-6 * np.abs(value).max())
    if not matches.any():
        raise ValueError(f"{name} has no value {value!r} in this sweep, only {values}.")
    return int(matches.argmax())
