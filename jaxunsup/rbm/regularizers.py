"""The regularizers of Wang and Klabjan (2017). Each only says what terms a stage trains under."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from jaxunsup.core.checks import as_count, as_number
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm.model import RBM, Keep


class Terms(Pytree, kw_only=True):
    """Penalty strengths, keep rates and the weights that survive pruning. Each is optional."""

    l1: Any = None
    l2: Any = None
    keep: Keep = struct.field(default_factory=Keep)
    support: Any = None


class Regularizer(Pytree):
    """A pytree whose numbers are leaves, so that they vmap. A new one overrides what it needs."""

    @property
    def n_refits(self) -> int:
        """The number of stages after a first, unregularized fit; 0 if it needs no such fit."""
        return 0

    def terms(self, model: RBM, stage: int) -> Terms:
        """What to train under in a stage, counted from 0, given the fit before it."""
        return Terms()

    def penalty(self, model: RBM, v: Array, shares: Array) -> Any:
        """Any differentiable addition to the loss, for a batch whose row weights sum to 1."""
        return 0.0

    @property
    def has_penalty(self) -> bool:
        return type(self).penalty is not Regularizer.penalty

    def check(self) -> None:
        """On the host: refuse settings that are out of range."""


class L2(Regularizer, kw_only=True):
    """Add strength * sum W^2 to the mean negative log-likelihood."""

    strength: Any = 1e-4

    def terms(self, model: RBM, stage: int) -> Terms:
        return Terms(l2=self.strength)

    def check(self) -> None:
        as_number("strength", self.strength)


class L1(L2, kw_only=True):
    """Add strength * sum |W|, which gives exact zeros. It sets in over a quarter of the stage."""

    def terms(self, model: RBM, stage: int) -> Terms:
        return Terms(l1=self.strength)


class AdaptiveL1(L2, kw_only=True):
    """Add strength * sum |W| / |W0|, where W0 is a first fit. It usually goes beside `L2`."""

    strength: Any = 1e-5

    @property
    def n_refits(self) -> int:
        return 1

    def terms(self, model: RBM, stage: int) -> Terms:
        return Terms(l1=self.strength / jnp.maximum(abs(model.weights), 1e-8))


class Dropout(Regularizer, kw_only=True):
    """For each example, keep each hidden unit with probability `keep_rate`.

    Bernoulli visible units can be dropped too, with `visible_keep_rate`.
    """

    keep_rate: Any = 0.9
    visible_keep_rate: Any = None

    def terms(self, model: RBM, stage: int) -> Terms:
        return Terms(keep=Keep(hidden=self.keep_rate, visible=self.visible_keep_rate))

    def check(self) -> None:
        _check_rates(keep_rate=self.keep_rate, visible_keep_rate=self.visible_keep_rate)


class DropConnect(Regularizer, kw_only=True):
    """Keep each weight with probability `keep_rate`, in `n_masks` masks that share a batch."""

    keep_rate: Any = 0.9
    n_masks: int = struct.field(pytree_node=False, default=1)

    def terms(self, model: RBM, stage: int) -> Terms:
        return Terms(keep=Keep(weights=self.keep_rate, n_weight_masks=self.n_masks))

    def check(self) -> None:
        _check_rates(keep_rate=self.keep_rate)
        as_count("n_masks", self.n_masks)


class _Ranked(Regularizer, kw_only=True):
    """A method that ranks a fit, retrains, and does so `rounds` times."""

    kept_fraction: Any = 0.5
    rounds: int = struct.field(pytree_node=False, default=1)

    @property
    def n_refits(self) -> int:
        return self.rounds

    def check(self) -> None:
        as_number("kept_fraction", self.kept_fraction, high=1.0)
        as_count("rounds", self.rounds)


class Pruning(_Ranked, kw_only=True):
    """Keep the `kept_fraction` of weights that is largest in a first fit, and retrain.

    With more `rounds` it is iterative: it gets there in equal cuts, and retrains after each.
    """

    def terms(self, model: RBM, stage: int) -> Terms:
        fraction = 1 - (1 - self.kept_fraction) * (stage + 1) / self.rounds
        scores = abs(model.weights)
        if model.support is not None:  # A weight that L1 holds at 0 outranks a pruned one.
            scores = jnp.where(model.support, scores, -1)
        return Terms(support=_largest(scores, fraction))


class PartialDropout(_Ranked, kw_only=True):
    """Dropout that always keeps the `kept_fraction` of hidden units with the largest weight norms.

    The others are kept at `keep_rate`. With more `rounds`, the ranking is refreshed.
    """

    keep_rate: Any = 0.8

    def terms(self, model: RBM, stage: int) -> Terms:
        safe = _largest((model.weights**2).sum(0), self.kept_fraction)
        return Terms(keep=Keep(hidden=jnp.where(safe, 1.0, self.keep_rate)))

    def check(self) -> None:
        super().check()
        _check_rates(keep_rate=self.keep_rate)


class PartialDropConnect(PartialDropout, kw_only=True):
    """DropConnect that always keeps the `kept_fraction` of weights that is largest in a first fit.

    The others are kept at `keep_rate`. With more `rounds`, the ranking is refreshed.
    """

    n_masks: int = struct.field(pytree_node=False, default=1)

    def terms(self, model: RBM, stage: int) -> Terms:
        rates = jnp.where(_largest(abs(model.weights), self.kept_fraction), 1.0, self.keep_rate)
        return Terms(keep=Keep(weights=rates, n_weight_masks=self.n_masks))

    def check(self) -> None:
        super().check()
        as_count("n_masks", self.n_masks)


def members(regularizer: Any) -> tuple[Regularizer, ...]:
    """None, one regularizer or several, as a tuple."""
    if regularizer is None:
        return ()
    if isinstance(regularizer, Regularizer):
        return (regularizer,)
    if isinstance(regularizer, tuple | list):
        return sum(map(members, regularizer), ())
    raise TypeError(
        f"regularizer must be None, an object such as rbm.L2() or rbm.Dropout(), or a tuple of "
        f"them, got {regularizer!r}."
    )


def combine(*terms: Terms) -> Terms:
    """Penalties add, keep rates multiply, and a weight survives only if all keep it."""

    def fold(function: Callable[[Any, Any], Any], name: str) -> Any:
        values = [value for value in map(operator.attrgetter(name), terms) if value is not None]
        return reduce(function, values) if values else None

    keep = Keep(
        visible=fold(operator.mul, "keep.visible"),
        hidden=fold(operator.mul, "keep.hidden"),
        weights=fold(operator.mul, "keep.weights"),
        n_weight_masks=fold(max, "keep.n_weight_masks") or 1,
    )
    l1, l2 = fold(operator.add, "l1"), fold(operator.add, "l2")
    return Terms(l1=l1, l2=l2, keep=keep, support=fold(operator.and_, "support"))


def _largest(scores: Array, fraction: Any) -> Array:
    """True at the given fraction of the scores, the largest. A negative one is never chosen.

    Positive floats are in the order of their bits, so the threshold is found bit by bit. A sort
    would cost a CPU as much as fifty updates.
    """
    codes = scores.astype(jnp.float32).view(jnp.int32).ravel()
    wanted = jnp.round(fraction * scores.size)

    def try_bit(number: Any, threshold: Array) -> Array:
        higher = threshold + (2**30 >> number).astype(jnp.int32)
        return jnp.where((codes >= higher).sum() >= wanted, higher, threshold)

    threshold = jax.lax.fori_loop(0, 31, try_bit, jnp.int32(0))
    above, tied = codes > threshold, codes == threshold
    return (above | tied & (jnp.cumsum(tied) <= wanted - above.sum())).reshape(scores.shape)


def _check_rates(**rates: Any) -> None:
    for name, rate in rates.items():
        if rate is not None:
            as_number(name, rate, high=1.0, above=True)
