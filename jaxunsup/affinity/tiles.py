"""Work on a few rows at a time, so that memory follows the tile and not the whole matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxunsup.core import devices


def map_tiles(function: Callable[..., Any], row_size: int, *arrays: jax.Array) -> Any:
    """Apply `function` to tiles of the arrays' rows, and stack its results by row.

    `row_size` is the number of values that `function` holds for one row. Under `sharded`, each
    device makes its own rows, and gets a copy of all.
    """
    return devices.whole(map_split_tiles(function, row_size, *arrays))


def map_split_tiles(function: Callable[..., Any], row_size: int, *arrays: jax.Array) -> Any:
    """`map_tiles` for a large result, of which each device keeps only the rows that it made."""
    return devices.map_shards(partial(_map_tiles, function, row_size), *arrays)


def _map_tiles(function: Callable[..., Any], row_size: int, *arrays: jax.Array) -> Any:
    """The last tile overlaps the one before it, so no size needs padding or a second program."""
    n = len(arrays[0])
    height = max(128, 2 ** (20 - row_size.bit_length()))
    if n <= height:
        return function(*arrays)

    @jax.checkpoint  # A gradient makes each tile again, rather than keeping them all.
    def tile(start: Any) -> Any:
        return function(*(jax.lax.dynamic_slice_in_dim(a, start, height) for a in arrays))

    def fill(index: jax.Array, whole: Any) -> Any:
        start = jnp.minimum(index * height, n - height)
        return jax.tree.map(
            lambda out, part: jax.lax.dynamic_update_slice_in_dim(out, part, start, 0),
            whole,
            tile(start),
        )

    shapes = jax.eval_shape(tile, 0)
    empty = jax.tree.map(lambda part: jnp.empty((n, *part.shape[1:]), part.dtype), shapes)
    return jax.lax.fori_loop(0, -(-n // height), fill, empty)
