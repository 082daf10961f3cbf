"""The front door to sweeps."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxunsup.core import devices, loop
from jaxunsup.core.checkpoints import journal_for
from jaxunsup.core.checks import as_array, as_count, as_key, as_number, check_option
from jaxunsup.core.failures import salvage
from jaxunsup.core.memory import check_host_memory
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.sweeps import grids, sizing
from jaxunsup.core.sweeps.chunks import Call, Program
from jaxunsup.core.sweeps.groups import Group, Layout
from jaxunsup.core.sweeps.results import Sweep


def sweep(
    key: Any,
    function: Callable[..., Any],
    grid: Any = None,
    n_restarts: Any = 1,
    *,
    data: Any = None,
    setup: Callable[..., Any] | None = None,
    minimize: Any = None,
    maximize: Any = None,
    keep: str = "all",
    mesh: Any = None,
    memory: Any = None,
    chunk_size: Any = None,
    checkpoint: Any = None,
    progress: bool = True,
) -> Sweep:
    """Run a pure `function(key, data, **point)` at each point of a grid, `n_restarts` times.

    Args:
        key: an integer seed or a JAX key. Restart r gets `fold_in(key, r)` at every point.
        function: it is given `data` only if there is some, and the axes that it has parameters for.
        grid: the values of each axis. Arrays and lists of floats are vmapped, and compile once.
            Lists of integers, strings or other objects are looped over, so they may change shapes.
        n_restarts: the runs at each point.
        data: arrays, or any pytree of them, that all runs share.
        setup: a pure `setup(data, **point)`, whose result the function gets in place of `data`.
            All restarts and vmapped axes that it has no parameter for share its result.
        minimize, maximize: the score that ranks restarts: a function of the output, or the name
            of a part of it. By default a cut's Ncut, an output of one number, or its "loss" is
            minimized. A run has diverged if its score is not finite, or its `status` says so.
        keep: "all" outputs, the "best" at each point, or only a "summary" of the scores.
        mesh: the devices, as a `Mesh` that may span hosts, or a list. By default, the local ones.
        memory: bytes on each device for the runs of a chunk, beyond what one run needs.
        chunk_size: the runs on each device at once, in place of a choice by memory.
        checkpoint: a file from which the same call resumes.
        progress: whether a long sweep shows a bar.

    Ctrl-C carries the runs so far as the exception's `result`.

    >>> def run(key, centre):
    ...     return (jax.random.uniform(key) - centre) ** 2
    >>> sweep(0, run, {"centre": [0.5, 3.0]}, 1000).best_score.round(1).tolist()
    [0.0, 4.0]
    """
    key, grid = _threefry(as_key(key)), grids.as_grid(grid)
    n_restarts = int(as_number("n_restarts", as_count("n_restarts", n_restarts), 1.0, 1e9))
    program = _program(function, setup, grid, minimize, maximize, keep)
    setup_axes = program.setup.axes if program.setup else ()
    layout = Layout.of(grid, setup_axes, n_restarts, devices.as_devices(mesh))
    limits = _limits(layout, memory, chunk_size, checkpoint is not None)
    data = () if data is None else (_as_arrays(data),)
    with jax.set_mesh(layout.mesh):
        shared: Any = (*layout.put((jax.random.key_data(key), data)), {})
        programs = map(program.at, grids.looped_values(grid))
        groups = [Group(each, layout, *shared).sized(*limits) for each in programs]
        sign = program.sign * all(group.shapes[1] is not None for group in groups)
        if not sign and keep != "all":
            raise ValueError(f"keep={keep!r} needs a score; pass minimize= or maximize=.")
        needed = sum(group.n_kept_bytes for group in groups)
        check_host_memory("Keeping these outputs", needed, "return less, or use keep='best'")
        tallies = [group.empty_tally() for group in groups]

        def result(last: loop.Outcome | None = None) -> Sweep:
            if last is not None:
                tallies[number] = last.state
            return Sweep(key, tuple(tallies), tuple(grid.items()), n_restarts, keep, sign)

        code = [call and call.digest for call in (program.function, program.setup, program.rule)]
        job = "sweep", key, code, program.sign, keep, grid, n_restarts, data
        blocks = [group.block for group in groups]
        with journal_for(checkpoint, *job, chunks=blocks) as journal, salvage(result):
            for number, group in enumerate(groups):
                label = f"Sweep {number + 1} of {len(groups)}" if len(groups) > 1 else "Sweep"
                tallies[number] = group.drive(tallies[number], journal, progress, label)
    return result()


def _program(
    function: Any, setup: Any, grid: grids.Grid, minimize: Any, maximize: Any, keep: str
) -> Program:
    check_option("keep", keep, ("all", "best", "summary"))
    if minimize is not None and maximize is not None:
        raise ValueError("minimize and maximize were both given; pass one.")
    own, shared = grids.taken_by(function, grid), grids.taken_by(setup, grid)
    if unused := [name for name in grid if name not in own + shared]:
        raise ValueError(
            f"grid has the axis {unused[0]!r}, but neither function nor setup has that parameter."
        )
    rule, sign = (minimize, 1) if maximize is None else (maximize, -1)
    return Program(
        Call.of(function, own), setup and Call.of(setup, shared), Call.of(rule), sign, keep
    )


def _limits(layout: Layout, memory: Any, chunk_size: Any, checkpointed: bool) -> tuple[float, int]:
    """The most bytes and runs of a chunk on each device."""
    if chunk_size is not None:
        return math.inf, as_count("chunk_size", chunk_size)
    memory = sizing.default_memory(jax.local_devices()[0]) if memory is None else memory
    n_runs = sizing.default_runs(math.prod(layout.counts), layout.mesh, checkpointed)
    return as_number("memory", memory), n_runs


def _threefry(key: jax.Array) -> jax.Array:
    """Under `vmap`, some generators read only the first key, which would tie a run to its chunk."""
    if jax.random.key_impl(key) == "threefry2x32":
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), np.uint32), impl="threefry2x32")


def _as_arrays(data: Any) -> Any:
    """Check the tables among the data. JAX arrays and the library's objects go in as they are."""

    def is_whole(value: Any) -> bool:
        is_table = isinstance(value, list) and all(map(np.isscalar, jax.tree.leaves(value)))
        return is_table or isinstance(value, Pytree)

    def checked(value: Any) -> Any:
        if isinstance(value, Pytree | jax.Array | int | float):
            return value
        if sparse.issparse(value):
            raise TypeError(
                "data holds a SciPy sparse matrix; pass rbm.SparseRows.from_scipy(x) or "
                "affinity.from_matrix(x)."
            )
        array = as_array("data", value, np.ndim(value))
        narrow = jax.dtypes.canonicalize_dtype(array.dtype)
        if array.dtype.kind in "iu" and (array.astype(narrow) != array).any():
            raise ValueError(f"data has integers too large for {narrow}; convert them to floats.")
        return array

    return jax.tree.map(checked, data, is_leaf=is_whole)
