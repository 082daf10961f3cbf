"""Small array helpers that the models share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_CHUNK = 2048


def like(x: Array, value: Any) -> Array:
    """`value` in the shape and type of x, repeated along the leading axes that it lacks."""
    return jnp.broadcast_to(jnp.asarray(value, x.dtype), x.shape)


def gated(x: Array, gate: Any) -> Array:
    """x times a mask or a rate, or x itself if there is none."""
    return x if gate is None else x * like(x, gate)


def softplus(x: Float[Array, " *shape"]) -> Float[Array, " *shape"]:
    """log(1 + exp(x)) to a small absolute error. Without `log1p` it is twice as fast on a CPU."""
    return (x + abs(x)) / 2 + jnp.log(1 + jnp.exp(-abs(x)))


def ragged_table(
    lengths: Int[Array, " rows"],
    table: Float[Array, "rows columns"],
    entry: Callable[[Array, Array, Array], tuple[Array, Any]],
) -> Float[Array, "rows columns"]:
    """Add `lengths[row]` entries to each row of a table, at a cost that follows their total.

    The entries come in chunks: `entry(chunk_number, rows, positions)` gives their columns and
    values.
    """
    ends = jnp.cumsum(lengths)

    def add(number: Array, table: Array) -> Array:
        index = number * _CHUNK + jnp.arange(_CHUNK)
        rows = jnp.searchsorted(ends, index, side="right")  # Past the end, the row is dropped.
        columns, values = entry(number, rows, index - (ends - lengths)[rows])
        return table.at[rows, columns].add(values, mode="drop")

    return jax.lax.fori_loop(0, -(-ends[-1] // _CHUNK), add, table)
