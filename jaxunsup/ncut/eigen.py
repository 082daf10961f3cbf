"""The leading eigenvectors of the random walk D^-1 K, by Chebyshev-filtered subspace iteration."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.affinity import Affinity
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.primitives import stream, uniform


class Spectrum(Pytree):
    """Approximate solutions of K f = lambda D f after the constant one, largest lambda first.

    Attributes:
        values: the k eigenvalues.
        vectors: shape (n, k), orthonormal under the inner product f'Dg / sum(d).
        residuals: each pair's error. A true eigenvalue lies within it of the value.
        converged: whether the tolerance was met within the budget.
    """

    values: Any
    vectors: Any
    residuals: Any
    converged: Any


class _State(NamedTuple):
    spectrum: Spectrum
    walked: Array
    products: Array


@partial(jax.jit, static_argnames="n_vectors")
def leading(
    key: Array, aff: Affinity, n_vectors: int, n_wanted: Any, tolerance: Any, max_products: Any
) -> Spectrum:
    """Iterate on `n_vectors` until the first `n_wanted` are accurate, or the budget is spent.

    A vector is accurate when its residual is at most `tolerance` times its eigenvalue's lead over
    the last one. The iteration cannot fail: stopped early, it gives smooth functions on the graph.
    """
    dtype = aff.degrees.dtype
    eps = jnp.finfo(dtype).eps
    mass = aff.degrees / aff.degrees.sum()
    present = mass > eps**3
    mass = jnp.where(present, mass, 0)[:, None]
    inverse = jnp.where(present, 1 / aff.degrees, 0)[:, None]

    def iterate(state: _State) -> _State:
        # Damp [floor, cut] by a polynomial, of a degree that leaves the block well conditioned.
        cut = jnp.clip(state.spectrum.values[-1], aff.floor + eps, 1 - 1e-4)
        center, radius = (cut + aff.floor) / 2, (cut - aff.floor) / 2
        growth = jnp.log1p(2 * jnp.sqrt((1 - cut) / radius / 2) + (1 - cut) / radius)
        degree = jnp.clip(jnp.where(state.products > 0, 6 / growth, 1).astype(int), 1, 64)

        def recur(order: Array, terms: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            before, current, walked = terms
            step = (walked - center * current) / radius
            after = jnp.where(order == 0, step, 2 * step - before)
            return current, after, aff.multiply(after) * inverse

        vectors = state.spectrum.vectors
        _, vectors, walked = jax.lax.fori_loop(0, degree, recur, (vectors, vectors, state.walked))
        values, vectors, walked = _rayleigh_ritz(vectors, walked, mass)
        residuals = jnp.sqrt(matmul(mass.T, (walked - values[None] * vectors) ** 2)[0])
        allowed = tolerance * (values - values[-1]) + 32 * eps
        converged = ((residuals <= allowed) | (jnp.arange(n_vectors) >= n_wanted)).all()
        return _State(
            Spectrum(values, vectors, residuals, converged), walked, state.products + degree
        )

    noise = uniform(stream(key), (aff.size, n_vectors), dtype) - 0.5
    noise *= jnp.where(mass > 0, jax.lax.rsqrt(mass), 0)
    half = jnp.full(n_vectors, 0.5, dtype)
    start = Spectrum(half, jnp.zeros_like(noise), half, jnp.array(False))
    return jax.lax.while_loop(
        lambda state: ~state.spectrum.converged & (state.products < max_products),
        iterate,
        _State(start, noise, jnp.zeros((), int)),
    ).spectrum


def _rayleigh_ritz(vectors: Array, walked: Array, mass: Array) -> tuple[Array, Array, Array]:
    """The best eigenpairs in the span of `vectors`, with the constant projected out."""
    mean = matmul(mass.T, vectors)
    vectors, walked = vectors - mean, walked - mean
    weighted = (mass * vectors).T
    gram, projected = matmul(weighted, vectors), matmul(weighted, walked)
    finfo = jnp.finfo(gram.dtype)
    scale = jax.lax.rsqrt(jnp.diagonal(gram) + finfo.tiny**0.5)
    axes, lengths = _eigh(scale[:, None] * gram * scale[None])
    # A graph with few nodes has fewer directions than the block. The spare ones become zero.
    real = lengths > 8 * finfo.eps * lengths[-1]
    basis = scale[:, None] * axes * jnp.where(real, jax.lax.rsqrt(lengths), 0)[None]
    rotation, negated = _eigh(jnp.diag(1.0 * ~real) - matmul(basis.T, matmul(projected, basis)))
    basis = matmul(basis, rotation)
    return -negated, matmul(vectors, basis), matmul(walked, basis)


_eigh = partial(jax.lax.linalg.eigh, symmetrize_input=False)
