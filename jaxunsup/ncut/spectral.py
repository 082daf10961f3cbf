"""The paper's baselines, Shi-Malik and Ng-Jordan-Weiss, and what the spectrum says about a cut."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxunsup.affinity import Affinity, Prepared, sources
from jaxunsup.core.checks import check_option
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.coarsening import group
from jaxunsup.ncut.eigen import Spectrum, leading
from jaxunsup.ncut.objective import sizes, value
from jaxunsup.ncut.primitives import stream

METHODS = ("shi-malik", "ng-jordan-weiss")


class Embedding(Pytree):
    """The leading solutions of K f = lambda D f, the constant one first.

    Attributes:
        coordinates: each point's row: f for Shi-Malik, and f at unit length for Ng-Jordan-Weiss.
        values: the eigenvalues.
        converged: whether they met the tolerance.
        source: the training points, for `extend`.
        block: f / lambda at those points.
        method: "shi-malik" or "ng-jordan-weiss".
    """

    coordinates: Any
    values: Any
    converged: Any
    source: sources.Source | None
    block: Any
    method: str = struct.field(pytree_node=False)


class Clustering(Pytree):
    """The best k-means restart in an embedding, its Ncut, and every restart's inertia."""

    labels: Any
    ncut: Any
    centers: Any
    inertias: Any
    embedding: Embedding

    def _summary(self) -> list[str]:
        return [repr(self.embedding.method), *self._named("ncut"), sizes(self.labels)]


def embedding(key: Array, aff: Affinity, n_components: int, method: str = "shi-malik") -> Embedding:
    """The spectral embedding of the rows. Pure."""
    check_option("method", method, METHODS)
    found = spectrum(key, aff, n_components)
    block = found.vectors / jnp.where(found.values == 0, 1, found.values)[None]
    vectors = found.vectors[aff.index] if isinstance(aff, Prepared) else found.vectors
    return Embedding(
        _finish(vectors, method), found.values, found.converged, aff.source, block, method
    )


def cluster(
    key: Array, aff: Affinity, n_clusters: int, method: str = "shi-malik", n_restarts: int = 10
) -> Clustering:
    """Spectral clustering: k-means in the embedding, with its restarts vmapped. Pure.

    >>> from jaxunsup import affinity
    >>> aff = affinity.dense(jnp.array([[0.0], [1], [2], [8], [9]]), affinity.Gaussian(1.0))
    >>> result = cluster(jax.random.key(0), aff, 2, "ng-jordan-weiss")
    >>> print(predict(result, [[0.5], [8.5]]) == result.labels[0])
    [ True False]
    """
    embedded = embedding(key, aff, n_clusters, method)
    weights = jnp.where(aff.degrees > 0, aff.weights, 0)
    labels, centers, inertias = _k_means(key, embedded.coordinates, weights, n_restarts)
    return Clustering(labels, value(aff, labels, n_clusters), centers, inertias, embedded)


def extend(embedded: Embedding, x: Any) -> Float[Array, "n k"]:
    """The embedding of new points, by Nystrom's formula f(x) = sum_j k(x, X_j) f_j / (lambda d)."""
    _, vectors = sources.extend(embedded.source, x, embedded.block)
    return _finish(jnp.asarray(vectors), embedded.method)


def predict(result: Clustering, x: Any) -> Int[Array, " n"]:
    """The k-means centre that is nearest to each new point's embedding."""
    coordinates, centers = extend(result.embedding, x), result.centers
    return ((centers**2).sum(1)[None] - 2 * matmul(coordinates, centers.T)).argmin(1)


