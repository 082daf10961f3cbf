"""Greedy pre-training of a DBM, with its end layers doubled.

A hidden layer of a DBM hears from below and from above. Pre-training gives it each input at twice
its strength, so that the mean of the two RBMs that share it has the right scale.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jaxtyping import Array

from jaxunsup.deep import options
from jaxunsup.deep.dbm.model import DBM, N_ITERATIONS, check_bottom
from jaxunsup.deep.dbn import training as dbn
from jaxunsup.rbm import gibbs, noise
from jaxunsup.rbm.gibbs import Chains
from jaxunsup.rbm.gradients import Particles, Sampler
from jaxunsup.rbm.model import RBM, Mask
from jaxunsup.rbm.settings import Settings, as_units


class DoubledVisible(Sampler):
    """CD-1 with two tied copies of the visible units, which are equal in data and samples alike.

    The model holds the weights of both copies together, so each copy hears half of them.
    """

    gain = 0.5

    def draw(
        self, key: Array, model: RBM, data: Chains, particles: Particles, mask: Mask
    ) -> tuple[Chains, None]:
        h = self.message(noise.stream(key, 0), data.inputs)
        size = model.units.size(data.statistics)
        return gibbs.sample_visible(noise.stream(key, 1), model, h, size, mask), None

    def message(self, key: Array, inputs: Array) -> Array:
        """What the hidden units send down through the model's weights."""
        return gibbs.sample_hidden(key, inputs) * self.gain


class DoubledHidden(DoubledVisible):
    """CD-1 with two tied copies of the hidden units. The model holds the weights of one."""

    gain = 2.0

    def message(self, key: Array, inputs: Array) -> Array:
        first, second = (gibbs.sample_hidden(noise.stream(key, n), inputs) for n in range(2))
        return first + second


def pretrain(
    key: Array,
    x: Any,
    sizes: Sequence[int],
    settings: Any = None,
    *,
    visible: Any = "bernoulli",
    sample_weight: Any = None,
    n_iterations: int = N_ITERATIONS,
) -> DBM:
    """A DBM to start joint training from, as a pure function with the arguments of `dbn.train`.

    >>> pretrain(jax.random.key(0), jax.numpy.eye(6), (4, 3), Settings(epochs=2)).sizes
    (4, 3)
    """
    sizes, units = options.as_sizes(sizes, 2), as_units(visible)
    check_bottom(units)
    each = dict(enumerate(doubled(options.layer_settings(settings, len(sizes)))))
    stack = dbn.train(key, x, sizes, each, visible=units, sample_weight=sample_weight).model
    return assemble(stack.layers, n_iterations)


def doubled(settings: Sequence[Settings]) -> tuple[Settings, ...]:
    """The settings of each layer, with the samplers of the two ends."""
    first, *middle, last = settings
    return first.replace(sampler=DoubledVisible()), *middle, last.replace(sampler=DoubledHidden())


@partial(jax.jit, static_argnames="n_iterations")
def assemble(layers: Sequence[RBM], n_iterations: int) -> DBM:
    """The DBM in which each inner layer of units gets the mean of its two pre-trained inputs."""

    def halved(number: int, layer: RBM) -> RBM:
        if number > 0:
            keep = layer.keep.replace(visible=None)
            layer = layer.replace(visible_bias=layer.visible_bias / 2, keep=keep)
        if number < len(layers) - 1:
            layer = layer.replace(weights=layer.weights / 2, hidden_bias=layer.hidden_bias / 2)
        return layer

    return DBM(tuple(halved(*pair) for pair in enumerate(layers)), n_iterations)
