"""The runs that share one compiled program, cut into chunks and driven from the host."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxunsup.core import devices, loop
from jaxunsup.core.checkpoints import Journal
from jaxunsup.core.sweeps import chunks, grids, sizing
from jaxunsup.core.sweeps.chunks import Program
from jaxunsup.core.sweeps.sizing import Shape
from jaxunsup.core.sweeps.tallies import Tally


@dataclasses.dataclass(frozen=True)
class Layout:
    """The runs as a table of set-ups by points by restarts, and a mesh with those three axes.

    `grid` has the vmapped axes. `names` lists those that the set-up takes, and then the others.
    """

    grid: grids.Grid
    names: tuple[list[str], list[str]]
    counts: Shape
    mesh: Mesh

    @classmethod
    def of(
        cls, grid: grids.Grid, setup_axes: tuple[str, ...], n_restarts: int, pool: np.ndarray
    ) -> "Layout":
        grid = {name: values for name, values in grid.items() if name not in grids.looped(grid)}
        names = [n for n in grid if n in setup_axes], [n for n in grid if n not in setup_axes]
        counts = (*(grids.count(grid, own) for own in names), n_restarts)
        mesh = Mesh(pool.reshape(sizing.device_grid(counts, pool.size)), chunks.AXES)
        return cls(grid, names, counts, mesh)

    def put(self, tree: Any) -> Any:
        """A copy on each device."""
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec()))

    def inputs(self, corner: Shape, block: Shape) -> list[Any]:
        """The set-ups, points and restarts of a block. Past the end, the last one is repeated."""
        *levels, restarts = (
            np.minimum(np.arange(first, first + size, dtype=np.int32), count - 1)
            for first, size, count in zip(corner, block, self.counts, strict=True)
        )
        values = (
            {name: self.grid[name][at] for name, at in grids.positions(self.grid, *pair).items()}
            for pair in zip(self.names, levels, strict=True)
        )
        return [*zip(levels, values, strict=True), restarts]

    def rows(self, setups: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The rows of a tally for each of these set-ups at each of these points."""
        at = grids.positions(self.grid, self.names[0], setups[:, None])
        at |= grids.positions(self.grid, self.names[1], points[None])
        rows = np.zeros((len(setups), len(points)), int)
        for name, values in self.grid.items():
            rows = rows * len(values) + at[name]
        return rows.ravel()