def lower_bound(key: Array, aff: Affinity, n_clusters: int) -> Float[Array, ""]:
    """No partition has a Ncut below sum_m (1 - lambda_m), over the top `n_clusters` eigenvalues.

    Computed eigenvalues fall short of the true ones, which would overstate the bound, so each is
    raised by its residual. If they did not converge, the bound is 0.

    >>> from jaxunsup import affinity
    >>> aff = affinity.from_matrix(1 - jnp.eye(4))
    >>> print(f"{lower_bound(jax.random.key(0), aff, 2):.3f}")
    1.333
    """
    found = spectrum(key, aff, n_clusters)
    rounding = 16 * jnp.finfo(found.values.dtype).eps
    gaps = jnp.maximum(1 - found.values - found.residuals - rounding, 0)
    return jnp.where(found.converged, gaps.sum(), 0)


def eigengaps(key: Array, aff: Affinity, max_clusters: int = 20) -> Float[Array, " m"]:
    """How well each number of clusters stands out, from 0 to 1, indexed by that number.

    Entry M is 1 - (1 - lambda_M) / (1 - lambda_M+1), the gap relative to its upper end: on a
    neighbour graph all the leading eigenvalues are near 1, and plain gaps only grow with M. Entries
    0 and 1 are 0, so `argmax` suggests a number; look at the runners-up too.

    >>> from jaxunsup import affinity
    >>> x = jnp.array([[0.0], [1], [10], [11], [20], [21]])
    >>> print(eigengaps(jax.random.key(0), affinity.dense(x, affinity.Gaussian(2.0)), 5).argmax())
    3
    """
    values = spectrum(key, aff, max_clusters + 1).values
    # Without a floor, the ratio of two eigenvalues that are both 0 to rounding would be noise.
    levels = jnp.maximum(1 - values, 0)
    levels += 0.01 * levels.mean() + 16 * jnp.finfo(values.dtype).eps
    return jnp.pad(1 - levels[1:-1] / levels[2:], (2, 0))


def spectrum(key: Array, aff: Affinity, n_components: int) -> Spectrum:
    """The top eigenpairs, the constant one first. For a `Prepared` affinity, those of its core."""
    if not 1 <= n_components <= aff.size:
        raise ValueError(f"{n_components} eigenvectors were needed; ask for 1 to {aff.size}.")
    return _spectrum(key, aff.core if isinstance(aff, Prepared) else aff.unscaled(), n_components)


@partial(jax.jit, static_argnames="count")
def _spectrum(key: Array, aff: Affinity, count: int) -> Spectrum:
    found = leading(key, aff, 8 * (count // 4 + 2), count - 1, 1e-3, 5000)
    return Spectrum(
        jnp.insert(found.values[: count - 1], 0, 1),
        jnp.insert(found.vectors[:, : count - 1], 0, 1, axis=1),
        jnp.insert(found.residuals[: count - 1], 0, 0),
        found.converged,
    )


def _finish(vectors: Array, method: str) -> Array:
    if method == "shi-malik":
        return vectors
    # The eigenvectors of D^-1/2 K D^-1/2 are sqrt(d) f, and a row's length takes sqrt(d) out.
    lengths = jnp.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / jnp.where(lengths > 0, lengths, 1)


@partial(jax.jit, static_argnames="n_restarts")
def _k_means(key: Array, x: Array, weights: Array, n_restarts: int) -> tuple[Array, Array, Array]:
    n_clusters = x.shape[1]

    def one_run(index: Array) -> tuple[Array, Array, Array]:
        labels = group(stream(key, index), x, weights, n_clusters, n_clusters, 30)
        totals = jax.ops.segment_sum(weights, labels, n_clusters)
        centers = jax.ops.segment_sum(weights[:, None] * x, labels, n_clusters)
        centers /= jnp.where(totals > 0, totals, 1)[:, None]
        return labels, centers, (weights[:, None] * (x - centers[labels]) ** 2).sum()

    def inertia(index: Array) -> Array:
        return one_run(index)[2]

    # Only the best restart's labels are kept, by running it again.
    batch = min(n_restarts, max(1, 2**24 // x.size))
    indices = jnp.arange(-(-n_restarts // batch) * batch).reshape(-1, batch)
    inertias = jax.lax.map(jax.vmap(inertia), indices).ravel()[:n_restarts]
    return *one_run(inertias.argmin())[:2], inertias
