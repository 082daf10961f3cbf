"""The full solver: embed, group and contract, search the small matrix, and refine."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxunsup.affinity import Affinity, Dense, Prepared
from jaxunsup.core.devices import whole
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.budgets import Budget, budget
from jaxunsup.ncut.coarsening import group
from jaxunsup.ncut.eigen import leading
from jaxunsup.ncut.merging import merge
from jaxunsup.ncut.moves import Partition, refine
from jaxunsup.ncut.objective import check_labels
from jaxunsup.ncut.primitives import smallest, stream, uniform

WIDE = 0.3
"""Above this share of the largest Ncut that a kernel allows, k-means makes the better starts."""


class Solution(Pytree):
    """What `solve` found.

    Attributes:
        labels: the cluster of each row.
        ncut: their Ncut. It is infinite if fewer than `n_clusters` rows have any degree.
        converged: whether no single move lowers the Ncut.
        restart_ncuts: the Ncut that each restart ended on.
        restart_converged: whether each restart converged.
        trusted: false if the operator was not finite, or of too low a rank.
    """

    labels: Any
    ncut: Any
    converged: Any
    restart_ncuts: Any
    restart_converged: Any
    trusted: Any

    @property
    def loss(self) -> Any:
        """What a sweep ranks by."""
        return self.ncut


class Search(Pytree):
    """The best partition so far, the restarts made, and the last one's Ncut and convergence."""

    best: Partition
    count: Any
    ncut: Any
    converged: Any


