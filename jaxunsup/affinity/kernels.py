"""Kernels: the Gaussian, the Laplacian, and any function of two points."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree

FEW_DIMENSIONS = 8
"""Up to here, differences are as fast as a matrix product, and a k-d tree beats both."""


class Kernel(Pytree):
    """A symmetric, non-negative function k(x, y)."""

    definite: ClassVar[bool] = False

    def gram(self, x: Float[Array, "n dim"], y: Float[Array, "m dim"]) -> Float[Array, "n m"]:
        """k(x_i, y_j) for every pair."""
        return jnp.exp(self.log_gram(x, y))

    def log_gram(self, x: Float[Array, "n dim"], y: Float[Array, "m dim"]) -> Float[Array, "n m"]:
        """log k(x_i, y_j) for every pair."""
        raise NotImplementedError

    def diagonal(self, x: Float[Array, "n dim"]) -> Float[Array, " n"]:
        """k(x_i, x_i)."""
        raise NotImplementedError


class Radial(Kernel):
    """A kernel that depends on |x - y| / sigma alone."""

    sigma: Any

    definite: ClassVar[bool] = True

    @staticmethod
    def log_profile(squared: Any) -> Any:
        """log k, from |x - y|^2 / sigma^2 as a NumPy or JAX array."""
        raise NotImplementedError

    @staticmethod
    def reach(value: float) -> float:
        """The |x - y| / sigma at which k falls to `value`."""
        raise NotImplementedError

    def log_gram(self, x: Float[Array, "n dim"], y: Float[Array, "m dim"]) -> Float[Array, "n m"]:
        sigma = jnp.asarray(self.sigma, x.dtype)
        return self.log_profile(squared_distances(x / sigma, y / sigma))

    def diagonal(self, x: Float[Array, "n dim"]) -> Float[Array, " n"]:
        return jnp.ones(len(x), x.dtype)


class Gaussian(Radial):
    """k(x, y) = exp(-|x - y|^2 / (2 sigma^2)).

    >>> print(Gaussian(2.0).gram(jnp.zeros((1, 1)), jnp.full((1, 1), 2.0)).round(2))
    [[0.61]]
    """

    @staticmethod
    def log_profile(squared: Any) -> Any:
        return -0.5 * squared

    @staticmethod
    def reach(value: float) -> float:
        return math.sqrt(-2 * math.log(value))


class Laplacian(Radial):
    """k(x, y) = exp(-|x - y| / sigma), with the Euclidean distance."""

    @staticmethod
    def log_profile(squared: Any) -> Any:
        # Keeping 0 out of the root keeps the gradient finite where two points coincide.
        return -((squared + (squared == 0)) ** 0.5) * (squared > 0)

    @staticmethod
    def reach(value: float) -> float:
        return -math.log(value)


class Custom(Kernel):
    """A user's function of two points, each a vector. The builders wrap functions in this."""

    function: Callable[[Array, Array], Array]

    def gram(self, x: Float[Array, "n dim"], y: Float[Array, "m dim"]) -> Float[Array, "n m"]:
        def row(point: Array) -> Array:
            return jax.vmap(self._pair, (None, 0))(point, y)

        # The function may hold a whole vector for each pair, so few rows go at a time.
        return jax.lax.map(row, x, batch_size=2 ** max(24 - y.size.bit_length(), 0))

    def log_gram(self, x: Float[Array, "n dim"], y: Float[Array, "m dim"]) -> Float[Array, "n m"]:
        return jnp.log(self.gram(x, y))

    def diagonal(self, x: Float[Array, "n dim"]) -> Float[Array, " n"]:
        return jax.vmap(self._pair)(x, x)

    def _pair(self, x: Array, y: Array) -> Array:
        value = jnp.asarray(self.function(x, y), x.dtype)
        if value.shape:
            raise ValueError(
                f"kernel returned shape {value.shape} for two points; it must take two vectors "
                "and return one number."
            )
        # A negative affinity has no meaning. As NaN it shows in the degrees, and in `trusted`.
        return jnp.where(value < 0, jnp.nan, value)


def as_kernel(kernel: Any) -> Kernel:
    """A `Kernel`, from one or from a function. A function that is a pytree keeps its leaves."""
    if isinstance(kernel, Kernel):
        return kernel
    if not callable(kernel) or isinstance(kernel, type):
        raise TypeError(
            "kernel must be Gaussian(sigma), Laplacian(sigma) or a function k(x, y), "
            f"got {kernel!r}."
        )
    if jax.tree_util.all_leaves([kernel]):
        return Custom(jax.tree_util.Partial(kernel))
    return Custom(jax.tree_util.Partial(operator.call, kernel))


def squared_distances(x: Float[Array, "n dim"], y: Float[Array, "m dim"]) -> Float[Array, "n m"]:
    """|x_i - y_j|^2. Centre the points first, unless they have few dimensions."""
    if x.shape[1] <= FEW_DIMENSIONS:
        gaps = (a[:, None] - b[None] for a, b in zip(x.T, y.T, strict=True))
        return reduce(jnp.add, (gap**2 for gap in gaps))
    return jnp.maximum((x**2).sum(1)[:, None] + (y**2).sum(1)[None] - matmul(2 * x, y.T), 0)
