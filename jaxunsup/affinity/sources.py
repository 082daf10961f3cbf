"""What an affinity was made from, which is what extends it to new points."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxunsup.affinity.kernels import Kernel, Radial
from jaxunsup.affinity.tiles import map_tiles
from jaxunsup.core.checks import as_rows, float_type
from jaxunsup.core.padding import pad_rows, padded_size
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree


class Source(Pytree):
    """Gives k(x, X_j) between a new point x and each training point X_j of weight w_j."""

    weights: Any

    def check(self, new: Any) -> Any:
        """The user's new points, checked on the host."""
        raise NotImplementedError

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        """For each new point, log d = log sum_j w_j k(x, X_j), and sum_j w_j k(x, X_j) block_j / d.

        Both are found in log space, so a far point follows its nearest training points.
        """
        raise NotImplementedError


class Points(Source):
    """A kernel, and the points x + origin. Its methods are pure."""

    x: Any
    origin: Any
    kernel: Kernel

    @property
    def floor(self) -> Array:
        return jnp.asarray(0 if self.kernel.definite else -1, self.x.dtype)

    def diagonal(self) -> Float[Array, " n"]:
        """w_i^2 k(x_i, x_i)."""
        return self.weights**2 * self.kernel.diagonal(self.x)

    def rows(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        """w_i w_j k(x_i, x_j) for the given i, with no rounding in the distance from i to i."""
        x, weights = jnp.asarray(self.x)[indices], jnp.asarray(self.weights)[indices]
        itself = indices[:, None] == jnp.arange(len(self.x))[None]
        gram = jnp.where(itself, self.kernel.diagonal(x)[:, None], self.kernel.gram(x, self.x))
        return weights[:, None] * self.weights[None] * gram

    def check(self, new: Any) -> Any:
        return as_rows("x", new, self.x.shape[1])

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        if isinstance(new, jax.Array) or isinstance(self.x, jax.core.Tracer):
            return _extend(self, (new - jnp.asarray(self.origin)[None]).astype(self.x.dtype), block)
        # On the host the origin comes off in float64, and padding saves compiling.
        parts = []
        for start in range(0, new.shape[0], height := max(512, 2**24 // new.shape[1])):
            x = new[start : start + height] - np.asarray(self.origin, float)
            x = np.clip(x, -(limit := np.finfo(self.x.dtype).max), limit).astype(self.x.dtype)
            padded = _extend(self, pad_rows(x, padded_size(len(x)) if len(x) > 1 else 1), block)
            parts.append([np.asarray(part)[: len(x)] for part in padded])
        log_degrees, means = map(np.concatenate, zip(*parts, strict=True))
        return log_degrees, means


def centered_points(x: ArrayLike, kernel: Kernel, sample_weight: ArrayLike | None) -> Points:
    """Points for the pure builders, moved to their mean if the kernel allows."""
    if not isinstance(x, jax.Array):
        x = np.asarray(x)
    if x.ndim != 2:
        raise ValueError(f"x has shape {x.shape}; reshape it to (points, dimensions).")
    dtype = float_type(x)
    weights = jnp.ones(len(x), dtype) if sample_weight is None else jnp.asarray(sample_weight, dtype)
    if weights.shape != x.shape[:1]:
        raise ValueError(f"sample_weight has shape {weights.shape}; give one a row ({len(x)}).")
    return _center(jnp.asarray(x, dtype), kernel, weights)


@jax.jit
def _center(x: Array, kernel: Kernel, weights: Array) -> Points:
    present = weights[:, None] > 0
    mean = jnp.where(present, x, 0).sum(0) / jnp.maximum(present.sum(), 1)
    origin = mean if isinstance(kernel, Radial) else jnp.zeros_like(mean)
    return Points(weights, jnp.where(present, x, mean[None]) - origin[None], origin, kernel)


@jax.jit
def _extend(points: Points, new: Array, block: Array) -> tuple[Array, Array]:
    def tile(x: Array) -> tuple[Array, Array]:
        logs = points.kernel.log_gram(x, points.x) + jnp.log(points.weights)[None]
        peak = jnp.nan_to_num(logs.max(1), nan=0, neginf=0)
        scaled = jnp.nan_to_num(jnp.exp(logs - peak[:, None]))
        totals = scaled.sum(1)
        means = matmul(scaled, block) / jnp.where(totals > 0, totals, 1)[:, None]
        return peak + jnp.log(totals), means

    return map_tiles(tile, len(points.x), new)