@dataclasses.dataclass
class Group:
    """The runs at one value of each looped axis. `block` is the shape of a chunk.

    `latest` holds the last block of set-ups, which the next group may be able to use too.
    """

    program: Program
    layout: Layout
    key_data: jax.Array
    data: tuple[Any, ...]
    latest: dict[Any, Any]
    block: Shape = ()
    _traces: dict[Shape, Any] = dataclasses.field(default_factory=dict)

    def sized(self, memory: float, most_runs: int) -> "Group":
        """With its `block` chosen, of at most `most_runs` on each device."""
        counts, grid = self.layout.counts, self.layout.mesh.devices.shape
        try:
            block = sizing.fitting_block(
                counts, grid, most_runs, memory, lambda b: self._trace(b)[1]
            )
        except (TypeError, ValueError) as error:
            if names := ", ".join(self.layout.grid):
                error.add_note(
                    f"These axes are vmapped, so their values are traced: {names}. Give one that "
                    "sets a shape as a list of integers, which is looped over."
                )
            raise
        return dataclasses.replace(self, block=block)

    @cached_property
    def shapes(self) -> Any:
        """Of what `chunks.run` returns."""
        return self._trace(self.block)[0].out_info

    @property
    def n_kept_bytes(self) -> int:
        n_axes = 3 if self.program.keep == "all" else 2
        each = sizing.n_bytes(self.shapes[0]) // math.prod(self.block[:n_axes])
        return (each + 9) * math.prod(self.layout.counts[:n_axes])

    def empty_tally(self) -> Tally:
        n_setups, n_points, n_restarts = self.layout.counts
        columns = n_restarts if self.program.keep == "all" else None
        return Tally.empty(self.shapes[0], n_setups * n_points, columns)

    def drive(self, tally: Tally, journal: Journal, progress: bool, label: str) -> Tally:
        """The tally of all runs. Chunks may run side by side, but are always counted in order."""
        n_blocks = [-(-n // size) for n, size in zip(self.layout.counts, self.block, strict=True)]
        total, (traced, need) = math.prod(n_blocks), self._trace(self.block)
        n_workers = sizing.n_workers(self.layout.mesh, need)
        pool = ThreadPoolExecutor(n_workers)
        running: dict[int, tuple[Shape, Any]] = {}
        # JAX's settings belong to a thread, so compiling stays in this one.
        compiled = cache(lambda: traced.lower().compile())
        x64 = jax.dtypes.canonicalize_dtype(float) == np.float64

        def work(run: Any, *arguments: Any) -> Any:
            with jax.enable_x64(x64):
                return jax.device_get(run(self.key_data, *arguments))

        def launch(number: int) -> tuple[Shape, Any]:
            corner = tuple(np.multiply(np.unravel_index(number, n_blocks), self.block).tolist())
            return corner, pool.submit(work, compiled(), *self._arguments(corner))

        def advance(tally: Tally, start: int, stop: int) -> Tally:
            for number in range(start, stop):
                ahead = range(number, min(number + n_workers, total))
                running.update({each: launch(each) for each in ahead if each not in running})
                corner, future = running.pop(number)
                tally = self._added(tally, corner, *future.result())
            return tally

        options: Any = {"journal": journal, "progress": progress, "label": label}
        try:
            return loop.follow(advance, tally, [total], shared=devices.is_shared(), **options).state
        finally:
            pool.shutdown(wait=False)

    def _trace(self, block: Shape) -> tuple[Any, int]:
        """The traced program of a block, and the bytes that it needs on each device."""
        if block not in self._traces:
            setups, *others = self.layout.inputs((0, 0, 0), block)
            prepared, extra = self.data, 0
            if self.program.setup is not None:
                traced = chunks.prepare.trace(self.program.setup, self.data, setups)
                extra = sizing.peak_bytes(traced.jaxpr.jaxpr)
                # With the sharding that the real set-up will have, this trace serves the run too.
                spread = NamedSharding(self.layout.mesh, PartitionSpec(chunks.AXES[0]))
                prepared = jax.tree.map(lambda x: x.update(sharding=spread), traced.out_info)
            traced = chunks.run.trace(self.program, self.key_data, prepared, setups, *others)
            self._traces[block] = traced, extra + sizing.peak_bytes(traced.jaxpr.jaxpr)
        return self._traces[block]

    def _arguments(self, corner: Shape) -> tuple[Any, ...]:
        setups, points, restarts = self.layout.inputs(corner, self.block)
        prepared, setup = self.data, self.program.setup
        if setup is not None:
            if (name := (setup, corner[0], self.block[0])) not in self.latest:
                self.latest.clear()  # The old set-ups must not share the memory with the new.
                self.latest[name] = chunks.prepare(setup, self.data, setups)
            prepared = self.latest[name]
        return prepared, setups, points, restarts

    def _added(self, tally: Tally, corner: Shape, outputs: Any, scores: Any, status: Any) -> Tally:
        scores = np.full(status.shape, np.nan) if scores is None else scores
        a, b, r = np.minimum(self.block, np.subtract(self.layout.counts, corner))

        def trim(x: np.ndarray, by_restart: bool = True) -> np.ndarray:
            x = x[:a, :b, :r] if by_restart else x[:a, :b]
            return x.reshape(a * b, *x.shape[2:])

        outputs = jax.tree.map(lambda x: trim(x, self.program.keep == "all"), outputs)
        rows = self.layout.rows(corner[0] + np.arange(a), corner[1] + np.arange(b))
        return tally.added(rows, corner[2], outputs, trim(scores), trim(status), self.program.sign)
