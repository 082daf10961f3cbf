"""The interface through which solvers see an affinity, and its two exact forms for kernels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxunsup.affinity.kernels import as_kernel
from jaxunsup.affinity.sources import Points, Source, centered_points
from jaxunsup.affinity.tiles import map_split_tiles, map_tiles
from jaxunsup.core.devices import check_shares, gathered, split, whole
from jaxunsup.core.padding import SMALL
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.tracing import has_tracers


class Affinity(Pytree):
    """A symmetric, non-negative matrix K_ij = w_i w_j k_ij, which need not be stored.

    Attributes:
        weights: the sample weights w. A row of weight 0 is absent.
        degrees: d = K 1.
        floor: a lower bound on the eigenvalues of D^-1 K: 0 for a definite kernel, else -1.
        source: what extends K to new points, if anything does.
    """

    weights: Any
    degrees: Any
    floor: Any
    source: Source | None

    def _summary(self) -> list[str]:
        kernel = getattr(self.source, "kernel", "")
        return [f"{self.size} rows", str(kernel)]

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.weights.shape[-1]

    @property
    def cost(self) -> int:
        """About how many numbers one product reads. Solvers set their budgets by it."""
        return self.size**2

    @property
    def trusted(self) -> Any:
        """Whether this operator is finite, and close enough to the true affinity to solve on."""
        xp = jnp if has_tracers(self.degrees) else np  # On the host there is nothing to compile.
        return xp.isfinite(self.degrees).all(-1)

    def unscaled(self) -> "Affinity":
        """A multiple of K that suits its number type, for what no scale changes."""
        return self.replace(source=None)

    def multiply(self, block: Float[Array, "n k"]) -> Float[Array, "n k"]:
        """K @ block."""
        raise NotImplementedError

    def premultiply(self, block: Float[Array, "k n"]) -> Float[Array, "k n"]:
        """block @ K. Under `vmap`, the rows of all lanes then stack into one product."""
        return self.multiply(block.T).T

    def diagonal(self) -> Float[Array, " n"]:
        """K_ii."""
        raise NotImplementedError

    def rows(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        """K[indices]."""
        return self.premultiply(jax.nn.one_hot(indices, self.size, dtype=self.degrees.dtype))

    def contract(self, groups: Int[Array, " n"], n_groups: int) -> Float[Array, "g g"]:
        """P'KP for the one-hot grouping P. It keeps the Ncut of partitions of whole groups."""
        members = jax.nn.one_hot(groups, n_groups, dtype=self.degrees.dtype)
        return matmul(members.T, self.multiply(members))

    def relink(
        self, links: Float[Array, "n k"], old: Int[Array, " n"], new: Int[Array, " n"]
    ) -> Float[Array, "n k"]:
        """K @ one_hot(new), given `links` = K @ one_hot(old). A label of -1 is in no cluster."""
        return self.multiply(jax.nn.one_hot(new, links.shape[1], dtype=links.dtype))


class _FullRows(Affinity):
    """An operator whose product costs as much as all of its rows."""

    def relink(
        self, links: Float[Array, "n k"], old: Int[Array, " n"], new: Int[Array, " n"]
    ) -> Float[Array, "n k"]:
        if self.size <= SMALL:
            return super().relink(links, old, new)
        # Late in a search few labels change, and only their rows need reading.
        changed = jnp.cumsum(old != new)

        def add_rows(batch: Array, links: Array) -> Array:
            ranks = batch * 64 + jnp.arange(1, 65)
            moved = jnp.minimum(jnp.searchsorted(changed, ranks), self.size - 1)
            before, after = (jax.nn.one_hot(labels[moved], links.shape[1]) for labels in (old, new))
            change = jnp.where(ranks[:, None] <= changed[-1], after - before, 0)
            return links + matmul(change.T.astype(links.dtype), self.rows(moved)).T

        def add_all() -> Array:
            return jnp.maximum(jax.lax.fori_loop(0, (changed[-1] + 63) // 64, add_rows, links), 0)

        few = changed[-1] < self.size // 6
        return jax.lax.cond(few, add_all, lambda: Affinity.relink(self, links, old, new))


class Dense(_FullRows):
    """K, stored whole."""

    matrix: Any

    @classmethod
    def of(cls, matrix: Any) -> "Dense":
        """The operator of a symmetric NumPy or JAX matrix, unchecked and with unit weights."""
        degrees = matrix.sum(1)
        return cls(degrees * 0 + 1, degrees, degrees.dtype.type(-1), None, matrix)

    def multiply(self, block: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return gathered(matmul(self.matrix, whole(block)))

    def premultiply(self, block: Float[Array, "k n"]) -> Float[Array, "k n"]:
        return whole(matmul(split(block, 1), self.matrix))

    def diagonal(self) -> Float[Array, " n"]:
        return gathered(jnp.diagonal(self.matrix))

    def rows(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        return whole(jnp.asarray(self.matrix)[whole(indices)])

    def contract(self, groups: Int[Array, " n"], n_groups: int) -> Float[Array, "g g"]:
        links = jax.ops.segment_sum(jnp.asarray(self.matrix), split(groups), n_groups)
        return whole(jax.ops.segment_sum(whole(links).T, groups, n_groups))


class Blocked(_FullRows):
    """K, made from the points a tile of rows at a time, in memory linear in n."""

    points: Points

    def multiply(self, block: Float[Array, "n k"]) -> Float[Array, "n k"]:
        weighted, rows = self.weights[:, None] * block, jnp.arange(self.size)
        product = map_tiles(lambda i: matmul(self.points.gram(i), weighted), self.size, rows)
        return self.weights[:, None] * product

    def diagonal(self) -> Float[Array, " n"]:
        return self.points.diagonal()

    def rows(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        return self.points.rows(indices)

    def contract(self, groups: Int[Array, " n"], n_groups: int) -> Float[Array, "g g"]:
        def tile(indices: Array) -> Array:
            return jax.ops.segment_sum(self.points.rows(indices).T, groups, n_groups).T

        links = map_tiles(tile, self.size, jnp.arange(self.size))
        return jax.ops.segment_sum(links, groups, n_groups)


def dense(x: ArrayLike, kernel: Any, sample_weight: ArrayLike | None = None) -> Dense:
    """The kernel matrix of points x (n, dim), stored whole. Pure, so it vmaps over the kernel.

    >>> from jaxunsup.affinity import Gaussian
    >>> print(dense(jnp.zeros((3, 2)), Gaussian(1.0)).degrees)
    [3. 3. 3.]
    """
    return store(centered_points(x, as_kernel(kernel), sample_weight))


def blocked(x: ArrayLike, kernel: Any, sample_weight: ArrayLike | None = None) -> Blocked:
    """The kernel matrix of points x (n, dim), made again in tiles for each product. Pure."""
    return defer(centered_points(x, as_kernel(kernel), sample_weight))


@jax.jit
def store(points: Points) -> Dense:
    """The dense operator of prepared points."""

    def tile(indices: Array) -> tuple[Array, Array]:
        rows = points.rows(indices)
        return rows, rows.sum(1)

    n = len(points.x)
    check_shares(n)
    matrix, degrees = map_split_tiles(tile, n, jnp.arange(n))
    return Dense(points.weights, whole(degrees), points.floor, whole(points), matrix)


@jax.jit
def defer(points: Points) -> Blocked:
    """The blocked operator of prepared points."""
    n = len(points.x)
    degrees = map_tiles(lambda indices: points.rows(indices).sum(1), n, jnp.arange(n))
    return Blocked(points.weights, degrees, points.floor, points, points)
