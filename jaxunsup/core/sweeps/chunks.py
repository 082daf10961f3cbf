"""One chunk of a sweep: a block of set-ups by points by restarts, vmapped and spread over devices.

The three vmaps are nested, so work that depends only on the point, or only on the key, is done
once for the whole block.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array

from jaxunsup.core.status import Status
from jaxunsup.core.sweeps.judging import score_of, status_of

AXES = "setups", "points", "restarts"
"""The axes of a block, and of the mesh that it runs on."""

_WHOLE = PartitionSpec()
_SETUPS, _POINTS, _RESTARTS = map(PartitionSpec, AXES)


@dataclasses.dataclass(frozen=True)
class Program:
    """All that a chunk is compiled for. `fixed` has the values of the axes that are looped over."""

    function: Callable[..., Any]
    function_axes: tuple[str, ...]
    setup: Callable[..., Any] | None
    setup_axes: tuple[str, ...]
    rule: Any
    sign: int
    keep: str
    fixed: tuple[tuple[str, type, Any], ...] = ()

    def arguments(self, names: tuple[str, ...], values: dict[str, Any]) -> dict[str, Any]:
        values = values | {name: value for name, _, value in self.fixed}
        return {name: values[name] for name in names}


def restart_key(key: Array, restart: Any) -> Array:
    """The key of a run. It depends on the sweep's key and the restart's number alone."""
    return jax.random.fold_in(key, restart)


@partial(jax.jit, static_argnums=0)
def prepare(program: Program, data: tuple[Any, ...], setups: tuple[Array, dict[str, Array]]) -> Any:
    """The arguments of the function after its key; with a `setup`, one for each of `setups`."""

    def one(data: tuple[Any, ...], setup: tuple[Array, dict[str, Array]]) -> tuple[Any]:
        assert program.setup is not None
        return (program.setup(*data, **program.arguments(program.setup_axes, setup[1])),)

    spread = {"in_specs": (_WHOLE, _SETUPS), "out_specs": _SETUPS, "check_vma": False}
    return jax.shard_map(jax.vmap(one, (None, 0)), **spread)(data, setups)  # type: ignore[call-overload]


@partial(jax.jit, static_argnums=0)
def run(
    program: Program,
    key_data: Array,
    prepared: tuple[Any, ...],
    setups: tuple[Array, dict[str, Array]],
    points: tuple[Array, dict[str, Array]],
    restarts: Array,
) -> tuple[Any, Array | None, Array]:
    """The outputs that are to be kept, and the scores and status of the whole block.

    `setups` and `points` each have their numbers, and their values on the vmapped axes.
    """

    def one(key: Array, prepared: Any, setup: Any, point: Any, restart: Array) -> Any:
        arguments = program.arguments(program.function_axes, setup[1] | point[1])
        output = program.function(restart_key(key, restart), *prepared, **arguments)
        score = score_of(output, program.rule)
        return None if program.keep == "summary" else output, score, status_of(output, score)

    own = None if program.setup is None else 0
    block = jax.vmap(one, (None, None, None, None, 0))
    block = jax.vmap(block, (None, None, None, 0, None))
    block = jax.vmap(block, (None, own, 0, None, None))
    in_specs = _WHOLE, _WHOLE if own is None else _SETUPS, _SETUPS, _POINTS, _RESTARTS
    outputs, scores, status = jax.shard_map(
        block, in_specs=in_specs, out_specs=PartitionSpec(*AXES), check_vma=False
    )(jax.random.wrap_key_data(key_data, impl="threefry2x32"), prepared, setups, points, restarts)
    if program.keep == "best" and scores is not None:
        best = losses(scores, status, program.sign, jnp).argmin(-1)
        outputs = jax.vmap(jax.vmap(_pick))(outputs, best)
    return jax.lax.with_sharding_constraint((outputs, scores, status), _WHOLE)


def losses(scores: Any, status: Any, sign: int, xp: Any) -> Any:
    """Scores of which the lowest is best, and infinity for runs that did not finish."""
    return xp.where(status == Status.FINISHED, sign * scores, xp.inf)


def _pick(outputs: Any, index: Array) -> Any:
    return jax.tree.map(lambda x: x[index], outputs)
