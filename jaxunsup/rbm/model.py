"""The restricted Boltzmann machine, its masks, and its energies.

In this package v is a row of data, t its statistics (`Units.encode`) and h the hidden units.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxunsup.core.precision import einsum, matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm.arrays import gated, like, softplus
from jaxunsup.rbm.entries import Entries
from jaxunsup.rbm.units import Bernoulli, Layer, PerRow, Units

Hidden = Float[Array, "*batch hidden"]


class Mask(Pytree, kw_only=True):
    """Factors on the visible units, hidden units and weights of a model. None leaves all in.

    Zeros and ones are a mask m, and the energy is that of the parameters theta * m. A unit mask
    may have a row for each example. `weights` may be a stack of masks, each for an equal share of
    the examples.
    """

    visible: Any = None
    hidden: Any = None
    weights: Any = None


class Keep(Mask, kw_only=True):
    """Keep rates, as scalars or one for each unit or weight: the mean of a random mask.

    Training draws `n_weight_masks` weight masks for each batch.
    """

    n_weight_masks: int = struct.field(pytree_node=False, default=1)

    def _summary(self) -> list[str]:
        return self._named("visible", "hidden", "weights")

    @property
    def is_random(self) -> bool:
        return any(rates is not None for rates in (self.visible, self.hidden, self.weights))


class Parameters(NamedTuple):
    """What the optimizer moves, and the form of a gradient."""

    weights: Array
    visible_bias: Array
    hidden_bias: Array
    units: dict[str, Array]


class RBM(Pytree):
    """E(v, h) = -log_base(t) - b.t - size * c.h - t'W h, for binary hidden units h.

    `weights` is W, of shape (n_visible, n_hidden). `keep` holds the rates that the model was
    trained under, and `support` is False at pruned weights. A function that takes a `mask` uses
    the network of mean weights when it is given none.

    >>> model = RBM(jnp.zeros((6, 2)), jnp.zeros(6), jnp.zeros(2))
    >>> model.n_visible, model.n_hidden
    (6, 2)
    """

    weights: Array
    visible_bias: Array
    hidden_bias: Array
    units: Units = struct.field(default_factory=Bernoulli)
    keep: Keep = struct.field(default_factory=Keep)
    support: Any = None

    def _summary(self) -> list[str]:
        *runs, n_visible, n_hidden = self.weights.shape
        return [
            f"{' x '.join(map(str, runs))} runs" if runs else "",
            f"{n_visible} {type(self.units).__name__}",
            f"{n_hidden} hidden",
            repr(self.keep) if self.keep.is_random else "",
            "" if self.support is None else f"{1 - self.support.mean():.0%} pruned",
        ]

    @property
    def n_visible(self) -> int:
        return self.weights.shape[-2]

    @property
    def n_hidden(self) -> int:
        return self.weights.shape[-1]

    @property
    def dtype(self) -> Any:
        dtype = self.weights.dtype  # `jnp.result_type` takes a sixth of a call on one row.
        return jax.dtypes.canonicalize_dtype(dtype if jnp.issubdtype(dtype, np.floating) else float)

    @property
    def n_columns(self) -> int:
        """The width of a row of data. Categories have more units than columns."""
        return self.units.n_columns(self.n_visible)

    @property
    def parameters(self) -> Parameters:
        """The part to give an optimizer: no keep rates, and no standardisation."""
        return Parameters(self.weights, self.visible_bias, self.hidden_bias, self.units.parameters)

    def with_parameters(self, parameters: Parameters) -> "RBM":
        """This model with other parameters."""
        units = self.units.with_parameters(parameters.units)
        return dataclasses.replace(self, **{**parameters._asdict(), "units": units})

    def encode(self, v: Any) -> Layer:
        """The statistics t of rows of data."""
        if v.shape[-1:] != (self.n_columns,):
            raise ValueError(
                f"v has shape {v.shape}, but the model takes {self.n_columns} columns."
            )
        return self.units.encode(jnp.asarray(v, self.dtype))

    def observe(self, v: Any, mask: Mask | None = None) -> tuple[Layer, Hidden]:
        """The statistics of rows of data, and the input that they give the hidden units."""
        t = self.encode(v)
        return t, hidden_input(self, t, mask)


def hidden_input(model: RBM, t: Layer | Entries, mask: Mask | None = None) -> Hidden:
    """x = size * c + W't, so that P(h = 1 | v) = sigmoid(x)."""
    mask = mask or model.keep
    if isinstance(t, Entries):
        x = t @ gated(gated(model.weights, mask.weights).T, mask.visible).T
        size = model.units.size(t.totals[:, None])
    else:
        x = _product("...v,vh->...h", gated(t, mask.visible), model.weights, mask.weights)
        size = model.units.size(t)
    return gated(x + size[..., None] * like(x, model.hidden_bias), mask.hidden)


