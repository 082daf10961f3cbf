"""Greedy agglomeration on a small dense affinity."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxunsup.ncut.primitives import smallest, stream, uniform


@partial(jax.jit, static_argnames="capacity")
def merge(
    key: Array,
    matrix: Float[Array, "g g"],
    n_clusters: Any,
    start: Int[Array, " g"] | None = None,
    capacity: int | None = None,
) -> tuple[Int[Array, " g"], Float[Array, ""]]:
    """Join nodes until `n_clusters` remain; return their labels and Ncut. Vmap it over keys.

    Joining a and b lowers the Ncut by (r_a v_b + r_b v_a + 2 K_ab) / (v_a + v_b), where r is cut
    over volume. Each round makes the best quarter of the joins still needed. The key perturbs K_ab,
    so that restarts differ. Nodes with equal entries of `start`, in [0, g), begin joined.
    `capacity` is a static bound on `n_clusters`, which speeds up a large matrix.
    """
    size = 32 * -(-len(matrix) // 96)
    if len(matrix) < 512 or capacity is None or capacity > size:
        return _join(key, matrix, n_clusters, start, n_clusters)
    # A few rounds leave a third of the nodes, and the many others need only their matrix.
    groups, _ = _join(key, matrix, n_clusters, start, size)
    labels, ncut = _join(key, _contract(matrix, groups, size), n_clusters, None, n_clusters)
    return labels[groups], ncut


def _contract(matrix: Array, groups: Array, size: int) -> Array:
    return jax.ops.segment_sum(jax.ops.segment_sum(matrix, groups, size).T, groups, size)


def _join(
    key: Array, matrix: Array, n_clusters: Any, start: Array | None, until: Any
) -> tuple[Array, Array]:
    """The rounds of `merge`, while more than `until` nodes remain."""
    n, dtype = len(matrix), matrix.dtype
    nodes = jnp.arange(n, dtype=jnp.int32)
    apart = nodes[:, None] != nodes[None]
    seed = stream(key)

    def one_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        rounds, labels, targets, matrix, _, _ = state
        matrix = _contract(matrix, targets, n)
        cuts = jnp.where(apart, matrix, 0).sum(1)
        volumes = cuts + jnp.diagonal(matrix)
        alive = volumes > 0
        count, ratios = alive.sum(), cuts / jnp.where(alive, volumes, 1)

        jitter = 0.5 + uniform(stream(seed, count), (n,), dtype)
        gains = ratios[:, None] * volumes[None] + ratios[None] * volumes[:, None]
        gains += matrix * (jitter[:, None] + jitter[None])
        gains /= volumes[:, None] + volumes[None]
        losses, partners = smallest(jnp.where(apart & alive[None], -gains, jnp.inf))
        losses = jnp.where(alive, losses, jnp.inf)
        tied = (losses[:, None] == losses[None]) & (nodes[:, None] < nodes[None])
        ranks = ((losses[:, None] < losses[None]) | tied).sum(0, dtype=nodes.dtype)  # Beats a sort.

        # A join waits if a better one would move its target, or has it as a target.
        rival = jnp.minimum(jax.ops.segment_min(ranks, partners, n), ranks[partners])
        joining = ranks < jnp.minimum(rival, (count - n_clusters + 3) // 4)
        next_targets = jnp.where(joining, partners, nodes)
        return rounds + 1, targets[labels], next_targets, matrix, alive, ratios.sum()

    def unfinished(state: tuple[Array, ...]) -> Array:
        rounds, *_, alive, _ = state
        # Every round joins a pair, unless the matrix has NaN.
        return (rounds == 0) | ((alive.sum() > until) & (rounds <= n))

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
