"""Weighted kernel k-means, the paper's algorithm: alternate `update` and `assign`.

By default the kernel is k(x, y) / (d(x) d(y)) and the weights are the degrees d, so that the
objective is the Ncut plus a constant (Theorem 7). With `weights`, it is plain weighted kernel
k-means on k itself. Either way, with masses m_i, A_ij = m_i m_j h_ij for the kernel h, and S = A U,

    |x_i - centre_q|^2 = A_ii / m_i^2 + a_q / v_q^2 - 2 S_iq / (m_i v_q).

Every function is pure. The iteration descends only if the kernel is positive semi-definite.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxunsup.affinity import Affinity
from jaxunsup.core.checks import check_option
from jaxunsup.core.devices import whole
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.objective import check_labels, check_n_clusters, cut_ratios
from jaxunsup.ncut.primitives import stream, uniform


class Centers(Pytree):
    """Links S of shape (clusters, n), and each cluster's volume v and association a."""

    links: Any
    volumes: Any
    associations: Any


class Run(Pytree):
    """One restart.

    Attributes:
        labels: the cluster of each row.
        objective: the weighted sum of squared distances to the centres.
        ncut: the labels' Ncut; NaN for plain k-means, which does not work it out.
        n_steps: the steps taken.
        converged: whether the last step changed no label.
        trusted: false if the operator was not finite, or of too low a rank.
    """

    labels: Any
    objective: Any
    ncut: Any
    n_steps: Any
    converged: Any
    trusted: Any

    @property
    def loss(self) -> Any:
        """What a sweep ranks by: the Ncut, if there is one, since the objective rounds more."""
        return jnp.where(jnp.isnan(self.ncut), self.objective, self.ncut)


class _Space(Pytree):
    """A = diag(scales) K diag(scales), with its masses."""

    aff: Affinity
    scales: Any
    masses: Any

    @classmethod
    def of(cls, aff: Affinity, weights: Any) -> "_Space":
        if weights is None:
            return cls(aff, None, jnp.maximum(aff.degrees, 0))
        scales = jnp.asarray(weights, aff.degrees.dtype)
        if scales.shape != (aff.size,):
            raise ValueError(f"weights has shape {scales.shape}; give one a row ({aff.size}).")
        return cls(aff, scales, scales * aff.weights)

    def scaled(self, rows: Array) -> Array:
        return rows if self.scales is None else rows * self.scales[None]

    def links(self, members: Array) -> Array:
        return self.scaled(self.aff.premultiply(self.scaled(members)))

    @property
    def inverse(self) -> Array:
        return jnp.where(self.masses > 0, 1 / self.masses, 0)

    @property
    def norms(self) -> Array:
        """m_i h_ii."""
        return self.scaled(self.scaled(self.aff.diagonal()[None]))[0] * self.inverse


@partial(jax.jit, static_argnames="n_clusters")
def update(aff: Affinity, labels: Any, n_clusters: int, weights: Any = None) -> Centers:
    """The centre of each cluster: the weighted mean of its rows in feature space."""
    space = _Space.of(aff, weights)
    members = _members(space, check_labels("labels", labels, aff), n_clusters)
    return _centers(space, members, space.links(members))


@jax.jit
def assign(aff: Affinity, centers: Centers, weights: Any = None) -> Int[Array, " n"]:
    """Each row's nearest centre. A tie goes to the lowest index, and an empty cluster gets none.

    >>> from jaxunsup import affinity
    >>> aff = affinity.dense(jnp.array([[0.0], [1], [2], [8], [9]]), affinity.Gaussian(2.0))
    >>> print(assign(aff, update(aff, [0, 0, 1, 1, 1], 2)))
    [0 0 0 1 1]
    """
    return _nearest(_Space.of(aff, weights), centers)[0]


@partial(jax.jit, static_argnames="n_clusters")
def objective(aff: Affinity, labels: Any, n_clusters: int, weights: Any = None) -> Float[Array, ""]:
    """sum_i m_i |x_i - centre|^2. By default this is sum_i K_ii / d_i - n_clusters + Ncut."""
    return _objective(_Space.of(aff, weights), update(aff, labels, n_clusters, weights))


def run(
    key: Array,
    aff: Affinity,
    n_clusters: int,
    init: Any = "k-means++",
    max_steps: Any = 100,
    weights: Any = None,
) -> Run:
    """One restart, from "k-means++", "random" or given labels. Vmap it over keys or affinities.

    A cluster that empties takes the row that is farthest from its centre.

    >>> from jaxunsup import affinity
    >>> aff = affinity.dense(jnp.array([[0.0], [1], [2], [8], [9]]), affinity.Gaussian(2.0))
    >>> runs = jax.vmap(lambda key: run(key, aff, 2))(jax.random.split(jax.random.key(0), 8))
    >>> print(f"{runs.ncut.min():.3f}")
    0.006
    """
    check_n_clusters(n_clusters, aff)
    if isinstance(init, str):
        init = start(key, aff, n_clusters, init, weights)
    return _iterate(aff, check_labels("init", init, aff), n_clusters, max_steps, weights)


