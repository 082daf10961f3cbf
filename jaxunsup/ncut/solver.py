"""The full solver: embed, group and contract, search the small matrix, and refine."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxunsup.affinity import Affinity, Dense, Prepared
from jaxunsup.core.checks import check_option
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.coarsening import group
from jaxunsup.ncut.eigen import leading
from jaxunsup.ncut.merging import merge
from jaxunsup.ncut.moves import Partition, refine
from jaxunsup.ncut.objective import check_labels
from jaxunsup.ncut.primitives import smallest, stream, uniform


class Solution(Pytree):
    """What `solve` found.

    Attributes:
        labels: the cluster of each row.
        ncut: their Ncut. It is infinite if fewer than `n_clusters` rows have any degree.
        restart_ncuts: the Ncut that each restart ended on.
        converged: whether no single move lowers the Ncut.
        trusted: false if the operator was not finite, or of too low a rank.
    """

    labels: Any
    ncut: Any
    restart_ncuts: Any
    converged: Any
    trusted: Any


class Budget(NamedTuple):
    """The work that one effort level spends."""

    products: int
    restarts: int
    lanes: int
    coarse_rounds: int
    annealing_rounds: int
    descent_rounds: int


EFFORTS = {
    "fast": Budget(120, 1, 8, 0, 60, 50),
    "default": Budget(300, 5, 8, 0, 200, 100),
    "thorough": Budget(1000, 60, 16, 30, 800, 300),
}


def budget(aff: Affinity, effort: str) -> Budget:
    """The effort's budget, less for a costly operator, whose smooth objective also needs less."""
    check_option("effort", effort, EFFORTS)
    full, share = EFFORTS[effort], min(1, (2**20 + 64 * aff.size) / aff.cost)
    return full._replace(
        restarts=max(math.ceil(full.restarts * share), math.isqrt(full.restarts) // 2),
        annealing_rounds=int(full.annealing_rounds * share**2),
    )


@partial(jax.jit, static_argnames=("n_clusters", "effort"))
def solve(
    key: Array,
    aff: Affinity,
    n_clusters: int,
    effort: str = "default",
    init: ArrayLike | None = None,
) -> Solution:
    """Minimize the Ncut at a fixed budget. Pure, so it vmaps over keys and affinities.

    The first restart searches from nothing. Each later one breaks up some clusters of the best
    partition so far and searches again. The result is never worse than the labels `init`.

    >>> from jaxunsup import affinity
    >>> aff = affinity.dense(jnp.array([[0.0], [1], [2], [8], [9]]), affinity.Gaussian(1.0))
    >>> labels = solve(jax.random.key(0), aff, 2).labels
    >>> print(labels == labels[0])
    [ True  True  True False False]
    """
    if not 1 <= n_clusters <= aff.size:
        raise ValueError(f"n_clusters must be from 1 to the {aff.size} rows, got {n_clusters}.")
    start = None if init is None else check_labels("init", init, aff)
    if isinstance(aff, Prepared):
        start = None if start is None else aff.to_core(start)
        solution = solve(key, aff.core, n_clusters, effort, start)
        return solution.replace(labels=aff.from_core(solution.labels))

    work, seed = budget(aff, effort), stream(key)
    coordinates = embed(stream(seed, 0), aff, n_clusters, work.products)
    best = Partition(
        jnp.zeros(aff.size, jnp.int32), jnp.array(jnp.inf, aff.degrees.dtype), jnp.array(False)
    )
    if start is not None:
        best = refine(stream(seed, 1), aff, start, n_clusters, 0, work.descent_rounds)

    def one_restart(best: Partition, index: Array) -> tuple[Partition, Array]:
        here = stream(seed, 2, index)
        labels = propose(here, aff, coordinates, best.labels, index == 0, n_clusters, work)
        found = refine(here, aff, labels, n_clusters, work.annealing_rounds, work.descent_rounds)
        better = (found.ncut < best.ncut) | jnp.isinf(best.ncut)
        return jax.tree.map(partial(jnp.where, better), found, best), found.ncut

    best, ncuts = jax.lax.scan(one_restart, best, jnp.arange(work.restarts))
    return Solution(best.labels, best.ncut, ncuts, best.converged, aff.trusted)


def embed(key: Array, aff: Affinity, n_clusters: int, max_products: Any = 300) -> Float[Array, "n k"]:
    """Coordinates in which rows that a low cut keeps together are close.

    They are about 2 `n_clusters` eigenvectors. Their scale, the root of the eigenvalue, is that of
    the kernel's feature space, and matters only under a wide kernel.
    """
    n_vectors = min(8 * math.ceil(max(n_clusters, 8) / 4), 96)
    spectrum = leading(key, aff, n_vectors, min(n_clusters, n_vectors // 2), 0.2, max_products)
    relative = spectrum.values / jnp.abs(spectrum.values[0])
    return spectrum.vectors * jnp.sqrt(jnp.where(relative > 1e-3, relative, 1e-3))[None]


def n_groups(n_clusters: int, size: int) -> int:
    """The number of nodes of the small matrix."""
    return min(32 * math.ceil(max(6 * n_clusters, 64) / 32), size + n_clusters)


def propose(
    key: Array,
    aff: Affinity,
    coordinates: Float[Array, "n k"],
    labels: Int[Array, " n"],
    afresh: Any,
    n_clusters: int,
    work: Budget,
) -> Int[Array, " n"]:
    """Group the rows, contract the groups, and search the small matrix in vmapped lanes.

    Unless `afresh`, groups stay inside the clusters of `labels`, and each lane starts with only
    some of those clusters broken up.
    """
    seed, dtype = stream(key), aff.degrees.dtype
    size = n_groups(n_clusters, aff.size)
    n_cells, nodes = size - n_clusters, jnp.arange(size)

    # Random coordinates for each cluster keep k-means from mixing them.
    tags = jnp.where(afresh, 0, 10) * uniform(stream(seed, 0), (n_clusters, 8), dtype)
    groups = group(stream(seed, 1), jnp.hstack([coordinates, tags[labels]]), aff.degrees, n_cells)
    # The rows tied least to others stand alone: a narrow kernel makes them the best clusters, by
    # margins that no embedding resolves. They also ensure that there are enough groups.
    loneliness = aff.diagonal() / aff.degrees + 1e-7 * uniform(stream(seed, 2), labels.shape, dtype)
    _, lonely = jax.lax.top_k(jnp.where(aff.degrees > 0, loneliness, -1), n_clusters)
    groups = groups.at[lonely].set(jnp.arange(n_cells, size, dtype=groups.dtype))
    matrix = jnp.maximum(aff.contract(groups, size), 0)

    shares = jnp.zeros((size, n_clusters), dtype).at[groups, labels].add(aff.degrees)
    _, owners = smallest(-shares)
    heads = jax.ops.segment_min(nodes, owners, n_clusters)[owners]

    def lane(index: Array) -> tuple[Array, Array]:
        chance = 0.3 + 0.4 * uniform(stream(seed, 3), (), dtype) + 1 / n_clusters
        broken = afresh | (uniform(stream(seed, 4, index), (n_clusters,), dtype) < chance)
        start = jnp.where(broken[owners] | (nodes >= n_cells), nodes, heads)
        merged, ncut = merge(stream(seed, 5, index), matrix, n_clusters, start)
        if not work.coarse_rounds:
            return merged, ncut
        moved = refine(stream(seed, 6, index), Dense.of(matrix), merged, n_clusters, work.coarse_rounds, 15)
        return moved.labels, moved.ncut

    lanes = max(2, min(work.lanes, work.lanes * 2**17 // size**2))
    candidates, ncuts = jax.vmap(lane)(jnp.arange(lanes))
    return candidates[ncuts.argmin()][groups]
