"""Group similar rows, so that a search can move whole groups on a small dense matrix."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxunsup.core.precision import matmul
from jaxunsup.ncut.primitives import smallest, stream, uniform


@partial(jax.jit, static_argnames=("n_groups", "n_batches"))
def group(
    key: Array,
    coordinates: Float[Array, "n k"],
    weights: Float[Array, " n"],
    n_groups: int,
    n_batches: int = 6,
    n_steps: Any = 1,
    n_used: Any = None,
) -> Int[Array, " n"]:
    """Weighted k-means: the group of each row.

    Centres arrive in `n_batches` batches, by k-means++'s rule, with a Lloyd step after each batch
    and `n_steps` more at the end. `n_used`, which may be traced, leaves the later groups empty.

    >>> groups = group(jax.random.key(0), jnp.array([[0.0], [0.1], [5.0]]), jnp.ones(3), 2)
    >>> print(groups == groups[0])
    [ True  True False]
    """
    n, dtype = len(weights), coordinates.dtype
    batch, n_used = -(-n_groups // n_batches), n_groups if n_used is None else n_used
    norms = (coordinates**2).sum(1)
    weighted = jnp.hstack([coordinates * weights[:, None], weights[:, None]])
    seed, slots = stream(key), jnp.arange(n_groups)

    def step(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        groups, distances = state
        sums = jax.ops.segment_sum(weighted, groups, n_groups)
        used = sums[:, -1] > 0
        centers = sums[:, :-1] / jnp.where(used, sums[:, -1], 1)[:, None]

        # Each stripe of the rows holds a race for one new centre, or for an emptied one.
        race = weights * distances / jnp.log(uniform(stream(seed, index), (n,), dtype))
        _, winners = smallest(jnp.pad(race, (0, -n % batch)).reshape(-1, batch).T)
        winners = jnp.minimum(winners * batch + jnp.arange(batch), n - 1)
        fresh = ~used & (slots < jnp.minimum(n_used, ((index + 1) * n_used - 1) // n_batches + 1))
        centers = jnp.where(fresh[:, None], coordinates[winners[slots % batch]], centers)

        offsets = jnp.where(used | fresh, (centers**2).sum(1), jnp.inf)
        distances = norms[:, None] + offsets[None] - matmul(coordinates, 2 * centers.T)
        distances, groups = smallest(jnp.maximum(distances, 0))
        return groups, distances

    start = (jnp.zeros(n, jnp.int32), norms)
    return jax.lax.fori_loop(0, n_batches + n_steps, step, start)[0]
