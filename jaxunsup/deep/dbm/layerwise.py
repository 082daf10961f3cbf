"""The RBM's settings, made to act on each layer of a folded DBM."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxunsup.deep import options
from jaxunsup.deep.dbm.model import blocks, fold, unfold
from jaxunsup.deep.stack import upward
from jaxunsup.rbm.model import RBM, Parameters
from jaxunsup.rbm.regularizers import Regularizer, Terms, combine, members
from jaxunsup.rbm.settings import Settings


class Layerwise(Regularizer):
    """The regularizers of each layer, as one.

    Pre-training has run all of their stages, so each is at its last, with the pre-trained weights
    as the fit before it.
    """

    parts: tuple[tuple[Regularizer, ...], ...]

    def terms(self, model: Any, stage: int) -> Terms:
        stack = unfold(model)
        each = [_last_terms(*pair) for pair in zip(stack.layers, self.parts, strict=True)]
        layers = []
        for number, (layer, terms) in enumerate(zip(stack.layers, each, strict=True)):
            keep = terms.keep if terms.keep.is_random else layer.keep
            keep = keep.replace(visible=None) if number else keep
            layers.append(layer.replace(keep=keep, support=terms.support))
        stack = stack.replace(layers=layers)
        stack.check()
        masked = fold(stack)
        return Terms(
            l1=blocks([terms.l1 for terms in each], model.widths, 0.0),
            l2=blocks([terms.l2 for terms in each], model.widths, 0.0),
            keep=masked.keep,
            support=masked.support,
        )

    def penalty(self, model: Any, v: Array, shares: Array) -> Any:
        layers, means = zip(*upward(unfold(model), v), strict=True)
        return sum(
            (
                part.penalty(layer, rows, shares)
                for layer, rows, parts in zip(layers, (v, *means[:-1]), self.parts, strict=True)
                for part in parts
            ),
            0.0,
        )

    @property
    def has_penalty(self) -> bool:
        return any(part.has_penalty for parts in self.parts for part in parts)


@dataclasses.dataclass(frozen=True)
class Damped:
    """An optimizer whose steps are smaller for the weights between hidden layers.

    Nothing clamps either side of those. A few steps in which they all move together can lock both
    layers into one state, which mean field then never leaves. So the step is kept near
    0.4 / sqrt(number of weights) at the default rate.
    """

    optimizer: Callable[[Any], Any]
    widths: tuple[int, ...]

    def __call__(self, learning_rate: Any) -> optax.GradientTransformation:
        n_observed, n_odd, n_even = self.widths[0], sum(self.widths[1::2]), sum(self.widths[2::2])
        factor = min(1.0, max(0.1, 20 / math.sqrt(n_odd * n_even)))

        def damp(change: Parameters, parameters: Any) -> Parameters:
            latent = jnp.arange(len(change.weights))[:, None] >= n_observed
            return change._replace(weights=change.weights * jnp.where(latent, factor, 1))

        return optax.chain(self.optimizer(learning_rate), optax.stateless(damp))


def layerwise(settings: Settings, widths: Sequence[int]) -> Settings:
    """Settings for a folded model. Their regularizer may be a dictionary by layer number."""
    given = options.by_layer("regularizer", settings.regularizer, len(widths) - 1)
    parts = tuple(members(given.get(number)) for number in range(len(widths) - 1))
    optimizer = Damped(settings.optimizer, tuple(widths))
    return settings.replace(regularizer=Layerwise(parts), optimizer=optimizer)


def _last_terms(layer: RBM, parts: tuple[Regularizer, ...]) -> Terms:
    return combine(*(part.terms(layer, max(part.n_refits - 1, 0)) for part in parts))
