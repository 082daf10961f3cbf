"""The settings of training, and the defaults that depend on the model and the data."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array

from jaxunsup.core.checks import as_count, as_number, check_fields, check_option
from jaxunsup.core.encoding import storable
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm.gradients import ContrastiveDivergence, Persistent, Sampler, Tempering
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.regularizers import members
from jaxunsup.rbm.softmax import Categorical, ReplicatedSoftmax
from jaxunsup.rbm.units import Bernoulli, Gaussian, Units

_LONG_RUN_RATE = 0.005
_UNITS = {
    "bernoulli": Bernoulli,
    "gaussian": Gaussian,
    "replicated_softmax": ReplicatedSoftmax,
    "categorical": Categorical,
}


@storable
def rmsprop(learning_rate: Any) -> optax.GradientTransformation:
    """The default optimizer: Adam without momentum, whose delay makes persistent chains swing."""
    return optax.rmsprop(learning_rate, 0.999, 1e-3, eps_in_sqrt=False, bias_correction=True)


class Settings(Pytree, kw_only=True):
    """How to train. Numbers that one might sweep are leaves, so they vmap and never recompile.

    - `regularizer`: None, one, or a tuple.
    - `epochs`: the total over all stages. None gives a budget that follows the rows for each
      hidden unit.
    - `optimizer`: a factory, `learning_rate -> transformation`, such as `optax.sgd`.
    - `learning_rate`: None gives one that suits the default optimizer on this data.
    - `decay`: the final fraction of each stage over which the rate falls linearly to 0.
    - `sampler`: the negative phase. None picks one for the model's size and masks. `fit` also
      looks at whether the rows are clustered.
    - `centred`: whether to use the centred gradient, which no flip of a unit's coding affects.
    - `averaged`: whether the result is a running mean of the parameters, mostly over the last
      fifth of a stage, in place of their last value.
    """

    regularizer: Any = None
    learning_rate: Any = None
    decay: Any = 1.0
    sampler: Sampler | None = None
    optimizer: Callable[[Any], Any] = struct.field(pytree_node=False, default=rmsprop)
    epochs: int | None = struct.field(pytree_node=False, default=None)
    batch_size: int = struct.field(pytree_node=False, default=100)
    centred: bool = struct.field(pytree_node=False, default=True)
    averaged: bool = struct.field(pytree_node=False, default=True)

    @classmethod
    def checked(cls, **options: Any) -> "Settings":
        """On the host: settings from the options of a front door."""
        check_fields(cls, options)
        settings = cls(**options)
        settings.check()
        return settings

    def check(self) -> None:
        """On the host: refuse settings that are out of range."""
        as_count("batch_size", self.batch_size)
        as_number("decay", self.decay, high=1.0)
        if self.epochs is not None:
            as_count("epochs", self.epochs)
        if self.learning_rate is not None:
            as_number("learning_rate", self.learning_rate, above=True)
        check_factory(self.optimizer)
        if not isinstance(self.sampler, Sampler | None):
            raise TypeError(
                "sampler must be None, rbm.Persistent(), rbm.ContrastiveDivergence(), "
                f"rbm.Tempering() or rbm.Exact(), got {self.sampler!r}."
            )
        if self.sampler:
            self.sampler.check()
        for part in members(self.regularizer):
            part.check()


def check_factory(optimizer: Any) -> None:
    """Refuse an optimizer that is already built."""
    if not callable(optimizer):
        raise TypeError(
            f"optimizer must be a function of the learning rate, got a "
            f"{type(optimizer).__name__}; pass optax.adam, not optax.adam(0.01)."
        )


def as_units(visible: Any) -> Units:
    """A type of visible unit, from its name or itself."""
    if isinstance(visible, Units):
        return visible
    check_option("visible", visible, _UNITS)
    return _UNITS[visible]()


def default_sampler(model: RBM, clustered: bool = False) -> Sampler:
    """Tempering where it is cheap or the data is clustered; else one chain a row.

    Under random masks no persistent chain is in equilibrium.
    """
    if model.keep.is_random:
        return ContrastiveDivergence()
    cheap = model.weights.size <= model.units.tempered_up_to
    return Tempering() if cheap or clustered else Persistent()


def default_learning_rate(deviation: Array, model: RBM, length: Any) -> Array:
    """A rate at which one step of `rmsprop` moves no unit's input by more than about 1.

    `deviation` is the mean over rows of sum |t - mean t|. `length` is that of the run, over the
    default's. A longer run makes sharper modes, which chains can only follow at a lower rate.
    """
    highest = model.units.highest_rate
    cap = jnp.clip(highest / length**2, _LONG_RUN_RATE, highest)
    return 1 / jnp.maximum(jnp.maximum(deviation, 0.3 * model.n_hidden), 1 / cap)


def n_updates(settings: Settings, n_rows: Any, model: RBM) -> Any:
    """The updates of all stages together. `n_rows` may be traced.

    The default stops before a model with few rows for each hidden unit has memorised them, unless
    it is too small for that. Word counts get fewer: as their weights grow, the chains of long
    documents stop mixing.
    """
    an_epoch = -(-n_rows // settings.batch_size)
    if settings.epochs is not None:
        return settings.epochs * an_epoch
    least, most = (jnp.minimum, jnp.maximum) if isinstance(n_rows, jax.Array) else (min, max)
    width = max(model.n_hidden, 50)
    budget = least(n_rows, 100 * width) * (60 if model.units.replicated else 200) // width
    floor = min(max(300_000 // model.weights.size, 200), 4000)
    return most(most(budget, floor), an_epoch)
