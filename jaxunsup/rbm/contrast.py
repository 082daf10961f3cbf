"""The likelihood's gradient, grad F(data) - grad F(samples), given both phases."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core.precision import einsum, matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import gibbs
from jaxunsup.rbm.arrays import gated
from jaxunsup.rbm.gibbs import Chains
from jaxunsup.rbm.model import RBM, Mask, Parameters, visible_field
from jaxunsup.rbm.units import Gaussian


class Batch(Pytree):
    """The positive phase: rows v, their `shares` of the loss, their masks, and their inputs."""

    v: Array
    shares: Array
    mask: Mask
    data: Chains

    @classmethod
    def of(cls, model: RBM, v: Array, shares: Array, mask: Mask) -> "Batch":
        return cls(v.astype(model.dtype), shares, mask, Chains(*model.observe(v, mask)))


def gradient(key: Array, model: RBM, batch: Batch, samples: Chains) -> Parameters:
    """Each sample stands for a row of the batch, and has its share and its mask."""
    data, shares, mask = batch.data, batch.shares, batch.mask
    weights, visible_bias, hidden_bias = _linear_terms(model, data, samples, shares, mask)
    learned: dict[str, Array] = {}
    if type(units := model.units) is Gaussian:
        # Scaling t_i is scaling b_i and row i of W, so their gradients spare a product here.
        squares = matmul(shares, samples.statistics**2 - data.statistics**2)
        slope = squares - model.visible_bias * visible_bias - (model.weights * weights).sum(1)
        chain_rule = jax.grad(lambda p: (slope * jnp.log(units.replace(**p).scale)).sum())
        learned = chain_rule(model.parameters.units)
    elif units.parameters:
        learned = _units_terms(key, model, batch, samples)
    return Parameters(weights, visible_bias, hidden_bias, learned)


def _linear_terms(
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


def _units_terms(key: Array, model: RBM, batch: Batch, samples: Chains) -> dict[str, Array]:
    """The gradient of the units' own parameters: that of -log P(v | h), with h held fixed."""
    data_field = visible_field(model, jax.nn.sigmoid(batch.data.inputs), batch.mask)
    sample_field = visible_field(model, gibbs.sample_hidden(key, samples.inputs), batch.mask)

    def loss(learned: dict[str, Array]) -> Array:
        units = model.units.with_parameters(learned)
        t = units.reencode(batch.data.statistics, batch.v)
        fit = units.log_base(t) + (t * data_field).sum(-1)
        return matmul(batch.shares, units.size(t) * units.log_normalizer(sample_field) - fit)

    return jax.grad(loss)(model.parameters.units)
