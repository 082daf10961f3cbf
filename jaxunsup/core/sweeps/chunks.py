"""One chunk of a sweep: a block of set-ups by points by restarts, vmapped and spread over devices.

The three vmaps are nested, so work that depends only on the point, or only on the key, is done
once for the whole block.
"""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array

from jaxunsup.core.checks import is_key
from jaxunsup.core.fingerprints import fingerprint
from jaxunsup.core.status import Status
from jaxunsup.core.sweeps.judging import score_of, status_of

AXES = "setups", "points", "restarts"
"""The axes of a block, and of the mesh that it runs on."""

_WHOLE = PartitionSpec()
_SETUPS, _POINTS, _RESTARTS = map(PartitionSpec, AXES)


@dataclasses.dataclass(frozen=True)
class Call:
    """A user's function with the axes that it takes, as a static argument of `jit`.

    `fixed` has its values on the axes that are looped over. Calls are equal if they are of the same
    object with the same fingerprint. So a repeated sweep compiles nothing, unless a variable that
    the function reads has changed.
    """

    function: Any = dataclasses.field(compare=False)
    axes: tuple[str, ...]
    identity: tuple[Any, ...]
    digest: str
    fixed: dict[str, Any] = dataclasses.field(compare=False, default_factory=dict)

    @classmethod
    def of(cls, function: Any, axes: tuple[str, ...] = ()) -> "Call":
        return cls(function, axes, (callable(function) and id(function),), fingerprint(function))

    def at(self, values: dict[str, Any]) -> "Call":
        """With values for the looped axes."""
        fixed = {name: value for name, value in values.items() if name in self.axes}
        others = (callable(value) and id(value) for value in fixed.values())
        identity = (*self.identity, *others, fingerprint(fixed))
        return dataclasses.replace(self, identity=identity, fixed=fixed)

    def __call__(self, arguments: tuple[Any, ...], values: dict[str, Any]) -> Any:
        return self.function(
            *arguments, **{name: (values | self.fixed)[name] for name in self.axes}
        )


@dataclasses.dataclass(frozen=True)
class Program:
    """All that a chunk is compiled for. `rule` holds what `score_of` takes."""

    function: Call
    setup: Call | None
    rule: Call
    sign: int
    keep: str

    def at(self, values: dict[str, Any]) -> "Program":
        """With values for the looped axes."""
        setup = self.setup and self.setup.at(values)
        return dataclasses.replace(self, function=self.function.at(values), setup=setup)


def restart_key(key: Array, restart: Any) -> Array:
    """The key of a run. It depends on the sweep's key and the restart's number alone."""
    return jax.random.fold_in(key, restart)


@partial(jax.jit, static_argnums=0)
def prepare(setup: Call, data: tuple[Any, ...], setups: tuple[Array, dict[str, Array]]) -> Any:
    """For each of `setups`, the arguments of the function after its key."""

    def one(data: tuple[Any, ...], point: tuple[Array, dict[str, Array]]) -> tuple[Any]:
        return (setup(data, point[1]),)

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
        output = program.function((restart_key(key, restart), *prepared), setup[1] | point[1])
        score, output = score_of(output, program.rule.function), jax.tree.map(_plain, output)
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


def _plain(x: Any) -> Any:
    """NumPy cannot hold a typed key, but JAX takes its data as a key too."""
    return jax.random.key_data(x) if is_key(x) else x


def _pick(outputs: Any, index: Array) -> Any:
    return jax.tree.map(lambda x: x[index], outputs)
