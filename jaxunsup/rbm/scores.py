"""What a model says about each row, with no need of Z.

Called directly, these check their input, take any kind of table, and work in bounded memory.
Under `jit`, `vmap` or `grad`, or with a mask, they are plain array functions.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.rbm.arrays import like, softplus
from jaxunsup.rbm.inputs import by_rows
from jaxunsup.rbm.masks import apply_mask
from jaxunsup.rbm.model import (
    RBM,
    Mask,
    hidden_input,
    marginal_energy,
    mean_features,
    visible_field,
)
from jaxunsup.rbm.units import Bernoulli


def free_energy(model: Any, v: Any, mask: Mask | None = None) -> Array:
    """F(v) = -log sum_h exp(-E(v, h)) for each row, so that log P(v) = -F(v) - log Z.

    >>> model = RBM(jnp.zeros((2, 1)), jnp.array([1.0, 2.0]), jnp.array([-50.0]))
    >>> free_energy(model, [[1, 0], [1, 1]]).tolist()
    [-1.0, -3.0]
    """
    return by_rows(_free_energy, model, v, mask)


def features(model: Any, v: Any) -> Array:
    """The hidden means E[h | v], of shape (rows, hidden), averaged over the model's masks.

    >>> features(RBM(jnp.zeros((2, 1)), jnp.zeros(2), jnp.zeros(1)), [[1, 0]]).tolist()
    [[0.5]]
    """
    return by_rows(_features, model, v)


def reconstruction_error(model: Any, v: Any) -> Array:
    """For each row, the mean squared difference between v and E[v | h] at h = features(v).

    It is in the units of the data; categories count as one-hot.

    >>> model = RBM(jnp.zeros((2, 1)), jnp.zeros(2), jnp.zeros(1))
    >>> reconstruction_error(model, [[1, 0]]).tolist()
    [0.25]
    """
    return by_rows(squared_errors, model, v)


def pseudo_likelihood(model: Any, v: Any) -> Array:
    """sum_i log P(v_i | the other columns) for each binary row, over every column i.

    A model trained under masks is scored as its network of mean weights.

    >>> model = RBM(jnp.zeros((3, 1)), jnp.zeros(3), jnp.zeros(1))
    >>> round(float(jnp.exp(pseudo_likelihood(model, [[1, 0, 1]]))[0]), 3)
    0.125
    """
    return by_rows(_pseudo_likelihood, model, v)


@jax.jit
def _free_energy(model: RBM, v: Array, mask: Mask | None) -> Array:
    return marginal_energy(model, model.encode(v), mask)


@jax.jit
def _features(model: RBM, v: Array) -> Array:
    return mean_features(model, model.encode(v))


@jax.jit
def squared_errors(model: RBM, v: Array) -> Array:
    """`reconstruction_error` without the checks."""
    t, units = model.encode(v), model.units
    field = visible_field(model, mean_features(model, t), Mask(weights=model.keep.weights))
    return units.squared_error(t, units.size(t)[..., None] * units.mean(field))


@jax.jit
def _pseudo_likelihood(model: RBM, v: Array) -> Array:
    if not isinstance(model.units, Bernoulli):
        raise TypeError(
            f"pseudo_likelihood needs Bernoulli units, not {type(model.units).__name__}; "
            "use log_likelihood."
        )
    model, t = apply_mask(model), model.encode(v)
    x = hidden_input(model, t)

    def add(total: Array, column: tuple[Array, Array, Array]) -> tuple[Array, None]:
        value, bias, weights = column
        off = x - value[..., None] * like(x, weights)
        log_odds = bias + (softplus(off + like(x, weights)) - softplus(off)).sum(-1)
        return total + value * log_odds - softplus(log_odds), None

    columns = jnp.moveaxis(t, -1, 0), model.visible_bias, model.weights
    return jax.lax.scan(add, jnp.zeros_like(t[..., 0]), columns)[0]
