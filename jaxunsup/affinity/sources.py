"""What an affinity was made from, which is what extends it to new points."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxunsup.affinity.kernels import FEW_DIMENSIONS, Kernel, Radial
from jaxunsup.affinity.tables import as_points, densify, distance_tiles, pack, shift, spans, unpack
from jaxunsup.affinity.tiles import map_tiles
from jaxunsup.core.checks import Rows, float_type
from jaxunsup.core.padding import pad_rows, padded_size
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.tracing import has_tracers


class Source(Pytree):
    """Gives k(x, X_j) between a new point x and each training point X_j of weight w_j."""

    weights: Any

    def check(self, new: Any) -> Rows:
        """The user's new points, checked on the host."""
        raise NotImplementedError

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        """For each new point, log d = log sum_j w_j k(x, X_j), and sum_j w_j k(x, X_j) block_j / d.

        Both are found in log space, so a far point follows its nearest training points.
        """
        raise NotImplementedError

    def coordinates(self) -> Rows | None:
        """The training points, if there are any to measure distances between."""
        return None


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
        """w_i w_j k(x_i, x_j) for the given i."""
        weights = jnp.asarray(self.weights)
        return weights[indices, None] * weights[None] * self.gram(indices)

    def gram(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        """k(x_i, x_j) for the given i, with no rounding in the distance from i to i."""
        x = jnp.asarray(self.x)[indices]
        gram = self.kernel.gram(x, self.x)
        if x.shape[1] <= FEW_DIMENSIONS:
            return gram
        itself = indices[:, None] == jnp.arange(len(self.x))[None]
        return jnp.where(itself, self.kernel.diagonal(x)[:, None], gram)

    def check(self, new: Any) -> Rows:
        return as_points(new, self.x.shape[1])

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        if has_tracers(self, new, block):
            x = jnp.asarray(new) - jnp.asarray(self.origin)[None]
            return _extend(self, x.astype(self.x.dtype), block)
        # On the host the origin comes off in float64, and padding saves compiling.
        parts = []
        for span in spans(new.shape[0], new.shape[1], 2**24):
            rows = densify(shift(new[span], np.asarray(self.origin, float), dtype=self.x.dtype))
            padded = pad_rows(rows, padded_size(len(rows)) if len(rows) > 1 else 1)
            parts.append([np.asarray(part)[: len(rows)] for part in _extend(self, padded, block)])
        return _stack(parts)

    def coordinates(self) -> Rows:
        return np.asarray(self.x)


class HostPoints(Source):
    """A kernel, and points that stay on the host, in their own type, and may be sparse."""

    x: Any
    origin: Any
    kernel: Kernel

    def log_tiles(self, new: Rows) -> Iterator[tuple[slice, np.ndarray]]:
        """log k(x, X_j), for a few new points at a time."""
        kernel, x = self.kernel, unpack(self.x)
        if isinstance(kernel, Radial):
            moved = (shift(rows, self.origin, kernel.sigma) for rows in (new, x))
            return ((span, kernel.log_profile(tile)) for span, tile in distance_tiles(*moved))

        def tile(rows: Rows) -> np.ndarray:
            parts = (x[span] for span in spans(x.shape[0], x.shape[1], 2**18))
            return np.hstack([_log_gram(kernel, densify(rows), densify(part)) for part in parts])

        return ((span, tile(new[span])) for span in spans(new.shape[0], max(x.shape), 2**19))

    def gram(self, indices: np.ndarray) -> np.ndarray:
        """k among some of the points, stopping short of the slow subnormal numbers."""
        sample = unpack(self.x)[indices]
        tiles = self.replace(x=pack(sample)).log_tiles(sample)
        return np.concatenate([np.exp(np.maximum(logs, -100)) for _, logs in tiles])

    def check(self, new: Any) -> Rows:
        return as_points(new, self.x.shape[1])

    def extend(self, new: Any, block: Any) -> tuple[Any, Any]:
        offsets = log_weights(self.weights)
        tiles = (softmax_rows(logs + offsets, np) for _, logs in self.log_tiles(new))
        return _stack([(log_degrees, shares @ block) for log_degrees, shares in tiles])

    def coordinates(self) -> Rows:
        return unpack(self.x)


def extend(source: Source | None, x: Any, block: Any) -> tuple[Any, Any]:
    """`source.extend` for the user's points, which are checked unless they are being traced."""
    source = required(source)
    if has_tracers(source, x, block):
        if not isinstance(source, Points):
            raise TypeError(
                "x or the affinity is traced, but a front door's affinity extends on the host; "
                "under jit or vmap, use affinity.dense, blocked or low_rank."
            )
        return source.extend(x, block)
    return source.extend(source.check(x), np.asarray(block)[: len(source.weights)])


def required(source: Source | None) -> Source:
    if source is None:
        raise ValueError("The affinity does not extend to new points; make it with a builder.")
    return source


def log_weights(weights: Any) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(weights)


def softmax_rows(logs: Any, xp: Any) -> tuple[Any, Any]:
    """Each row's log sum exp and softmax, in NumPy or JAX. A row of no mass has a softmax of 0."""
    peak = xp.nan_to_num(logs.max(1), nan=0, neginf=0)
    scaled = xp.nan_to_num(xp.exp(logs - peak[:, None]))
    totals = scaled.sum(1)
    safe = xp.where(totals > 0, totals, 1)
    return xp.where(totals > 0, peak + xp.log(safe), -xp.inf), scaled / safe[:, None]


def centered_points(x: ArrayLike, kernel: Kernel, sample_weight: ArrayLike | None) -> Points:
    """Points for the pure builders, moved to their mean if the kernel allows."""
    if not isinstance(x, jax.Array):
        x = np.asarray(x)
    if x.ndim != 2:
        raise ValueError(f"x has shape {x.shape}; reshape it to (points, dimensions).")
    dtype = float_type(x)
    weights = (
        jnp.ones(len(x), dtype) if sample_weight is None else jnp.asarray(sample_weight, dtype)
    )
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
        log_degrees, shares = softmax_rows(logs, jnp)
        return log_degrees, matmul(shares, block)

    return map_tiles(tile, len(points.x), new)


@jax.jit
def _log_gram(kernel: Kernel, x: Array, y: Array) -> Array:
    return kernel.log_gram(x.astype(float_type(y)), y.astype(float_type(y)))


def _stack(parts: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    log_degrees, means = map(np.concatenate, zip(*parts, strict=True))
    return log_degrees, means
