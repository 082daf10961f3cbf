"""The low-rank operator: K = F F' by pivoted Cholesky, at n r and not n^2 a product."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxunsup.affinity.kernels import as_kernel
from jaxunsup.affinity.operators import Affinity
from jaxunsup.affinity.sources import Points, centered_points
from jaxunsup.affinity.tiles import map_split_tiles, map_tiles
from jaxunsup.core.devices import check_shares, gathered, split, whole
from jaxunsup.core.precision import einsum, matmul
from jaxunsup.core.pytree import Pytree

TRUSTED_RESIDUAL = 1e-3
"""Too small a rank can put degrees far off while all stay positive, so only this tells."""


class LowRank(Affinity):
    """K = F F', for a positive semi-definite kernel.

    Attributes:
        factor: F, of shape (n, rank).
        missing: the diagonal of the true K, less that of F F'.
        residual: the largest such shortfall, relative to the kernel's own diagonal.
    """

    factor: Any
    missing: Any
    residual: Any

    @property
    def cost(self) -> int:
        return 2 * self.size * self.factor.shape[-1]

    @property
    def trusted(self) -> Any:
        return self.residual <= TRUSTED_RESIDUAL

    def multiply(self, block: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return gathered(matmul(self.factor, matmul(split(block).T, self.factor).T))

    def premultiply(self, block: Float[Array, "k n"]) -> Float[Array, "k n"]:
        return gathered(matmul(matmul(split(block, 1), self.factor), self.factor.T), 1)

    def diagonal(self) -> Float[Array, " n"]:
        return gathered(einsum("nr,nr->n", self.factor, self.factor))

    def rows(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        return gathered(matmul(self.factor[whole(indices)], self.factor.T), 1)

    def contract(self, groups: Int[Array, " n"], n_groups: int) -> Float[Array, "g g"]:
        pooled = jax.ops.segment_sum(self.factor, split(groups), n_groups)
        return whole(matmul(pooled, pooled.T))


class Pivots(Pytree):
    """The first `count` of `indices`, and the Cholesky factor of their kernel matrix."""

    indices: Any
    lower: Any
    count: Any


def low_rank(
    x: ArrayLike, kernel: Any, rank: int, sample_weight: ArrayLike | None = None
) -> LowRank:
    """The kernel matrix of points x (n, dim), at the given rank. Pure; check `.trusted`.

    >>> from jaxunsup.affinity import Gaussian
    >>> x = jnp.linspace(0, 1, 200)[:, None]
    >>> sweep = jax.vmap(lambda sigma: low_rank(x, Gaussian(sigma), 16).trusted)
    >>> print(sweep(jnp.array([0.01, 0.5])))
    [False  True]
    """
    if rank < 1:
        raise ValueError(f"rank must be an integer of at least 1, got {rank}.")
    points = centered_points(x, as_kernel(kernel), sample_weight)
    return factorize(points, _choose_pivots(points, min(rank, len(points.x))))


@partial(jax.jit, static_argnames="rank")
def _choose_pivots(points: Points, rank: int) -> Pivots:
    """Pivot among a few candidates, which costs far less than among all the points.

    A subsample misses outliers, so each later pass offers the pivots so far together with the
    points that have the least affinity to them.
    """
    x, kernel, n = points.x, points.kernel, len(points.x)
    stripes = max(1024, 2 * rank)
    if n <= stripes + rank:
        return _pivot(points, jnp.arange(n), rank)

    def one_pass(_: Array, pivots: Pivots) -> Pivots:
        chosen, used = x[pivots.indices], (jnp.arange(rank) < pivots.count).astype(x.dtype)
        cover = map_tiles(lambda tile: matmul(kernel.gram(tile, chosen), used), rank, x)
        need = jnp.where(points.weights > 0, -cover, -jnp.inf)
        need = jnp.pad(need, (0, -n % stripes), constant_values=-jnp.inf).reshape(-1, stripes)
        worst = need.argmax(0) * stripes + jnp.arange(stripes)
        return _pivot(points, jnp.concatenate([pivots.indices, worst]), rank)

    spread = jnp.arange(rank) * (n // rank)
    start = Pivots(spread, jnp.zeros((rank, rank), x.dtype), jnp.full((), rank, int))
    return jax.lax.fori_loop(0, 2 + (n > 50_000), one_pass, start)


@jax.jit
def factorize(points: Points, pivots: Pivots) -> LowRank:
    """F = k(x, pivots) L^-T, weighted."""
    kernel, rank = points.kernel, len(pivots.indices)
    used = jnp.arange(rank) < pivots.count
    identity = jnp.eye(rank, dtype=points.x.dtype)
    lower = jnp.where(used[:, None], pivots.lower.astype(identity.dtype), identity)
    whiten = jax.lax.linalg.triangular_solve(
        lower, identity * used[None], left_side=True, lower=True
    )
    chosen = points.x[pivots.indices]

    def tile(x: Array, weights: Array) -> tuple[Array, Array]:
        factor = matmul(kernel.gram(x, chosen), whiten.T) * weights[:, None]
        return factor, (factor**2).sum(1)

    check_shares(len(points.x))
    factor, kept = map_split_tiles(tile, rank, points.x, points.weights)
    true = points.diagonal()
    missing = whole(jnp.abs(true - kept))
    residual = (missing / jnp.where(true > 0, true, 1)).max()
    degrees = gathered(matmul(factor, matmul(jnp.ones_like(kept), factor)))
    return LowRank(
        points.weights, degrees, jnp.zeros_like(residual), whole(points), factor, missing, residual
    )


def _pivot(points: Points, candidates: Array, rank: int) -> Pivots:
    """Greedy Cholesky: the next pivot is the candidate with the largest relative residual."""
    x = points.x[candidates]
    diagonal = points.kernel.diagonal(x)
    present = (points.weights[candidates] > 0) & (diagonal > 0)
    scale = jnp.where(present, 1 / diagonal, 0)

    def unfinished(state: tuple[Array, ...]) -> Array:
        count, _, _, residuals = state
        return (count < rank) & ((residuals * scale).max() > 64 * jnp.finfo(x.dtype).eps)

    def add_pivot(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, order, factor, residuals = state
        pivot = (residuals * scale).argmax()
        column = points.kernel.gram(x[pivot][None], x)[0] - matmul(factor, factor[pivot])
        column *= jax.lax.rsqrt(residuals[pivot])
        residuals = jnp.where(jnp.arange(len(x)) == pivot, 0, residuals - column**2)
        return count + 1, order.at[count].set(pivot), factor.at[:, count].set(column), residuals

    empty = jnp.zeros((len(x), rank), x.dtype)
    start: tuple[Array, ...] = (jnp.zeros((), int), jnp.zeros(rank, int), empty, diagonal)
    count, order, factor, _ = jax.lax.while_loop(unfinished, add_pivot, start)
    return Pivots(candidates[order], jnp.tril(factor[order]), count)
