"""Estimates of the likelihood's gradient: the data's statistics against the model's."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from jaxunsup.core.checks import as_count
from jaxunsup.core.precision import einsum, matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import exact, gibbs, noise
from jaxunsup.rbm.arrays import gated, like
from jaxunsup.rbm.gibbs import Chains
from jaxunsup.rbm.masks import draw_mask
from jaxunsup.rbm.model import RBM, Mask, Parameters, visible_field


class Particles(Pytree):
    """What a sampler carries between updates: hidden states (..., rows, hidden), if any."""

    hidden: Any
    base_bias: Array
    count: Array


class Sampler(Pytree):
    """A negative phase. A new one defines `draw`, and `start` if it carries states."""

    def start(self, h: Array) -> Array | None:
        """The first hidden states, from those (rows, hidden) of a batch."""
        return None

    def draw(
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, Array | None]:
        """A sample for each row of the data, of its size and under its mask; and new states."""
        raise NotImplementedError

    def gradient(
        self, key: Array, model: RBM, v: Array, shares: Array, particles: Particles, mask: Mask
    ) -> tuple[Parameters, Particles]:
        """The gradient of -sum shares * log P(v | theta * m), and the particles to go on from."""
        data = gibbs.chains_at(model, model.encode(v), mask)
        # Rows take chains in order of size, so that a chain's size changes little between updates.
        rank = order = None
        if model.units.replicated and particles.hidden is not None:
            order = jnp.argsort(model.units.size(data.statistics))
            rank = jnp.argsort(order)
        particles = particles.replace(hidden=_reordered(particles.hidden, rank))
        samples, hidden = self.draw(noise.stream(key, 0), model, data, particles, mask)
        gradient = _contrast(model, data, samples, shares, mask)
        learned = _units_gradient(noise.stream(key, 1), model, v, data, samples, shares, mask)
        particles = particles.replace(hidden=_reordered(hidden, order), count=particles.count + 1)
        return Parameters(*gradient, learned), particles

    def check(self) -> None:
        """On the host: refuse settings that are out of range."""


class ContrastiveDivergence(Sampler, kw_only=True):
    """CD-k: `n_steps` of Gibbs sampling from the batch itself."""

    n_steps: int = struct.field(pytree_node=False, default=1)

    def draw(
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, None]:
        return gibbs.sweeps(key, model, data, self.n_steps, mask), None

    def check(self) -> None:
        as_count("n_steps", self.n_steps)


class Persistent(ContrastiveDivergence, kw_only=True):
    """PCD-k: `n_steps` of Gibbs sampling on chains that go on from one update to the next."""

    def start(self, h: Array) -> Array:
        return h

    def draw(  # type: ignore[override]
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, Array]:
        size = model.units.size(data.statistics)
        chains = gibbs.sample_visible(noise.stream(key, 0), model, particles.hidden, size, mask)
        chains = gibbs.sweeps(noise.stream(key, 1), model, chains, self.n_steps - 1, mask)
        return chains, gibbs.sample_hidden(noise.stream(key, 2), chains.inputs)


class Tempering(Sampler, kw_only=True):
    """Parallel tempering: persistent chains at `n_temperatures` even steps of beta, up to 1.

    Neighbours swap states, in even and odd pairs by turns, so that the chains at beta 1 move
    between modes that Gibbs sampling alone never leaves.
    """

    n_temperatures: int = struct.field(pytree_node=False, default=10)

    def start(self, h: Array) -> Array:
        return jnp.stack([h] * self.n_temperatures)

    def draw(
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, Array]:
        path = gibbs.Tempered(model, particles.base_bias, mask)
        size = like(particles.hidden[..., 0], model.units.size(data.statistics))
        level = jnp.arange(self.n_temperatures)
        beta = like(size, np.linspace(1, 0, self.n_temperatures, endpoint=False)[:, None])
        chains = path.sample_visible(noise.stream(key, 0), particles.hidden, size, beta)

        partner = jnp.clip(level + 1 - 2 * ((level + particles.count) % 2), 0, len(level) - 1)
        gain = path.log_density(chains, beta[partner]) - path.log_density(chains, beta)
        chance = noise.uniform(noise.stream(key, 1), size.shape, size.dtype)
        swap = chance[jnp.minimum(level, partner)] < jnp.exp(gain + gain[partner])
        inputs = jnp.where(swap[..., None], chains.inputs[partner], chains.inputs)
        hidden = gibbs.sample_hidden(noise.stream(key, 2), beta[..., None] * inputs)
        return Chains(chains.statistics[0], chains.inputs[0]), hidden

    def check(self) -> None:
        as_count("n_temperatures", self.n_temperatures, 2)


class Exact(Sampler):
    """No sampling: the exact gradient, whose cost doubles with each unit of the smaller layer."""

    def gradient(
        self, key: Array, model: RBM, v: Array, shares: Array, particles: Particles, mask: Mask
    ) -> tuple[Parameters, Particles]:
        return exact.exact_gradient(model, v, mask, shares), particles


@partial(jax.jit, static_argnames="n_steps")
def cd_gradient(
    key: Array,
    model: RBM,
    v: Array,
    n_steps: int = 1,
    mask: Mask | None = None,
    sample_weight: Any = None,
) -> Parameters:
    """The CD-k estimate of the gradient of -mean log P(v), for rows v (rows, columns).

    It is grad F(v) - grad F(v'), where v' is `n_steps` of Gibbs sampling from v. One mask serves
    both terms and every step. With none given, it is drawn at the model's keep rates.

    >>> model = RBM(jnp.zeros((6, 2)), jnp.zeros(6), jnp.zeros(2))
    >>> cd_gradient(jax.random.key(0), model, jnp.ones((10, 6))).weights.shape
    (6, 2)
    """
    v, shares = exact.row_shares(v, sample_weight, model.dtype)
    mask = mask or draw_mask(noise.stream(key, 2), model, len(v))
    particles = Particles(None, model.visible_bias, jnp.zeros((), int))
    sampler = ContrastiveDivergence(n_steps=n_steps)
    return sampler.gradient(key, model, v, shares, particles, mask)[0]


def _reordered(hidden: Any, order: Array | None) -> Any:
    return hidden if order is None else hidden[..., order, :]


def _contrast(
    model: RBM, data: Chains, samples: Chains, shares: Array, mask: Mask
) -> tuple[Array, Array, Array]:
    """The gradients of W, b and c. Both phases are stacked, to share one matrix product."""
    n_groups = len(mask.weights) if mask.weights is not None and jnp.ndim(mask.weights) == 3 else 1

    def stack(first: Array, second: Array) -> Array:
        groups = [x.reshape(n_groups, -1, *x.shape[1:]) for x in (first, second)]
        return jnp.concatenate(groups, 1).reshape(-1, *first.shape[1:])

    phases = data, samples
    signed = stack(-shares, shares)
    t = stack(*(gated(phase.statistics, mask.visible) for phase in phases))
    h = stack(*(gated(jax.nn.sigmoid(phase.inputs), mask.hidden) for phase in phases))
    h *= signed[:, None]
    if n_groups == 1:
        weights = gated(einsum("rv,rh->vh", t, h), mask.weights)
    else:
        groups = (x.reshape(n_groups, -1, x.shape[-1]) for x in (t, h))
        weights = (einsum("grv,grh->gvh", *groups) * mask.weights).sum(0)
    return weights, matmul(signed, t), matmul(model.units.size(t), h)


def _units_gradient(
    key: Array, model: RBM, v: Array, data: Chains, samples: Chains, shares: Array, mask: Mask
) -> dict[str, Array]:
    """The gradient of the units' own parameters: that of -log P(v | h), with h held fixed."""
    if not model.units.learned:
        return {}
    data_field = visible_field(model, jax.nn.sigmoid(data.inputs), mask)
    sample_field = visible_field(model, gibbs.sample_hidden(key, samples.inputs), mask)

    def loss(learned: dict[str, Array]) -> Array:
        units = model.units.replace(**learned)
        t = model.replace(units=units).encode(v)
        fit = units.log_base(t) + (t * data_field).sum(-1)
        return matmul(shares, units.size(t) * units.log_normalizer(sample_field) - fit)

    return jax.grad(loss)(model.parameters.units)
