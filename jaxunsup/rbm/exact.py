"""Exact partition functions and gradients, by enumerating the smaller layer."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxunsup.rbm.masks import apply_mask
from jaxunsup.rbm.model import RBM, Mask, Parameters, hidden_log_density, marginal_energy
from jaxunsup.rbm.units import Bernoulli

MAX_UNITS = 25
_BLOCK_ENTRIES = 2**18


def n_enumerated(model: RBM) -> int:
    """The number of units to sum over. Only a Bernoulli visible layer can be the one."""
    binary = isinstance(model.units, Bernoulli)
    return min(model.n_visible, model.n_hidden) if binary else model.n_hidden


def cost(model: RBM, n_sizes: int = 1) -> int:
    """The number of exponentials in an exact log Z."""
    n_units = n_enumerated(model)
    return 2**n_units * (model.n_visible + model.n_hidden - n_units + n_sizes)


def log_partitions(model: RBM, sizes: Float[Array, " sizes"]) -> Float[Array, " sizes"]:
    """log Z = log sum_h exp(size * g(h)) of an unmasked model for each size, in bounded memory."""
    n_units = n_enumerated(model)
    if n_units > MAX_UNITS:
        raise ValueError(
            f"An exact sum over {n_units} units is out of reach, as the limit is {MAX_UNITS}; "
            'use method="ais", or a sampler.'
        )
    if n_units < model.n_hidden:
        model = RBM(model.weights.T, model.hidden_bias, model.visible_bias)
    rows = max(_BLOCK_ENTRIES // (model.n_visible + len(sizes)), 2 ** (n_units // 2))
    block = 2 ** min(n_units, rows.bit_length() - 1)

    @jax.checkpoint  # So that the gradient is in bounded memory too.
    def part(first: Array) -> Array:
        codes = first + jnp.arange(block)
        h = (codes[:, None] >> jnp.arange(n_units)[None]) & 1
        density = hidden_log_density(model, h.astype(model.dtype))
        return jax.nn.logsumexp(sizes[:, None] * density[None], -1)

    return jax.nn.logsumexp(jax.lax.map(part, jnp.arange(0, 2**n_units, block)), 0)


def row_shares(v: Array, sample_weight: Any, dtype: Any) -> tuple[Array, Array]:
    """A batch with its absent rows blanked, and weights that sum to 1 (to 0 if all are absent)."""
    if v.ndim != 2:
        raise ValueError(f"The batch has shape {v.shape}; it must be a table of rows and columns.")
    if sample_weight is None:
        return v, jnp.full(len(v), 1 / len(v), dtype)
    weights = jnp.asarray(sample_weight, dtype)
    total = jnp.maximum(weights.sum(), jnp.finfo(dtype).tiny)
    return jnp.where(weights[:, None] > 0, v, 0), weights / total


def _log_probabilities(model: RBM, v: Array, mask: Mask) -> Array:
    """log P(v | theta * m) of each row, where rows may have masks of their own."""
    if mask.weights is not None and jnp.ndim(mask.weights) == 3:
        mask = mask.replace(weights=jnp.repeat(mask.weights, len(v) // len(mask.weights), 0))
    ranks = {"visible": 2, "hidden": 2, "weights": 3}
    own = {
        name: rows
        for name, rank in ranks.items()
        if (rows := getattr(mask, name)) is not None and jnp.ndim(rows) == rank
    }
    if own:
        one = lambda v, own: _log_probabilities(model, v[None], mask.replace(**own))  # noqa: E731
        return jax.vmap(one)(v, own)[:, 0]
    network = apply_mask(model, mask)
    t = network.encode(v)
    sizes = model.units.size(t if model.units.replicated else t[:1])
    return -marginal_energy(network, t) - log_partitions(network, sizes)


@jax.jit
def exact_gradient(
    model: RBM, v: Array, mask: Mask | None = None, sample_weight: Any = None
) -> Parameters:
    """The gradient of -mean log P(v | theta * m) over rows v (rows, columns), by enumeration.

    >>> model = RBM(jnp.zeros((2, 1)), jnp.zeros(2), jnp.zeros(1))
    >>> exact_gradient(model, jnp.array([[1, 0]])).visible_bias.tolist()
    [-0.5, 0.5]
    """
    v, shares = row_shares(v, sample_weight, model.dtype)

    def loss(parameters: Parameters) -> Array:
        log_p = _log_probabilities(model.with_parameters(parameters), v, mask or model.keep)
        return -(shares * log_p).sum()

    return jax.grad(loss)(model.parameters)
