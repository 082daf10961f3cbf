"""Annealed importance sampling (AIS) along any path of densities f_beta, for beta in [0, 1].

Chains drawn from f_0 end with weights w whose mean is Z_1 / Z_0. Chains drawn from f_1 and run in
reverse end with weights whose mean is Z_0 / Z_1. So, in expectation, the logarithm of the first
understates log Z_1 and that of the second overstates it.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxunsup.core import loop
from jaxunsup.core.pytree import Pytree


@runtime_checkable
class Path(Protocol):
    """A pytree that describes the densities between a tractable one and the target."""

    def log_density(self, chains: Any, beta: Array) -> Array:
        """log f_beta of each chain, without its normalizer or any factor that is free of beta."""

    def transition(self, key: Array, chains: Any, beta: Array) -> Any:
        """Move each chain by a kernel that is reversible under f_beta."""


class Annealing(Pytree):
    """Chains and their log weights after `count` temperatures."""

    chains: Any
    log_weights: Array
    count: Array


def step(
    key: Array, state: Annealing, path: Path, n_temperatures: ArrayLike, reverse: ArrayLike
) -> tuple[Annealing, None]:
    """Reweight the chains to the next temperature, and move them there."""

    def beta(count: Array) -> Array:
        done = count.astype(state.log_weights.dtype) / n_temperatures
        return jnp.where(reverse, 1 - done, done)

    old, new = beta(state.count), beta(state.count + 1)
    gain = path.log_density(state.chains, new) - path.log_density(state.chains, old)
    chains = path.transition(key, state.chains, new)
    return Annealing(chains, state.log_weights + gain, state.count + 1), None


def anneal(
    key: Array,
    path: Path,
    chains: Any,
    n_temperatures: ArrayLike,
    *,
    reverse: bool = False,
    n_records: int = 1,
    run: Callable[..., loop.Outcome] = loop.run,
) -> tuple[Any, Any]:
    """The final chains, and their log weights at `n_records` evenly spaced temperatures.

    The temperatures are evenly spaced too: a path that needs another schedule warps beta itself.
    It is pure, unless `run` is `loop.drive`.
    """
    outcome = run(
        step,
        key,
        _start(path, chains),
        loop.even_stops(n_temperatures, n_records),
        (path, n_temperatures, reverse),
        observe=lambda state: {"log_weights": state.log_weights},
    )
    return outcome.state.chains, outcome.history["log_weights"]


@jax.jit
def _start(path: Path, chains: Any) -> Annealing:
    log_weights = jnp.zeros_like(path.log_density(chains, jnp.asarray(0.0)))
    return Annealing(chains, log_weights, jnp.zeros((), int))


def log_mean_exp(log_weights: Array, axis: int = -1) -> Array:
    """log mean(w), the AIS estimate of log(Z_1 / Z_0)."""
    return jax.nn.logsumexp(log_weights, axis) - math.log(log_weights.shape[axis])


def precision(
    relative_weights: Float[Array, "*batch chains"],
) -> tuple[Float[Array, " *batch"], Float[Array, " *batch"]]:
    """The standard error of log mean(w) and the effective sample size, from w / mean(w).

    >>> stderr, size = precision(jnp.array([2.0, 2.0, 0.0, 0.0]))
    >>> float(size)
    2.0
    """
    n_chains, variance = relative_weights.shape[-1], relative_weights.var(-1)
    return jnp.sqrt(variance / (n_chains - 1)), n_chains / (1 + variance)
