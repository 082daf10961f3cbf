"""Local search on the Ncut itself: many rows move at once, with a little annealing.

With links L_iq = sum of K_ij over the j in q other than i, o_i = sum_q L_iq, and r = cut / volume,
taking i out of p and putting it into q changes the Ncut by

    (2 L_ip - o_i + r_p d_i) / (v_p - d_i) + (o_i - 2 L_iq - r_q d_i) / (v_q + d_i).

This holds for any affinity, definite or not, and takes no difference of near-equal ratios.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.affinity import Affinity, Sparse
from jaxunsup.core.devices import whole
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.objective import check_labels
from jaxunsup.ncut.primitives import smallest, stream, take, uniform


class Partition(Pytree):
    """Labels with their score.

    Attributes:
        labels: the cluster of each row.
        ncut: their Ncut, which is infinite if a cluster is empty.
        ratios: cut over volume, for each cluster.
        converged: whether no single move lowers the Ncut.
    """

    labels: Any
    ncut: Any
    ratios: Any
    converged: Any


def refine(
    key: Array,
    aff: Affinity,
    labels: Any,
    n_clusters: Any,
    annealing_rounds: Any = 0,
    descent_rounds: Any = 100,
    capacity: int | None = None,
) -> Partition:
    """The best partition met while annealing from `labels`, and then descending. Never worse.

    Given a `capacity` for its arrays, `n_clusters` may be traced.

    >>> from jaxunsup import affinity
    >>> aff = affinity.dense(jnp.array([[0.0], [1], [2], [8], [9]]), affinity.Gaussian(1.0))
    >>> print(refine(jax.random.key(0), aff, jnp.array([0, 0, 1, 1, 1]), 2).labels)
    [0 0 0 1 1]
    """
    labels = check_labels("labels", labels, aff)
    rounds = (annealing_rounds, descent_rounds)
    return _refine(key, aff, labels, n_clusters, rounds, capacity or n_clusters)


@partial(jax.jit, static_argnames="capacity")
def _refine(
    key: Array, aff: Affinity, labels: Array, n_clusters: Any, rounds: Any, capacity: int
) -> Partition:
    seed, wanted, (annealing, descent) = stream(key), jnp.arange(capacity) < n_clusters, rounds
    labels = jnp.clip(labels, 0, n_clusters - 1).astype(jnp.int32)
    if isinstance(aff, Sparse):
        # Trying one neighbouring cluster for each node is several times as cheap as trying all.
        labels, annealing = _search(seed, aff, labels, wanted, annealing, -1, _try_one).labels, 0
    return whole(_search(seed, aff, labels, wanted, annealing, descent, _try_all))


class _State(NamedTuple):
    round: Array
    labels: Array
    linked: Array  # The labels that `links` belongs to.
    links: Array
    ncut: Array
    fraction: Array
    finished: Array
    best: Partition


class _Survey(NamedTuple):
    """Each cluster's totals; each row's links out of its cluster, and to the one it may join."""

    ratios: Array
    volumes: Array
    counts: Array
    outside: Array
    targets: Array
    target_links: Array
    links: Array


def _search(
    seed: Array,
    aff: Affinity,
    labels: Array,
    wanted: Array,
    annealing_rounds: Any,
    descent_rounds: Any,
    look: Any,
) -> Partition:
    degrees, dtype, capacity = aff.degrees, aff.degrees.dtype, len(wanted)
    rounding = 4 * jnp.finfo(dtype).eps
    others = degrees - aff.diagonal()

    def one_round(state: _State) -> _State:
        labels, descending = state.labels, state.round >= annealing_rounds
        draws, luck = (uniform(stream(seed, state.round, i), labels.shape, dtype) for i in (0, 1))
        seen = look(aff, state, others, draws)
        ncut = jnp.where(seen.counts > 0, seen.ratios, jnp.where(wanted, jnp.inf, 0)).sum()

        padded = others + 2 * rounding * degrees  # Rounding alone must not pass for a gain.
        left = jnp.maximum(take(seen.volumes, labels) - degrees, rounding * degrees)
        joined = take(seen.volumes, seen.targets) + degrees
        change = (padded - 2 * seen.outside + take(seen.ratios, labels) * degrees) / left
        change += (
            padded - 2 * seen.target_links - take(seen.ratios, seen.targets) * degrees
        ) / joined
        # Noise in proportion to the link frays only the borders. Under a wide kernel all links are
        # alike and the Ncut is near its ceiling, so the heat shrinks with what is left to gain.
        heat = (1 - state.round / annealing_rounds).astype(dtype) * (1 - ncut / (wanted.sum() - 1))
        heat = jnp.where(descending, 0, jnp.maximum(heat, 0))
        allowed = -heat * jnp.log(luck) * seen.target_links / jnp.maximum(left, joined)
        willing = (change < allowed) & (degrees > 0) & (take(seen.counts, labels) > 1)
        willing &= (seen.targets != labels) & (take(seen.counts, seen.targets) > 0)

        settled = descending & ~willing.any()
        better = ncut <= state.best.ncut * (1 + rounding)
        here = Partition(labels, ncut, seen.ratios, settled)
        best = jax.tree.map(partial(jnp.where, better), here, state.best)

        # Moves made together can undo each other, so a descent that rose makes fewer at once.
        adapted = jnp.where(ncut <= state.ncut * (1 + rounding), 1.4, 0.4) * state.fraction
        fraction = jnp.where(state.round > annealing_rounds, jnp.minimum(adapted, 0.9), 0.5)
        # The member with the highest draw stays, so that no cluster empties.
        anchors = jax.ops.segment_max(jnp.where(degrees > 0, draws, 0), labels, capacity)
        moving = willing & (draws < jnp.minimum(fraction, take(anchors, labels)))
        moved = jnp.where(moving, seen.targets, labels)
        moved = jnp.where(state.round + 1 == annealing_rounds, best.labels, moved)
        return _State(state.round + 1, moved, labels, seen.links, ncut, fraction, settled, best)

    infinity, no = jnp.array(jnp.inf, dtype), jnp.array(False)
    start = _State(
        round=jnp.zeros((), int),
        labels=labels,
        linked=jnp.full_like(labels, -1),
        links=jnp.zeros((aff.size, capacity), dtype),
        ncut=infinity,
        fraction=jnp.array(0.5, dtype),
        finished=no,
        best=Partition(labels, infinity, jnp.ones(capacity, dtype), no),
    )
    last = annealing_rounds + descent_rounds
    return jax.lax.while_loop(lambda s: ~s.finished & (s.round <= last), one_round, start).best


def _try_all(aff: Affinity, state: _State, others: Array, draws: Array) -> _Survey:
    """Offer each row the cluster that is cheapest to join."""
    degrees = aff.degrees
    links = aff.relink(state.links, state.linked, state.labels)
    members = state.labels[:, None] == jnp.arange(links.shape[1])[None]
    outside = jnp.where(members, 0, jnp.maximum(links, 0)).sum(1)
    terms = jnp.stack([outside, degrees, (degrees > 0).astype(degrees.dtype)])
    cuts, volumes, counts = matmul(terms, members.astype(degrees.dtype))
    ratios = cuts / jnp.where(counts > 0, volumes, 1)
    join = others[:, None] - 2 * links - ratios[None] * degrees[:, None]
    join /= volumes[None] + degrees[:, None]
    _, targets = smallest(jnp.where(members | (counts == 0)[None], jnp.inf, join))
    target_links = take(links.ravel(), jnp.arange(aff.size) * links.shape[1] + targets)
    return _Survey(ratios, volumes, counts, outside, targets, target_links, links)


def _try_one(aff: Sparse, state: _State, others: Array, draws: Array) -> _Survey:
    """Offer each node the cluster of a random neighbour outside its own."""
    labels, degrees, n_clusters = state.labels, aff.degrees, state.links.shape[1]
    shuffle = (draws * 2**23).astype(jnp.int32) & (2 ** (n_clusters - 1).bit_length() - 1)
    targets = jnp.full_like(labels, -1)
    for found in aff.first.gather(labels):
        targets = jnp.maximum(targets, jnp.where(found != labels, found ^ shuffle, -1))
    # A node with no such neighbour is offered its own cluster, which changes nothing.
    targets = jnp.where(targets < 0, labels, targets ^ shuffle)
    outside = aff.edge_totals(labels, labels, jnp.not_equal)
    terms = jnp.stack([outside, degrees, (degrees > 0).astype(degrees.dtype)], axis=1)
    cuts, volumes, counts = jax.ops.segment_sum(terms, labels, n_clusters).T
    target_links = aff.edge_totals(labels, targets, jnp.equal)
    ratios = cuts / jnp.where(counts > 0, volumes, 1)
    return _Survey(ratios, volumes, counts, outside, targets, target_links, state.links)
