"""How many runs go into a chunk, and how the devices share them."""

import itertools
import math
import os
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal, jaxprs_in_params

from jaxunsup.core.memory import available_memory, check_memory

Shape = tuple[int, ...]

MOST_RUNS = 1024
"""On each device at once. More would gain little, and memory would grow with the restarts."""
CPU_RUNS = 128
CPU_MEMORY = 2**30


def default_memory(device: Any) -> int:
    """Half of an accelerator. It ignores what is free, so that a resumed sweep has equal chunks."""
    stats = device.memory_stats()
    return stats["bytes_limit"] // 2 if stats else CPU_MEMORY


def default_runs(n_runs: int, mesh: Any, checkpointed: bool) -> int:
    """The most runs on a device at once.

    A CPU loses nothing by small chunks, and runs them side by side. An accelerator gets small ones
    only for a checkpoint, which saves between them.
    """
    several = checkpointed or _is_cpu(mesh)
    n_chunks = max(8, n_workers(mesh)) * mesh.size if several else 1
    return min(CPU_RUNS if _is_cpu(mesh) else MOST_RUNS, -(-n_runs // n_chunks))


def n_workers(mesh: Any, n_bytes: int = 0) -> int:
    """How many chunks, of `n_bytes` each, to run at once. One alone would leave CPU cores idle."""
    if mesh.size > 1 or not _is_cpu(mesh):
        return 1
    return max(1, min(os.cpu_count() or 1, available_memory() // (2 * n_bytes + 1)))


def _is_cpu(mesh: Any) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def device_grid(counts: Shape, n_devices: int) -> Shape:
    """The devices along each axis, so that the busiest has the fewest runs.

    On a tie it splits the set-ups first, which then need no copies.

    >>> device_grid((1, 3, 2), 8)
    (1, 4, 2)
    """
    divisors = [n for n in range(n_devices, 0, -1) if n_devices % n == 0]
    grids = (g for g in itertools.product(divisors, repeat=3) if math.prod(g) == n_devices)
    return min(grids, key=lambda grid: math.prod(_shares(counts, grid)))


def block_shape(counts: Shape, grid: Shape, n_runs: int) -> Shape:
    """A block of at most `n_runs` for each device. Restarts come first, as they share the most.

    >>> block_shape((5, 4, 100), (1, 1, 1), 300)
    (1, 2, 100)
    """
    shape: list[int] = []
    for share in reversed(_shares(counts, grid)):
        n_blocks = -(-share // max(n_runs // math.prod(shape), 1))
        shape.insert(0, -(-share // n_blocks))
    return tuple(size * n for size, n in zip(shape, grid, strict=True))


def fitting_block(
    counts: Shape, grid: Shape, most_runs: int, memory: float, need: Callable[[Shape], int]
) -> Shape:
    """The largest block whose `need` on a device is at most `memory` more than that of one run."""
    block = block_shape(counts, grid, most_runs)
    if need(block) <= memory:
        return block
    least = need(grid)
    check_memory("One run of this sweep", least / 2, "make the run smaller")
    while (extra := need(block) - least) > memory:
        n_runs = math.prod(_shares(block, grid))
        block = block_shape(counts, grid, int(n_runs * min(memory / extra, 0.8)))
    return block


def peak_bytes(jaxpr: Any) -> int:
    """The most that a program holds at once besides its inputs, if the compiler fuses nothing."""
    last_use: dict[Any, int] = {}
    for number, variables in enumerate([*(step.invars for step in jaxpr.eqns), jaxpr.outvars]):
        last_use |= {var: number for var in variables if not isinstance(var, Literal)}
    live: dict[Any, int] = {}
    peak = 0
    for number, step in enumerate(jaxpr.eqns):
        made = {var: n_bytes(var.aval) for var in step.outvars}
        inner = max(map(peak_bytes, jaxprs_in_params(step.params)), default=0)
        # A loop holds its state beside what its body makes. Any other step makes its own outputs.
        own = sum(made.values()) * (not inner or step.primitive.name in ("scan", "while"))
        peak = max(peak, sum(live.values()) + inner + own)
        live = {var: size for var, size in (live | made).items() if last_use.get(var, 0) > number}
    return peak


def n_bytes(tree: Any) -> int:
    arrays = (leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape"))
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)


def _shares(counts: Shape, grid: Shape) -> Shape:
    return tuple(-(-count // n) for count, n in zip(counts, grid, strict=True))
