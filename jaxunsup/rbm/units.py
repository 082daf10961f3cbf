"""Types of visible unit: the protocol, and the Bernoulli and Gaussian types."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from jaxunsup.core.checks import Rows, as_number, float_type
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import like, softplus

Layer = Float[Array, "*batch visible"]
PerRow = Float[Array, " *batch"]


class Units(Pytree):
    """A type of visible layer: an exponential family in the statistics t = encode(v).

        P(v | h) = exp(log_base(t) + t.field - size * log_normalizer(field)),   field = b + W h

    A new type defines `log_normalizer`, `sample` and `base_bias`, and whichever other methods
    differ from these defaults. Training, sampling and the likelihood then work for it.
    """

    learned: ClassVar[tuple[str, ...]] = ()
    """The fields that the optimizer moves."""
    replicated: ClassVar[bool] = False
    """Whether a row is the sum of a varying number of draws, its size."""
    maskable: ClassVar[bool] = False
    """Whether a unit can be dropped."""
    tempered_up_to: ClassVar[float] = 2**14
    """The most weights for which the default sampler is parallel tempering."""
    highest_rate: ClassVar[float] = 0.02
    """A cap on the default learning rate."""

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.learned}

    def with_parameters(self, parameters: dict[str, Any]) -> "Units":
        return self.replace(**parameters)

    def log_normalizer(self, field: Layer) -> PerRow:
        """log sum_v exp(log_base(t) + t.field), for one draw."""
        raise NotImplementedError

    def sample(self, key: Array, field: Layer, size: PerRow) -> Layer:
        """Draw the statistics t."""
        raise NotImplementedError

    def base_bias(self, mean: Float[Array, " visible"], count: Any) -> Float[Array, " visible"]:
        """The finite field that fits `count` rows whose statistics have this mean."""
        raise NotImplementedError

    def encode(self, v: Float[Array, "*batch columns"]) -> Layer:
        """The statistics t of rows of data."""
        return v

    def decode(self, t: Layer) -> Float[Array, "*batch columns"]:
        """The rows of data that have these statistics."""
        return t

    def reencode(self, t: Layer, v: Float[Array, "*batch columns"]) -> Layer:
        """The statistics t, with those that the data determines taken from rows v."""
        return self.encode(v)

    def log_base(self, t: Layer) -> PerRow:
        """The log density that does not depend on the field, in the units of the data."""
        return jnp.zeros_like(t[..., 0])

    def size(self, t: Layer) -> PerRow:
        """The number of draws in each row. It multiplies the hidden bias."""
        return t.sum(-1) if self.replicated else jnp.ones_like(t[..., 0])

    def mean(self, field: Layer) -> Layer:
        """E[t | field] for one draw."""
        return jax.grad(lambda field: self.log_normalizer(field).sum())(field)

    def squared_error(self, t: Layer, estimate: Layer) -> PerRow:
        """The mean over columns of the squared error of an estimate of t."""
        return jnp.mean((self.decode(t) - self.decode(estimate)) ** 2, -1)

    def built_in_l2(self, size: Any, n_hidden: int) -> Any:
        """The strength of an L2 penalty that training always adds, given the rows' mean size."""
        return None

    def n_columns(self, n_visible: int) -> int:
        """The width of the data for this many statistics."""
        return n_visible

    def adapted(self, average: Callable[[Callable[[Array], Array]], Array]) -> "Units":
        """These units, set up for training data over which `average(f)` is the mean of f(v)."""
        return self

    def checked(self, name: str, x: Rows) -> "Units":
        """On the host: refuse data that does not suit, and fill in the sizes that it implies."""
        return self


