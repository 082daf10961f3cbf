"""Negative phases: ways to draw the samples that the gradient contrasts with the data."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from jaxunsup.core.checks import as_count
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import contrast, exact, gibbs, noise
from jaxunsup.rbm.arrays import like
from jaxunsup.rbm.contrast import Batch
from jaxunsup.rbm.gibbs import Chains
from jaxunsup.rbm.masks import draw_mask
from jaxunsup.rbm.model import RBM, Mask, Parameters, hidden_log_density

_N_EXCHANGES = 20


class Particles(Pytree):
    """What a sampler carries between updates: hidden states (..., rows, hidden), if any."""

    hidden: Any = None
    base_bias: Any = None
    count: Any = 0


class Sampler(Pytree):
    """A negative phase. A new one defines `draw`, and `start` if it carries states."""

    gain: ClassVar[float] = 1.0
    """How many times a hidden unit counts in the visible units' field. Centring must know."""

    def start(self, h: Array, base_bias: Array) -> Particles:
        """The first particles, given a batch's hidden states and the data's independent model."""
        return Particles()

    def draw(
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, Array | None]:
        """A sample for each row of the data, of its size and under its mask; and new states."""
        raise NotImplementedError

    def gradient(
        self, key: Array, model: RBM, batch: Batch, particles: Particles
    ) -> tuple[Parameters, Particles]:
        """The gradient of -sum shares * log P(v | theta * m), and the particles to go on from."""
        data = batch.data
        # Rows take chains in order of size, so that a chain's size changes little between updates.
        rank = order = None
        if model.units.replicated and particles.hidden is not None:
            order = jnp.argsort(model.units.size(data.statistics))
            rank = jnp.argsort(order)
        particles = particles.replace(hidden=_reordered(particles.hidden, rank))
        samples, hidden = self.draw(noise.stream(key, 0), model, data, particles, batch.mask)
        gradient = contrast.gradient(noise.stream(key, 1), model, batch, samples)
        particles = particles.replace(hidden=_reordered(hidden, order), count=particles.count + 1)
        return gradient, particles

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

    def start(self, h: Array, base_bias: Array) -> Particles:
        return Particles(h)

    def draw(  # type: ignore[override]
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, Array]:
        h, size = particles.hidden, model.units.size(data.statistics)
        if model.units.replicated:
            h = _exchange(noise.stream(key, 3), model, h, size)
        chains = gibbs.sample_visible(noise.stream(key, 0), model, h, size, mask)
        chains = gibbs.sweeps(noise.stream(key, 1), model, chains, self.n_steps - 1, mask)
        return chains, gibbs.sample_hidden(noise.stream(key, 2), chains.inputs)


class Tempering(Sampler, kw_only=True):
    """Parallel tempering: persistent chains at `n_temperatures` even steps of beta, up to 1.

    Neighbours swap states, in even and odd pairs by turns, so that the chains at beta 1 move
    between modes that Gibbs sampling alone never leaves.
    """

    n_temperatures: int = struct.field(pytree_node=False, default=10)

    def start(self, h: Array, base_bias: Array) -> Particles:
        return Particles(jnp.stack([h] * self.n_temperatures), base_bias)

    def draw(
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, Array]:
        path = gibbs.Tempered(model, particles.base_bias, mask)
        size = like(particles.hidden[..., 0], model.units.size(data.statistics))
        beta = like(size, np.linspace(1, 0, self.n_temperatures, endpoint=False)[:, None])
        chains = path.sample_visible(noise.stream(key, 0), particles.hidden, size, beta)

        partner = _partners(self.n_temperatures, particles.count)
        gain = path.log_density(chains, beta[partner]) - path.log_density(chains, beta)
        swap = _accepted(noise.stream(key, 1), gain, partner)
        inputs = jnp.where(swap[..., None], chains.inputs[partner], chains.inputs)
        hidden = gibbs.sample_hidden(noise.stream(key, 2), beta[..., None] * inputs)
        return Chains(chains.statistics[0], chains.inputs[0]), hidden

    def check(self) -> None:
        as_count("n_temperatures", self.n_temperatures, 2)


class Exact(Sampler):
    """No sampling: the exact gradient, whose cost doubles with each unit of the smaller layer."""

    def gradient(
        self, key: Array, model: RBM, batch: Batch, particles: Particles
    ) -> tuple[Parameters, Particles]:
        return exact.exact_gradient(model, batch.v, batch.mask, batch.shares), particles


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
    sampler = ContrastiveDivergence(n_steps=n_steps)
    return sampler.gradient(key, model, Batch.of(model, v, shares, mask), Particles())[0]


def _reordered(hidden: Any, order: Array | None) -> Any:
    return hidden if order is None else hidden[..., order, :]


def _partners(n_levels: int, turn: Any) -> Array:
    """The neighbour of each level of a ladder: even and odd pairs take turns."""
    level = jnp.arange(n_levels)
    return jnp.clip(level + 1 - 2 * ((level + turn) % 2), 0, n_levels - 1)


def _accepted(key: Array, gain: Array, partner: Array) -> Array:
    """The Metropolis test of each pair, given what each state gains at its partner's level."""
    chance = noise.uniform(key, gain.shape, gain.dtype)
    return chance[jnp.minimum(jnp.arange(len(partner)), partner)] < jnp.exp(gain + gain[partner])


def _exchange(key: Array, model: RBM, h: Array, size: Array) -> Array:
    """Swap hidden states between documents of neighbouring lengths.

    P(h) is proportional to exp(size * g(h)), so a batch's lengths are a ladder of temperatures.
    The chains of long documents hardly move by themselves, and this feeds them from short ones.
    """
    density, order = hidden_log_density(model, h), jnp.argsort(size)
    ladder = size[order]

    def swap(turn: Any, states: Array) -> Array:
        partner = _partners(len(h), turn)
        gain = (ladder[partner] - ladder) * density[states]
        return jnp.where(_accepted(noise.stream(key, turn), gain, partner), states[partner], states)

    return h[jax.lax.fori_loop(0, _N_EXCHANGES, swap, order)[jnp.argsort(order)]]
