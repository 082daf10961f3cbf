"""Estimates of log Z and of the likelihood at a fixed budget, with their errors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from jaxunsup.core import annealing, loop
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import ais, exact, noise
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.masks import apply_mask, draw_mask
from jaxunsup.rbm.model import RBM, Mask, marginal_energy

_LEAST_EFFECTIVE_SHARE = 1 / 3
_LARGEST_GAP = 1.0


class Estimate(Pytree):
    """A value with its Monte Carlo standard error, which is 0 if nothing was sampled.

    - `reverse`, `reverse_stderr`: the same quantity by reverse AIS from rows of the data, or NaN.
      AIS tends to flatter a model, and reverse AIS to do the opposite.
    - `effective_sample_size`: of the AIS chains; infinite for an exact sum.
    - `converged`: a third of the chains are effective, and reverse AIS is within 1 nat, give or
      take two standard errors. A mode that neither direction visits goes unseen.
    - `method`: "exact" or "ais".
    - `average`: how masks were treated, or None for a model that has none.
    """

    value: Any
    stderr: Any
    reverse: Any
    reverse_stderr: Any
    effective_sample_size: Any
    converged: Any
    n_temperatures: Any
    method: str = struct.field(pytree_node=False)
    average: str | None = struct.field(pytree_node=False)

    def _summary(self) -> list[str]:
        error = f" +- {self.stderr:.2g}" if self.stderr else ""
        checks = ("reverse", "converged") if self.method == "ais" else ()
        return [f"{self.value:.6g}{error}", *self._named("method", "average", *checks)]


class Question(Pytree):
    """The networks to score, one for each mask, and the rows to score them on.

    The answer is the mean over rows of `sign * log Z(size) - energies`, averaged over networks.
    `rows` (networks, chains, columns) are where reverse AIS starts. `energy_error` is the standard
    error of the mean energy, if that was sampled.
    """

    networks: RBM
    masks: Mask | None
    base_bias: Array
    sizes: Array
    shares: Array
    energies: Array
    rows: Any
    sign: int = struct.field(pytree_node=False)
    average: str | None = struct.field(pytree_node=False)
    energy_error: Any = 0.0


@partial(jax.jit, static_argnames=("average", "n_masks", "n_chains", "of_rows"))
def pose(
    key: Array,
    model: RBM,
    data: Dataset | None,
    length: Any,
    *,
    average: str | None,
    n_masks: int,
    n_chains: int,
    of_rows: bool,
) -> Question:
    """Ask for the likelihood of the data if `of_rows`, and else for log Z at `length`."""
    base = model
    if data is not None:
        bias = model.units.base_bias(data.average(model.encode), data.n_rows)
        base = model.replace(visible_bias=bias.astype(model.dtype))

    def masked(number: Array) -> tuple[RBM, Mask | None, Array]:
        random = average in ("expected", "mixture")
        mask = draw_mask(noise.stream(noise.stream(key, 0), number), model) if random else None
        network = apply_mask(model, mask).replace(support=None)
        return network, mask, apply_mask(base, mask).visible_bias

    networks, masks, base_bias = jax.vmap(masked)(jnp.arange(n_masks))
    sizes, shares = jnp.full(1, length, model.dtype), jnp.ones(1, model.dtype)
    energies, rows = jnp.zeros((n_masks, 1), model.dtype), None
    if data is not None and (of_rows or not model.units.replicated):
        n_reverse = max(2, n_chains // 3)  # Their logarithms are averaged, which is far less noisy.
        rows = data.batch(noise.stream(key, 1), 0, n_masks * n_reverse)
        rows = rows.reshape(n_masks, n_reverse, -1)
    if data is not None and of_rows:
        each = jax.vmap(
            lambda network, v: marginal_energy(network, network.encode(v)), (0, None), 1
        )
        energies = data.map(partial(each, networks)).T
        shares = data.shares.astype(model.dtype)
        if model.units.replicated:
            sizes = data.map(lambda v: model.units.size(model.encode(v)))
    sign = -1 if of_rows else 1
    return Question(networks, masks, base_bias, sizes, shares, energies, rows, sign, average)


@jax.jit
def enumerate_states(question: Question) -> Estimate:
    """Answer by exact sums."""
    log_z = jax.lax.map(partial(exact.log_partitions, sizes=question.sizes), question.networks)
    value, stderr = _over_masks(question, log_z)
    nan = jnp.full_like(value, jnp.nan)
    return Estimate(value, stderr, nan, nan, jnp.inf, True, 0, "exact", question.average)


def anneal(
    key: Array,
    question: Question,
    n_chains: int,
    n_temperatures: Any,
    run: Callable[..., loop.Outcome] = loop.run,
) -> Estimate:
    """Answer by AIS, with `n_chains` for each network."""
    networks, base_bias, longest = question.networks, question.base_bias, _longest(question.sizes)
    weights = ais.anneal(
        key, networks, base_bias, longest, question.rows, n_chains, n_temperatures, run
    )
    return _from_weights(question, weights, n_temperatures)


_longest = jax.jit(jnp.max)


def _over_masks(question: Question, log_z: Array) -> tuple[Array, Array]:
    """The answer, given log Z (networks, sizes), and its error from all but log Z."""
    values = question.sign * log_z - question.energies
    if question.average == "mixture":
        mixed = annealing.log_mean_exp(values, 0)
        value = matmul(mixed, question.shares)
        influence = matmul(jnp.exp(values - mixed[None]), question.shares)
    else:
        influence = matmul(values, question.shares)
        value = influence.mean()
    if len(values) == 1:  # With several masks, their spread already holds all other noise.
        return value, jnp.asarray(question.energy_error, value.dtype)
    return value, influence.std() / math.sqrt(len(values) - 1)


@jax.jit
def _from_weights(question: Question, weights: ais.Weights, n_temperatures: Any) -> Estimate:
    def at(sizes: Array, values: Array) -> Array:
        return jnp.interp(sizes, weights.lengths, values) if len(values) > 1 else values

    ladder = annealing.log_mean_exp(weights.forward)
    value, stderr = _over_masks(question, jax.vmap(partial(at, question.sizes))(ladder))
    # Each length counts as much as the rows that it stands for.
    used = jax.grad(lambda x: (question.shares * at(question.sizes, x)).sum())(ladder[0])
    errors, effective = annealing.precision(
        matmul(used, jnp.exp(weights.forward - ladder[..., None]))
    )
    if len(ladder) == 1:
        stderr = jnp.hypot(stderr, errors[0])
    n_chains = len(ladder) * weights.forward.shape[-1]
    converged = effective.sum() >= _LEAST_EFFECTIVE_SHARE * n_chains

    gap = gap_error = jnp.full_like(value, jnp.nan)
    if weights.reverse is not None:
        gaps = weights.reverse - jax.vmap(at)(weights.reverse_lengths, ladder)
        gap, gap_error = gaps.mean(), gaps.std() / math.sqrt(gaps.size - 1)
        noise_level = jnp.sqrt(gap_error**2 + jnp.mean(errors**2) / len(ladder))
        converged &= abs(gap) <= _LARGEST_GAP + 2 * jnp.minimum(noise_level, _LARGEST_GAP / 4)
    return Estimate(
        value=value,
        stderr=stderr,
        reverse=value + question.sign * gap,
        reverse_stderr=gap_error if len(ladder) == 1 else jnp.hypot(stderr, gap_error),
        effective_sample_size=effective.sum(),
        converged=converged,
        n_temperatures=n_temperatures,
        method="ais",
        average=question.average,
    )
