"""Annealed importance sampling for a stack of networks, one for each mask."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core import annealing, loop
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import gibbs, noise
from jaxunsup.rbm.model import RBM, hidden_input, hidden_log_density, visible_field

_N_LENGTHS = 250


class Cooling(gibbs.Tempered):
    """`Tempered` at 1 - (1 - beta)^2, since chains mix slowest as they near the model.

    On MNIST that more than halves the variance of evenly spaced temperatures.
    """

    def log_density(self, chains: gibbs.Chains, beta: Array) -> Array:
        return super().log_density(chains, beta * (2 - beta))

    def transition(self, key: Array, chains: gibbs.Chains, beta: Array) -> gibbs.Chains:
        return super().transition(key, chains, beta * (2 - beta))


class Lengthening(Pytree):
    """The path of replicated units: Z(C) = sum_h exp(C g(h)), so the length C is a temperature.

    One run from 0 words up to `size` therefore gives Z for every length between. Its chains are
    hidden states with their g.
    """

    model: RBM
    size: Array

    def length(self, beta: Any) -> Array:
        return jnp.expm1(beta * jnp.log1p(self.size))

    def chains_at(self, h: Array) -> tuple[Array, Array]:
        return h, hidden_log_density(self.model, h)

    def log_density(self, chains: Any, beta: Array) -> Array:
        return self.length(beta) * chains[1]

    def transition(self, key: Array, chains: Any, beta: Array) -> tuple[Array, Array]:
        """A Gibbs sweep at a whole number of words, with a Metropolis test for the fraction."""
        (h, density), length = chains, self.length(beta)
        words = jnp.round(length)
        t = self.model.units.sample(noise.stream(key, 0), visible_field(self.model, h), words)
        new = gibbs.sample_hidden(noise.stream(key, 1), hidden_input(self.model, t))
        new, new_density = self.chains_at(new)
        chance = jnp.exp((length - words) * (new_density - density))
        accept = noise.bernoulli(noise.stream(key, 2), chance) > 0
        return jnp.where(accept[:, None], new, h), jnp.where(accept, new_density, density)


class Stack(Pytree):
    """Paths that are annealed side by side. Every array has a leading axis for them."""

    paths: Any

    def log_density(self, chains: Any, beta: Array) -> Array:
        return jax.vmap(lambda path, chains: path.log_density(chains, beta))(self.paths, chains)

    def transition(self, key: Array, chains: Any, beta: Array) -> Any:
        keys = _keys(key, self.paths.model)
        move = jax.vmap(lambda key, path, chains: path.transition(key, chains, beta))
        return move(keys, self.paths, chains)


class Weights(Pytree):
    """The result of AIS. Arrays lead with the axis of the networks.

    `forward` has the log weights (networks, lengths, chains) at each of `lengths`, which include
    the log Z of the start. `reverse` has an estimate of log Z from each reverse chain, which is
    for its `reverse_lengths`.
    """

    lengths: Array
    forward: Array
    reverse: Any = None
    reverse_lengths: Any = None


def anneal(
    key: Array,
    networks: RBM,
    base_bias: Array,
    longest: Any,
    rows: Array | None,
    n_chains: int,
    n_temperatures: Any,
    run: Callable[..., loop.Outcome] = loop.run,
) -> Weights:
    """Run AIS up to each network and, given `rows` (networks, chains, columns), back from them."""
    n_records = _N_LENGTHS if networks.units.replicated else 1
    go = partial(annealing.anneal, n_temperatures=n_temperatures, run=run)
    path, chains = _forward_start(noise.stream(key, 0), networks, base_bias, longest, n_chains)
    forward = go(noise.stream(key, 1), path, chains, n_records=n_records)[1]
    if rows is None:
        return _collect(path, n_temperatures, forward, None, None)
    back, chains = _reverse_start(noise.stream(key, 2), networks, base_bias, rows)
    reverse = go(noise.stream(key, 3), back, chains, reverse=True)[1]
    return _collect(path, n_temperatures, forward, back, reverse)


def _keys(key: Array, networks: RBM) -> Array:
    return jax.vmap(partial(noise.stream, key))(jnp.arange(len(networks.weights)))


@partial(jax.jit, static_argnames="n_chains")
def _forward_start(
    key: Array, networks: RBM, base_bias: Array, longest: Any, n_chains: int
) -> tuple[Stack, Any]:
    def start(key: Array, model: RBM, base_bias: Array) -> tuple[Any, Any]:
        size = jnp.full(n_chains, longest, model.dtype)
        if not model.units.replicated:
            cooling = Cooling(model, base_bias)
            return cooling, cooling.start(key, size)
        path = Lengthening(model, size)
        h = gibbs.sample_hidden(key, jnp.zeros((n_chains, model.n_hidden), model.dtype))
        return path, path.chains_at(h)

    paths, chains = jax.vmap(start)(_keys(key, networks), networks, base_bias)
    return Stack(paths), chains


@jax.jit
def _reverse_start(key: Array, networks: RBM, base_bias: Array, rows: Array) -> tuple[Stack, Any]:
    def start(key: Array, model: RBM, base_bias: Array, v: Array) -> tuple[Any, Any]:
        chains = gibbs.chains_at(model, model.encode(v))
        if not model.units.replicated:
            return Cooling(model, base_bias), chains
        path = Lengthening(model, model.units.size(chains.statistics))
        return path, path.chains_at(gibbs.sample_hidden(key, chains.inputs))

    paths, chains = jax.vmap(start)(_keys(key, networks), networks, base_bias, rows)
    return Stack(paths), chains


@jax.jit
def _collect(
    stack: Stack, n_temperatures: Any, forward: Array, back: Stack | None, reverse: Any
) -> Weights:
    paths, forward = stack.paths, jnp.moveaxis(forward, 0, 1)
    log_z = jnp.full(len(forward), paths.model.n_hidden * math.log(2), forward.dtype)
    if isinstance(paths, Lengthening):
        beta = jnp.insert(loop.even_stops(n_temperatures, _N_LENGTHS), 0, 0) / n_temperatures
        lengths = paths.replace(size=paths.size[0, 0]).length(beta.astype(forward.dtype))
        forward = jnp.pad(forward, ((0, 0), (1, 0), (0, 0)))
    else:
        lengths = jnp.ones(1, forward.dtype)
        log_z += jax.vmap(lambda path: path.model.units.log_normalizer(path.base_bias))(paths)
    weights = Weights(lengths, forward + log_z[:, None, None])
    if back is None:
        return weights
    sizes = back.paths.size if isinstance(paths, Lengthening) else jnp.ones_like(reverse[-1])
    return weights.replace(reverse=log_z[:, None] - reverse[-1], reverse_lengths=sizes)
