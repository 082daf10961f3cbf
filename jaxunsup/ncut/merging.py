"""Greedy agglomeration on a small dense affinity."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxunsup.ncut.primitives import smallest, stream, uniform


@jax.jit
def merge(
    key: Array, matrix: Float[Array, "g g"], n_clusters: Any, start: Int[Array, " g"] | None = None
) -> tuple[Int[Array, " g"], Float[Array, ""]]:
    """Join nodes until `n_clusters` remain; return their labels and Ncut. Vmap it over keys.

    Joining a and b lowers the Ncut by (r_a v_b + r_b v_a + 2 K_ab) / (v_a + v_b), where r is cut
    over volume. Each round makes the best quarter of the joins still needed. The key perturbs K_ab,
    so that restarts differ. Nodes with equal entries of `start`, in [0, g), begin joined.
    """
    n, dtype = len(matrix), matrix.dtype
    nodes = jnp.arange(n, dtype=jnp.int32)
    apart = nodes[:, None] != nodes[None]
    seed = stream(key)

    def one_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        rounds, labels, targets, matrix, _, _ = state
        matrix = jax.ops.segment_sum(jax.ops.segment_sum(matrix, targets, n).T, targets, n)
        cuts = jnp.where(apart, matrix, 0).sum(1)
        volumes = cuts + jnp.diagonal(matrix)
        alive = volumes > 0
        count, ratios = alive.sum(), cuts / jnp.where(alive, volumes, 1)

        jitter = 0.5 + uniform(stream(seed, count), (n,), dtype)
        gains = ratios[:, None] * volumes[None] + ratios[None] * volumes[:, None]
        gains += matrix * (jitter[:, None] + jitter[None])
        gains /= volumes[:, None] + volumes[None]
        losses, partners = smallest(jnp.where(apart & alive[None], -gains, jnp.inf))
        ranks = jnp.zeros_like(nodes).at[jnp.argsort(jnp.where(alive, losses, jnp.inf))].set(nodes)

        # A join waits if a better one would move its target, or has it as a target.
        rival = jnp.minimum(jax.ops.segment_min(ranks, partners, n), ranks[partners])
        joining = ranks < jnp.minimum(rival, (count - n_clusters + 3) // 4)
        next_targets = jnp.where(joining, partners, nodes)
        return rounds + 1, targets[labels], next_targets, matrix, alive, ratios.sum()

    def unfinished(state: tuple[Array, ...]) -> Array:
        rounds, *_, alive, _ = state
        # Every round joins a pair, unless the matrix has NaN.
        return (rounds == 0) | ((alive.sum() > n_clusters) & (rounds <= n))

    targets = nodes if start is None else start.astype(jnp.int32)
    state: tuple[Array, ...] = (
        jnp.zeros((), int),
        nodes,
        targets,
        matrix,
        jnp.ones(n, bool),
        jnp.zeros((), dtype),
    )
    _, labels, _, _, alive, ncut = jax.lax.while_loop(unfinished, one_round, state)
    return jnp.maximum(jnp.cumsum(alive) - 1, 0).astype(jnp.int32)[labels], ncut
