"""A DBM as one RBM, whose visible units are partly latent.

No two even layers of a DBM touch, and no two odd ones. So (v, h2, h4, ...) and (h1, h3, ...) are
the two sides of an RBM. If encoding a row fills in the even hidden layers by mean field, that RBM's
gradient is the DBM's, and its likelihood is the variational bound. The DBM thereby has the RBM's
samplers, trainer and AIS.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.scipy.special import entr
from jaxtyping import Array

from jaxunsup.core.checks import Rows
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import gated
from jaxunsup.rbm.model import RBM, Mask, hidden_input, visible_field
from jaxunsup.rbm.units import Bernoulli, Units

_BITS = Bernoulli()


class WithLatent(Units):
    """The `observed` units, followed by `n_latent` binary ones that the data does not hold.

    `log_base` includes the entropy of the latent statistics. That is 0 for a sample, and completes
    the variational bound for means.
    """

    observed: Units
    n_latent: int = struct.field(pytree_node=False)

    maskable = True
    tempered_up_to = math.inf  # Coupled hidden layers make modes that plain chains never leave.
    highest_rate = 0.01  # At twice this, such modes can grow faster than even tempering finds them.

    @property
    def parameters(self) -> dict[str, Any]:
        return self.observed.parameters

    def with_parameters(self, parameters: dict[str, Any]) -> Units:
        return self.replace(observed=self.observed.with_parameters(parameters))

    def split(self, x: Array) -> tuple[Array, Array]:
        return x[..., : -self.n_latent], x[..., -self.n_latent :]

    def log_normalizer(self, field: Array) -> Array:
        seen, latent = self.split(field)
        return self.observed.log_normalizer(seen) + _BITS.log_normalizer(latent)

    def sample(self, key: Array, field: Array, size: Array) -> Array:
        seen, latent = self.split(field)
        seen = self.observed.sample(noise.stream(key, 0), seen, size)
        return jnp.concatenate([seen, _BITS.sample(noise.stream(key, 1), latent, size)], -1)

    def base_bias(self, mean: Array, count: Any) -> Array:
        seen, latent = self.split(mean)
        return jnp.append(self.observed.base_bias(seen, count), _BITS.base_bias(latent, count))

    def encode(self, v: Array) -> Array:
        return self.observed.encode(v)

    def decode(self, t: Array) -> Array:
        return self.observed.decode(self.split(t)[0])

    def reencode(self, t: Array, v: Array) -> Array:
        return jnp.concatenate([self.encode(v), self.split(t)[1]], -1)

    def log_base(self, t: Array) -> Array:
        seen, latent = self.split(t)
        latent = jax.lax.stop_gradient(latent)
        return self.observed.log_base(seen) + (entr(latent) + entr(1 - latent)).sum(-1)

    def squared_error(self, t: Array, estimate: Array) -> Array:
        return self.observed.squared_error(self.split(t)[0], self.split(estimate)[0])

    def n_columns(self, n_visible: int) -> int:
        return self.observed.n_columns(n_visible - self.n_latent)

    def checked(self, name: str, x: Rows) -> Units:
        return self.replace(observed=self.observed.checked(name, x))


class Folded(RBM, kw_only=True):
    """The RBM of a DBM's even and odd layers. `widths` has the units of each layer, from v up."""

    widths: tuple[int, ...] = struct.field(pytree_node=False)
    n_iterations: int = struct.field(pytree_node=False)

    def encode(self, v: Any) -> Array:
        """The statistics of v, followed by the means of the even hidden layers."""
        return self.observe(v)[0]

    def observe(self, v: Any, mask: Mask | None = None) -> tuple[Array, Array]:
        mask, t = mask or self.keep, super().encode(v)
        odd, even = self.settle(t, mask)
        kept = None if mask.visible is None else mask.visible[..., self.widths[0] :]
        # The bound is stationary in the means, so no gradient needs to pass through them.
        means = jax.lax.stop_gradient(jax.nn.sigmoid(gated(even, kept)))
        return jnp.concatenate([t, means], -1), gated(odd, mask.hidden)

    def settle(self, t: Array, mask: Mask) -> tuple[Array, Array]:
        """The inputs to the odd and to the even hidden layers, after mean field.

        Each iteration gives the even layers, and then the odd ones, their best means given the
        others, so none lowers the bound. Masks act only on what a unit sends.
        """
        lower, lower_mask = self._rows(slice(self.widths[0]), mask)
        upper, upper_mask = self._rows(slice(self.widths[0], None), mask)
        upper = upper.replace(hidden_bias=jnp.zeros_like(self.hidden_bias))
        from_data = hidden_input(lower, t, lower_mask.replace(hidden=None))

        def odd_input(even_means: Array) -> Array:
            return from_data + hidden_input(upper, even_means, upper_mask.replace(hidden=None))

        def iterate(odd: Array) -> tuple[Array, Array]:
            even = visible_field(upper, jax.nn.sigmoid(odd), upper_mask.replace(visible=None))
            return odd_input(jax.nn.sigmoid(even)), even

        # Without masks every row starts alike, which spares a product.
        alike = mask.visible is None and mask.weights is None
        rows = (1,) * (t.ndim - 1) if alike else t.shape[:-1]
        first = iterate(odd_input(jnp.full((*rows, upper.n_visible), 0.5, t.dtype)))
        return jax.lax.fori_loop(1, self.n_iterations, lambda _, x: iterate(x[0]), first)

    def _rows(self, rows: slice, mask: Mask) -> tuple[RBM, Mask]:
        """The RBM of some of the visible units, and its part of a mask."""
        part = Mask(
            visible=None if mask.visible is None else mask.visible[..., rows],
            hidden=mask.hidden,
            weights=None if mask.weights is None else mask.weights[..., rows, :],
        )
        return RBM(self.weights[rows], self.visible_bias[rows], self.hidden_bias), part
