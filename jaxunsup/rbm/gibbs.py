"""The conditionals, and block Gibbs sampling at any temperature."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import gated, like, softplus
from jaxunsup.rbm.model import RBM, Hidden, Mask, hidden_input, visible_field
from jaxunsup.rbm.units import Layer, PerRow


@jax.jit
def hidden_means(model: RBM, v: Array, mask: Mask | None = None) -> Array:
    """P(h = 1 | v) = sigmoid(size * c + W't), from (..., columns) to (..., hidden).

    >>> hidden_means(RBM(jnp.zeros((3, 1)), jnp.zeros(3), jnp.zeros(1)), jnp.ones(3)).tolist()
    [0.5]
    """
    return jax.nn.sigmoid(hidden_input(model, model.encode(v), mask))


@jax.jit
def visible_means(model: RBM, h: Array, mask: Mask | None = None) -> Array:
    """E[v | h], from (..., hidden) to (..., columns).

    For word counts it is the distribution of one word, and for categories the likeliest codes.

    >>> visible_means(RBM(jnp.zeros((2, 1)), jnp.zeros(2), jnp.zeros(1)), jnp.ones(1)).tolist()
    [0.5, 0.5]
    """
    field = visible_field(model, h.astype(model.dtype), mask)
    return model.units.decode(model.units.mean(field))


class Chains(Pytree):
    """Visible statistics t, with the input x that they give the hidden units."""

    statistics: Array
    inputs: Array


def chains_at(model: RBM, t: Layer, mask: Mask | None = None) -> Chains:
    return Chains(t, hidden_input(model, t, mask))


def sample_hidden(key: Array, x: Hidden) -> Hidden:
    """Draw hidden units from their inputs."""
    return noise.bernoulli(key, jax.nn.sigmoid(x))


def sample_visible(key: Array, model: RBM, h: Hidden, size: PerRow, mask: Mask | None) -> Chains:
    """Draw rows of the given sizes from P(v | h)."""
    return chains_at(model, model.units.sample(key, visible_field(model, h, mask), size), mask)


def sweeps(key: Array, model: RBM, chains: Chains, n_steps: ArrayLike, mask: Mask | None) -> Chains:
    """Draw h given v and then v given h, `n_steps` times."""
    size = model.units.size(chains.statistics)

    def sweep(count: Any, chains: Chains) -> Chains:
        h = sample_hidden(noise.stream(key, 2 * count), chains.inputs)
        return sample_visible(noise.stream(key, 2 * count + 1), model, h, size, mask)

    if isinstance(n_steps, int) and n_steps <= 1:  # Outside a loop it fuses with its neighbours.
        return sweep(0, chains) if n_steps else chains
    return jax.lax.fori_loop(0, n_steps, sweep, chains)


@jax.jit
def gibbs_chain(
    key: Array, model: RBM, v: Array, n_steps: ArrayLike = 1, mask: Mask | None = None
) -> Array:
    """The rows (..., columns) that `n_steps` of block Gibbs sampling lead to from v.

    >>> model = RBM(jnp.zeros((3, 2)), jnp.full(3, 30.0), jnp.zeros(2))
    >>> gibbs_chain(jax.random.key(0), model, jnp.zeros((1, 3)), 10).tolist()
    [[1.0, 1.0, 1.0]]
    """
    chains = sweeps(key, model, chains_at(model, model.encode(v), mask), n_steps, mask)
    return model.units.decode(chains.statistics)


class Tempered(Pytree):
    """The models from independent units with `base_bias` (beta 0) to `model` (beta 1).

    Their energies are linear in beta, which is a scalar or has the shape of the rows. It is a path
    for `core.annealing`, and the ladder of parallel tempering.
    """

    model: RBM
    base_bias: Array
    mask: Mask | None = None

    def log_density(self, chains: Chains, beta: Array) -> Array:
        """It leaves out the terms that are the same at every beta."""
        t, beta = chains.statistics, like(chains.inputs[..., 0], beta)
        kept = gated(t, (self.mask or self.model.keep).visible)
        lead = matmul(kept, self.model.visible_bias) - matmul(t, self.base_bias)
        return softplus(beta[..., None] * chains.inputs).sum(-1) + beta * lead

    def sample_visible(self, key: Array, h: Hidden, size: PerRow, beta: Any) -> Chains:
        field = visible_field(self.model, h, self.mask)
        base = like(field, self.base_bias)
        t = self.model.units.sample(key, base + like(size, beta)[..., None] * (field - base), size)
        return chains_at(self.model, t, self.mask)

    def transition(self, key: Array, chains: Chains, beta: Array) -> Chains:
        size = self.model.units.size(chains.statistics)
        h = sample_hidden(noise.stream(key, 0), like(size, beta)[..., None] * chains.inputs)
        return self.sample_visible(noise.stream(key, 1), h, size, beta)

    def start(self, key: Array, size: PerRow) -> Chains:
        """Exact draws at beta 0."""
        field = jnp.broadcast_to(self.base_bias, (*size.shape, self.model.n_visible))
        return chains_at(self.model, self.model.units.sample(key, field, size), self.mask)