@partial(jax.jit, static_argnames=("n_clusters", "effort"))
def solve(
    key: Array, aff: Affinity, n_clusters: int, effort: str = "default", init: Any = None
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
    work = budget(aff, n_clusters, effort)
    start = None if init is None else check_labels("init", init, aff)
    if isinstance(aff, Prepared):
        start = None if start is None else aff.to_core(start)
        solution = solve(key, aff.core, n_clusters, effort, start)
        return solution.replace(labels=solution.labels[aff.index])

    coordinates = embed(key, aff, work)

    def one_restart(search: Search, index: Array) -> tuple[Search, tuple[Array, Array]]:
        search, _ = restart(jax.random.fold_in(key, index), search, aff, coordinates, work)
        return search, (search.ncut, search.converged)

    search = begin(key, aff, work, start)
    search, records = jax.lax.scan(one_restart, search, jnp.arange(work.restarts))
    best = whole(search.best)
    return Solution(best.labels, best.ncut, best.converged, *records, aff.trusted)


def begin(key: Array, aff: Affinity, work: Budget, labels: Any = None) -> Search:
    """The state before any restart: nothing, or the given labels after a descent."""
    dtype, no = aff.degrees.dtype, np.array(False)
    infinity, ratios = np.array(np.inf, dtype), np.ones(work.capacity, dtype)
    best = Partition(np.zeros(aff.size, np.int32), infinity, ratios, no)
    if labels is not None:
        best = refine(key, aff, labels, work.n_clusters, 0, work.descent_rounds, work.capacity)
    return Search(best, np.zeros((), np.int32), infinity, no)


def restart(
    key: Array, search: Search, aff: Affinity, coordinates: Float[Array, "n k"], work: Budget
) -> tuple[Search, Partition]:
    """One step of the solver: `propose`, `refine`, and keep the better partition."""
    seed, best = stream(key), search.best
    labels = propose(seed, aff, coordinates, search, work)
    rounds = (work.annealing_rounds, work.descent_rounds)
    found = refine(seed, aff, labels, work.n_clusters, *rounds, work.capacity)
    better = (found.ncut < best.ncut) | jnp.isinf(best.ncut)
    best = jax.tree.map(partial(jnp.where, better), found, best)
    return Search(best, search.count + 1, found.ncut, found.converged), found


@jax.jit
def embed(key: Array, aff: Affinity, work: Budget) -> Float[Array, "n k"]:
    """Coordinates in which rows that a low cut keeps together are close.

    They are about 2 `n_clusters` eigenvectors. Their scale, the root of the eigenvalue, is that of
    the kernel's feature space, and matters only under a wide kernel.
    """
    n_vectors = min(2 * work.capacity, 96)
    n_wanted = jnp.minimum(work.n_clusters, n_vectors // 2)
    spectrum = leading(key, aff, n_vectors, n_wanted, 0.2, work.products)
    relative = spectrum.values / jnp.abs(spectrum.values[0])
    return spectrum.vectors * jnp.sqrt(jnp.where(relative > 1e-3, relative, 1e-3))[None]


def propose(
    key: Array, aff: Affinity, coordinates: Float[Array, "n k"], search: Search, work: Budget
) -> Int[Array, " n"]:
    """Group the rows, contract the groups, and search the small matrix in vmapped lanes.

    After the first restart, groups stay inside the best clusters, and each lane starts with only
    some of those broken up. Where much is cut, as under a wide kernel, greedy merging does worse
    than k-means, so there every other restart makes only as many groups as clusters.
    """
    labels = search.best.labels
    direct = (search.count % 2 == 1) & (search.best.ncut > WIDE * (work.n_clusters - 1))
    afresh = direct | (search.count == 0)
    seed, dtype = stream(key), aff.degrees.dtype
    n_clusters, capacity, size = work.n_clusters, work.capacity, work.n_groups
    n_cells, nodes = size - capacity, jnp.arange(size)

    # Random coordinates for each cluster keep k-means from mixing them.
    tags = jnp.where(afresh, 0, 10) * uniform(stream(seed, 0), (capacity, 8), dtype)
    features = jnp.hstack([coordinates, tags[labels]])
    steps, used = jnp.where(direct, 10, 1), jnp.where(direct, n_clusters, n_cells)
    groups = group(stream(seed, 1), features, aff.degrees, n_cells, 6, steps, used)
    # The rows tied least to others stand alone: a narrow kernel makes them the best clusters, by
    # margins that no embedding resolves. They also ensure that there are enough groups.
    loneliness = aff.diagonal() / aff.degrees + 1e-7 * uniform(stream(seed, 2), labels.shape, dtype)
    _, lonely = jax.lax.top_k(jnp.where(aff.degrees > 0, loneliness, -1), capacity)
    apart = jnp.where(direct, groups[lonely], jnp.arange(n_cells, size, dtype=groups.dtype))
    groups = groups.at[lonely].set(apart)
    matrix = jnp.maximum(aff.contract(groups, size), 0)

    shares = jnp.zeros((size, capacity), dtype).at[groups, labels].add(aff.degrees)
    _, owners = smallest(-shares)
    heads = jax.ops.segment_min(nodes, owners, capacity)[owners]

    def lane(index: Array) -> tuple[Array, Array]:
        chance = 0.3 + 0.4 * uniform(stream(seed, 3), (), dtype) + 1 / n_clusters
        broken = afresh | (uniform(stream(seed, 4, index), (capacity,), dtype) < chance)
        start = jnp.where(broken[owners] | (nodes >= n_cells), nodes, heads)
        merged, ncut = merge(stream(seed, 5, index), matrix, n_clusters, start, capacity)
        if not work.coarse_rounds:
            return merged, ncut
        moved = refine(
            stream(seed, 6, index),
            Dense.of(matrix),
            merged,
            n_clusters,
            work.coarse_rounds,
            15,
            capacity,
        )
        return moved.labels, moved.ncut

    candidates, ncuts = jax.vmap(lane)(jnp.arange(work.lanes))
    # A lane that only puts the best partition together again has nothing to add.
    repeats = jnp.abs(ncuts - search.best.ncut) < 1e-6 * ncuts
    return candidates[jnp.where(repeats, jnp.inf, ncuts).argmin()][groups]
