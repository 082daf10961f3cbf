"""The operations that the searches' inner loops spend most of their time in.

A search needs cheap noise and no more. JAX's generators add a loop to the program at every call
site, which doubles the solver's compile time; a hash of the row number fuses into its consumer,
and gives a row the same noise however the problem is padded.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def stream(key: Array, *path: Any) -> Array:
    """A 32-bit seed for one purpose, run and step, from a JAX key or from another seed."""
    seed = key
    if key.shape or key.dtype != jnp.uint32:
        seed = jnp.uint32(0)
        path = (*jax.random.key_data(key), *path)
    for word in path:
        seed = _mix(seed + jnp.uint32(0x9E3779B9)) ^ jnp.asarray(word).astype(jnp.uint32)
    return seed


def uniform(seed: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """Uniform noise in (0, 1)."""
    counter = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    bits = _mix(counter * jnp.uint32(0x9E3779B9) + _mix(seed))
    return ((bits >> 9).astype(jnp.int32).astype(dtype) + 0.5) * 2.0**-23


def smallest(scores: Float[Array, "n k"]) -> tuple[Float[Array, " n"], Int[Array, " n"]]:
    """Each row's minimum, less its last log2(k) bits, and its column.

    The column rides in the low bits through one integer reduction, which is ten times as fast as
    `argmin` on a CPU.
    """
    integer = jnp.dtype(f"int{8 * scores.dtype.itemsize}")
    low = 2 ** (scores.shape[1] - 1).bit_length() - 1

    def ordered(bits: Array) -> Array:  # Negative floats sort backwards as integers.
        return jnp.where(bits < 0, bits ^ jnp.iinfo(integer).max, bits)

    columns = jnp.arange(scores.shape[1], dtype=integer)[None]
    packed = (ordered(scores.view(integer)) & ~low) | columns
    if scores.shape[1] > 32 and scores.shape[1] % 32 == 0:
        # A CPU fuses the scores into a reduction only if it is this short.
        packed = packed.reshape(len(scores), -1, 32).min(2)
    best = packed.min(1)
    return ordered(best & ~low).view(scores.dtype), (best & low).astype(jnp.int32)


def take(table: Array, indices: Array) -> Array:
    """table[indices], without the work of handling negative or out-of-range indices."""
    return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _mix(bits: Array) -> Array:
    """MurmurHash3's finalizer."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
