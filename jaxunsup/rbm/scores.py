"""What a model says about each row, with no need of Z.

Called directly, these check their input, take any kind of table, and work in bounded memory.
Under `jit`, `vmap` or `grad`, or with a mask, they are plain array functions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jaxtyping import Array

from jaxunsup.core.tracing import is_traced
from jaxunsup.rbm.blocks import by_rows
from jaxunsup.rbm.entries import Entries
from jaxunsup.rbm.flips import exact_scores, scorer
from jaxunsup.rbm.inputs import as_model
from jaxunsup.rbm.model import (
    RBM,
    Mask,
    marginal_energy,
    mean_features,
    visible_field,
)


def free_energy(model: Any, v: Any, mask: Mask | None = None) -> Array:
    """F(v) = -log sum_h exp(-E(v, h)) for each row, so that log P(v) = -F(v) - log Z.

    >>> import jax.numpy as jnp
    >>> model = RBM(jnp.zeros((2, 1)), jnp.array([1.0, 2.0]), jnp.array([-50.0]))
    >>> free_energy(model, [[1, 0], [1, 1]]).tolist()
    [-1.0, -3.0]
    """
    if mask is not None:
        return by_rows(partial(_free_energy, model, mask=mask), [model], v, traced=True)
    return _scored(_free_energy, model, v)


def features(model: Any, v: Any) -> Array:
    """The hidden means E[h | v], of shape (rows, hidden), averaged over the model's masks.

    >>> import jax.numpy as jnp
    >>> features(RBM(jnp.zeros((2, 1)), jnp.zeros(2), jnp.zeros(1)), [[1, 0]]).tolist()
    [[0.5]]
    """
    return _scored(hidden_features, model, v, takes_entries=True)


def reconstruction_error(model: Any, v: Any) -> Array:
    """For each row, the mean squared difference between v and E[v | h] at h = features(v).

    It is in the units of the data; categories count as one-hot.

    >>> import jax.numpy as jnp
    >>> model = RBM(jnp.zeros((2, 1)), jnp.zeros(2), jnp.zeros(1))
    >>> reconstruction_error(model, [[1, 0]]).tolist()
    [0.25]
    """
    return _scored(squared_errors, model, v)


def pseudo_likelihood(model: Any, v: Any) -> Array:
    """sum_i log P(v_i | the other columns) for each binary row, over every column i.

    A model trained under masks is scored as its network of mean weights.

    >>> import jax.numpy as jnp
    >>> model = RBM(jnp.zeros((3, 1)), jnp.zeros(3), jnp.zeros(1))
    >>> round(float(jnp.exp(pseudo_likelihood(model, [[1, 0, 1]]))[0]), 3)
    0.125
    """
    traced = is_traced(model, v)
    model = as_model("model", model, traced)
    return by_rows(partial(exact_scores, model) if traced else scorer(model), [model], v, traced)


def _scored(function: Callable[..., Array], model: Any, v: Any, **options: bool) -> Array:
    traced = is_traced(model, v)
    model = as_model("model", model, traced)
    return by_rows(partial(function, model), [model], v, traced, **options)


@jax.jit
def _free_energy(model: RBM, v: Array, mask: Mask | None = None) -> Array:
    return marginal_energy(model, model.encode(v), mask)


@jax.jit
def hidden_features(model: RBM, v: Array | Entries) -> Array:
    """`features` without the checks."""
    return mean_features(model, v if isinstance(v, Entries) else model.encode(v))


@jax.jit
def squared_errors(model: RBM, v: Array) -> Array:
    """`reconstruction_error` without the checks."""
    t, units = model.encode(v), model.units
    field = visible_field(model, mean_features(model, t), Mask(weights=model.keep.weights))
    return units.squared_error(t, units.size(t)[..., None] * units.mean(field))