def visible_field(model: RBM, h: Hidden, mask: Mask | None = None) -> Layer:
    """b + W h, the natural parameter of P(v | h)."""
    mask = mask or model.keep
    field = _product("...h,vh->...v", gated(h, mask.hidden), model.weights, mask.weights)
    return gated(field + like(field, model.visible_bias), mask.visible)


def _product(spec: str, x: Array, weights: Array, mask: Any) -> Array:
    if jnp.ndim(1 if mask is None else mask) < 3:
        return einsum(spec, x, gated(weights, mask))
    shares = x.reshape(*x.shape[:-2], len(mask), -1, x.shape[-1])
    products = jax.vmap(lambda x, mask: _product(spec, x, weights, mask), (-3, 0), -3)(shares, mask)
    return products.reshape(*x.shape[:-1], -1)


def visible_energy(model: RBM, t: Layer, mask: Mask | None = None) -> PerRow:
    """The terms of the energy that hold no hidden unit."""
    kept = gated(t, (mask or model.keep).visible)
    return -model.units.log_base(t) - matmul(kept, model.visible_bias)


@jax.jit
def energy(model: RBM, v: Array, h: Array, mask: Mask | None = None) -> Array:
    """E(v, h), for rows v (..., columns) and h (..., hidden), so that P(v, h) = exp(-E) / Z.

    >>> float(energy(RBM(jnp.ones((2, 1)), jnp.zeros(2), jnp.zeros(1)), jnp.ones(2), jnp.ones(1)))
    -2.0
    """
    t = model.encode(v)
    return visible_energy(model, t, mask) - (h * hidden_input(model, t, mask)).sum(-1)


def marginal_energy(model: RBM, t: Layer, mask: Mask | None = None) -> PerRow:
    """The free energy, from statistics."""
    return visible_energy(model, t, mask) - softplus(hidden_input(model, t, mask)).sum(-1)


def hidden_log_density(model: RBM, h: Hidden) -> PerRow:
    """g(h) = c.h + log_normalizer(b + W h) of an unmasked model: Z = sum_h exp(size * g(h))."""
    return matmul(h, model.hidden_bias) + model.units.log_normalizer(visible_field(model, h))


def mean_features(model: RBM, t: Layer | Entries) -> Hidden:
    """E_m E[m * h | v, m], the hidden means averaged over the model's masks.

    It is exact for hidden masks. Under weight or visible masks the input is taken to be normal,
    with its true mean and variance.
    """
    keep = model.keep
    x = hidden_input(model, t, keep.replace(hidden=None))
    if keep.visible is not None or keep.weights is not None:
        squares = model.replace(weights=model.weights**2, hidden_bias=0 * model.hidden_bias)
        rates = keep.replace(hidden=None)
        variance = hidden_input(squares, t**2, rates) - hidden_input(
            squares, t**2, jax.tree.map(jnp.square, rates)
        )
        x /= jnp.sqrt(1 + math.pi / 8 * variance)
    return gated(jax.nn.sigmoid(x), keep.hidden)
