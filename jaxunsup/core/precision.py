"""Matrix products at full precision.

A float32 `@` rounds to TF32 on a GPU and to bfloat16 on a TPU, which is too coarse for distances,
kernel sums, objectives and likelihoods.
"""

from functools import partial

import jax
import jax.numpy as jnp

matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)
einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)
