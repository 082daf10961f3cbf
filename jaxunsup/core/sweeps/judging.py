"""The score and the status of a run, read from whatever its function returned."""

import numbers
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxunsup.core.checks import is_key
from jaxunsup.core.encoding import fields_of
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import Status


def parts_of(output: Any) -> dict[Any, Any]:
    """The entries or fields of an output; none if it is an array."""
    if (fields := fields_of(output)) is not None:
        return fields
    if isinstance(output, tuple | list):
        return dict(enumerate(output))
    return output if isinstance(output, dict) else {}


def score_of(output: Any, rule: Any) -> Array | None:
    """The number that `rule` picks: a function of the output, or a name such as "cut.ncut".

    With no rule it is the output's `loss`, or the output itself if that is one number.
    """
    if rule is None:
        value = parts_of(output).get("loss", getattr(output, "loss", output))
        is_number = isinstance(value, jax.Array | np.ndarray | numbers.Real) and not is_key(value)
        return jnp.asarray(value, float) if is_number and not jnp.ndim(value) else None
    value = rule(output) if callable(rule) else _named(output, rule)
    if parts_of(value) or jnp.ndim(value):
        what = f"a {type(value).__name__}" if parts_of(value) else f"shape {jnp.shape(value)}"
        raise ValueError(f"The score must be one number for each run, but {rule!r} gives {what}.")
    return jnp.asarray(value, float)


def _named(output: Any, path: Any) -> Any:
    for name in str(path).split("."):
        parts = {str(key): part for key, part in parts_of(output).items()}
        if name not in parts:
            raise ValueError(f"The output has no {name!r} to score; it has {', '.join(parts)}.")
        output = parts[name]
    return output


def status_of(output: Any, score: Array | None) -> Array:
    """DIVERGED if the score is not finite, or any part has that `status` or is not `trusted`.

    With no score, a NaN counts too, except in the library's results, where it may mean "not known".
    """
    failed = jnp.asarray(False) if score is None else ~jnp.isfinite(score)
    for leaf in jax.tree.leaves(output if score is None else (), lambda x: isinstance(x, Pytree)):
        failed |= not isinstance(leaf, Pytree) and jnp.isnan(leaf).any()
    for name, part in _walk(output):
        if name == "status" and not parts_of(part):
            failed |= jnp.any(part == Status.DIVERGED)
        elif name == "trusted":
            failed |= ~jnp.all(part)
    return jnp.where(failed, Status.DIVERGED, Status.FINISHED).astype(jnp.int8)


def _walk(output: Any) -> Iterator[tuple[Any, Any]]:
    for name, part in parts_of(output).items():
        yield name, part
        yield from _walk(part)
