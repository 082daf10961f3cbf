"""Random numbers that fuse with the arithmetic that uses them.

On a CPU `jax.random` is a separate loop that costs a seventh of an RBM update, and more to
compile than the update itself. These draws hash each entry's index under the key instead. They
take and return ordinary JAX keys, and depend on nothing but the key and the shape.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, UInt32


def scramble(x: UInt32[Array, " *shape"]) -> UInt32[Array, " *shape"]:
    """A bijection in which each input bit flips half the output bits (Wellons' constants)."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


@jax.jit
def stream(key: Array, number: ArrayLike) -> Array:
    """A new key for each purpose or step: a cheap `fold_in`."""
    words = jax.random.key_data(key)[-2:] * np.array([0x9E3779B1, 0x85EBCA77], np.uint32)
    steps = np.array([0xC2B2AE3D, 0x27D4EB2F], np.uint32)
    words += (jnp.asarray(number).astype(np.uint32) + 1) * steps
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def bits(key: Array, shape: tuple[int, ...]) -> UInt32[Array, " ..."]:
    """Independent 32-bit words."""
    first, second = jax.random.key_data(key)[-2:]
    index = jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return scramble(scramble(index + scramble(first ^ scramble(second))) ^ second)


def uniform(key: Array, shape: tuple[int, ...], dtype: Any) -> Float[Array, " ..."]:
    """Uniform draws on a grid of 2^23 points, strictly between 0 and 1."""
    return ((bits(key, shape) >> 8) | 1).astype(np.int32).astype(dtype) * 2.0**-24


def bernoulli(key: Array, probability: Float[Array, " *shape"]) -> Float[Array, " *shape"]:
    """Ones with the given probabilities, else zeros, in the same floating type."""
    dtype = probability.dtype
    return (uniform(key, probability.shape, dtype) < probability).astype(dtype)


def normal(key: Array, shape: tuple[int, ...], dtype: Any) -> Float[Array, " ..."]:
    """Standard normal draws."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform(key, shape, dtype) - 1)
