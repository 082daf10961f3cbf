"""Matrix products at full precision.

A float32 `@` rounds to TF32 on a GPU and to bfloat16 on a TPU, which is too coarse for distances,
kernel sums, objectives and likelihoods. A CPU never rounds, and must not be asked for more: that
makes its product of a matrix and a vector seven times as slow.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import Precision


def _in_full(product: Callable[..., jax.Array], *operands: Any) -> jax.Array:
    return jax.lax.platform_dependent(
        *operands,
        cpu=partial(product, precision=Precision.DEFAULT),
        default=partial(product, precision=Precision.HIGHEST),
    )


@jax.jit(inline=True)
def matmul(a: Any, b: Any) -> jax.Array:
    return _in_full(jnp.matmul, a, b)


@jax.jit(static_argnums=0, inline=True)
def einsum(subscripts: str, *operands: Any) -> jax.Array:
    return _in_full(partial(jnp.einsum, subscripts), *operands)