class Bernoulli(Units):
    """Binary units, with P(v = 1 | h) = sigmoid(b + W h). Values between train as probabilities."""

    maskable = True

    def log_normalizer(self, field: Layer) -> PerRow:
        return softplus(field).sum(-1)

    def sample(self, key: Array, field: Layer, size: PerRow) -> Layer:
        return noise.bernoulli(key, self.mean(field))

    def base_bias(self, mean: Float[Array, " visible"], count: Any) -> Float[Array, " visible"]:
        return jnp.log((mean + 0.5 / count) / (jnp.maximum(1 - mean, 0) + 0.5 / count))

    def mean(self, field: Layer) -> Layer:
        return jax.nn.sigmoid(field)

    def checked(self, name: str, x: Rows) -> "Units":
        if not is_unit(x):
            raise ValueError(
                f"{name} runs from {x.min():g} to {x.max():g}, but Bernoulli units need values in "
                '[0, 1]; scale it, or use visible="gaussian".'
            )
        return self


class Gaussian(Units):
    """Real units with a learned standard deviation s for each column.

    With t = (v - centre) / s, t given h is Normal(b + W h, 1). So v given h is
    Normal(a + s W h, s^2), where a = centre + s b. Training sets `centre` and `spread` to the
    data's mean and standard deviation, and learns `log_scale` in

        s = spread * sqrt(exp(2 log_scale) + floor^2).

    Samples and densities are in the units of the data.
    """

    log_scale: Any = 0.0
    centre: Any = 0.0
    spread: Any = 1.0
    floor: Any = 0.1

    learned = ("log_scale",)

    @property
    def scale(self) -> Array:
        """s, the standard deviation of each column given the hidden units."""
        return self.spread * jnp.sqrt(jnp.exp(2 * self.log_scale) + self.floor**2)

    def log_normalizer(self, field: Layer) -> PerRow:
        return (field**2).sum(-1) / 2

    def sample(self, key: Array, field: Layer, size: PerRow) -> Layer:
        return field + noise.normal(key, field.shape, field.dtype)

    def base_bias(self, mean: Float[Array, " visible"], count: Any) -> Float[Array, " visible"]:
        return mean

    def encode(self, v: Layer) -> Layer:
        return (v - like(v, self.centre)) / like(v, self.scale)

    def decode(self, t: Layer) -> Layer:
        return like(t, self.centre) + t * like(t, self.scale)

    def log_base(self, t: Layer) -> PerRow:
        return -(t**2 / 2 + like(t, jnp.log(self.scale) + math.log(2 * math.pi) / 2)).sum(-1)

    def adapted(self, average: Callable[[Callable[[Array], Array]], Array]) -> "Units":
        # Correcting the mean once makes it exact for a constant column, whose spread is then 0.
        rough = average(lambda v: v)
        centre = rough + average(lambda v: v - like(v, rough))
        spread = jnp.sqrt(average(lambda v: (v - like(v, centre)) ** 2))
        return dataclasses.replace(
            self,
            log_scale=like(centre, self.log_scale),
            centre=centre,
            spread=jnp.where(spread > 0, spread, 1),
        )

    def checked(self, name: str, x: Rows) -> "Units":
        as_number("floor", self.floor)
        low, high = (dense_row(extreme(axis=0)).astype(float) for extreme in (x.min, x.max))
        span, limits = high - low, np.finfo(float_type(x))
        blurred = (span < 100 * limits.eps * abs(high)) & (x.dtype != limits.dtype)
        extreme = (span < limits.tiny**0.4) | (span > limits.max**0.4)
        if np.ndim(self.centre) == 0 and (lost := (span > 0) & (blurred | extreme)).any():
            column = lost.argmax()
            raise ValueError(
                f"{name} runs from {low[column]} to {high[column]} in column {column}, which "
                f"{limits.dtype} cannot resolve; standardise it, or enable jax_enable_x64."
            )
        return self


def is_unit(x: Any) -> bool:
    """Whether all of a table is in [0, 1], but for the rounding that scaling to it leaves."""
    # Read as unsigned integers, negative numbers and NaN lie above 1, so one pass settles most.
    if type(x) is np.ndarray and x.dtype in (np.float32, np.float64):
        words = f"u{x.itemsize}"
        if x.view(words).max() <= x.dtype.type(1).view(words):
            return True
    return bool(x.min() >= -1e-6 and x.max() <= 1 + 1e-6)


def dense_row(x: Any) -> np.ndarray:
    return x.toarray().ravel() if sparse.issparse(x) else x