@partial(jax.jit, static_argnames=("n_clusters", "method"))
def start(
    key: Array, aff: Affinity, n_clusters: int, method: str = "k-means++", weights: Any = None
) -> Int[Array, " n"]:
    """Starting labels: each one "random", or the nearest of seeds drawn by "k-means++"."""
    check_option("init", method, ("k-means++", "random"))
    space, seed = _Space.of(aff, weights), stream(key)
    masses, inverse, norms = space.masses, space.inverse, space.norms
    if method == "random":
        return (n_clusters * uniform(seed, masses.shape, masses.dtype)).astype(
            jnp.int32
        ) % n_clusters

    def add_seed(cluster: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, costs = state
        waits = -jnp.log(uniform(stream(seed, cluster), masses.shape, masses.dtype))
        odds = jnp.where(cluster == 0, masses, jnp.maximum(costs, 1e-20 * masses))
        chosen = jnp.where(masses > 0, odds / waits, -1).argmax()
        row = space.scaled(aff.rows(chosen[None]))[0] * (
            1 if weights is None else space.scales[chosen]
        )
        new = norms + (masses * norms[chosen] - 2 * row) * inverse[chosen]
        return jnp.where(new < costs, cluster, labels).astype(jnp.int32), jnp.minimum(new, costs)

    state = (jnp.zeros(aff.size, jnp.int32), jnp.full_like(masses, jnp.inf))
    return jax.lax.fori_loop(0, n_clusters, add_seed, state)[0]


@partial(jax.jit, static_argnames="n_clusters")
def _iterate(aff: Affinity, labels: Array, n_clusters: int, max_steps: Any, weights: Any) -> Run:
    space = _Space.of(aff, weights)
    totals = (
        aff.degrees[None] if weights is None else space.links(jnp.ones_like(space.masses)[None])
    )
    present, norms = space.masses > 0, space.norms

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        labels, count, _ = state
        members = _members(space, labels, n_clusters)
        # The last cluster's links are what the others leave, which halves the work for two.
        links = space.links(members[:-1])
        links = jnp.concatenate([links, totals - links.sum(0, keepdims=True)])
        nearest, scores = _nearest(space, _centers(space, members, links))
        moved = _repair(nearest, norms + space.masses * scores, present, n_clusters)
        return moved, count + 1, ((moved == labels) | ~present).all()

    state = (jnp.clip(labels, 0, n_clusters - 1), jnp.zeros((), int), jnp.array(False))
    labels, count, converged = jax.lax.while_loop(lambda s: ~s[2] & (s[1] < max_steps), step, state)
    members = _members(space, labels, n_clusters)
    centers = _centers(space, members, space.links(members))
    ncut = cut_ratios(((1 - members) * centers.links).sum(1), centers.volumes).sum()
    ncut = ncut if weights is None else jnp.full_like(ncut, jnp.nan)
    return Run(whole(labels), _objective(space, centers), ncut, count, converged, aff.trusted)


def _members(space: _Space, labels: Array, n_clusters: int) -> Array:
    return jax.nn.one_hot(labels, n_clusters, dtype=space.masses.dtype, axis=0)


def _centers(space: _Space, members: Array, links: Array) -> Centers:
    return Centers(links, (members * space.masses[None]).sum(1), (members * links).sum(1))


def _objective(space: _Space, centers: Centers) -> Array:
    volumes = jnp.where(centers.volumes > 0, centers.volumes, 1)
    return space.norms.sum() - (centers.associations / volumes).sum()


def _nearest(space: _Space, centers: Centers) -> tuple[Array, Array]:
    volumes = jnp.where(centers.volumes > 0, centers.volumes, 1)
    offsets = jnp.where(centers.volumes > 0, centers.associations / volumes / volumes, jnp.inf)
    scores = offsets[:, None] - centers.links * (2 / volumes)[:, None] * space.inverse[None]
    return scores.argmin(0).astype(jnp.int32), scores.min(0)


def _repair(labels: Array, costs: Array, present: Array, n_clusters: int) -> Array:
    """Give each empty cluster the costliest row of a cluster that can spare one."""

    def sizes(labels: Array) -> Array:
        return ((labels[None] == jnp.arange(n_clusters)[:, None]) & present[None]).sum(1)

    def fill(labels: Array) -> Array:
        counts = sizes(labels)
        row = jnp.where(present & (counts[labels] > 1), jnp.nan_to_num(costs), -jnp.inf).argmax()
        return labels.at[row].set(counts.argmin().astype(labels.dtype))

    def unfinished(labels: Array) -> Array:
        counts = sizes(labels)
        return (counts.min() == 0) & (counts.max() > 1)

    return jax.lax.while_loop(unfinished, fill, labels)
