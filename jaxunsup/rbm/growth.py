"""Adding hidden units to a model."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core.checks import as_count
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import gated
from jaxunsup.rbm.model import RBM


def add_hidden_units(model: RBM, count: int) -> RBM:
    """A wider model with the same likelihood, also under masks (Proposition 4).

    The new units have weights and biases of 0, so each only doubles Z and every exp(-F). Training
    from it perturbs them, since equal units would stay equal.

    >>> add_hidden_units(RBM(jnp.ones((6, 2)), jnp.zeros(6), jnp.zeros(2)), 3).n_hidden
    5
    """
    count = as_count("count", count, 0)

    def pad(x: Any, value: Any) -> Any:
        if x is None or jnp.shape(x)[-1:] != (model.n_hidden,):
            return x
        return jnp.pad(x, [(0, 0)] * (jnp.ndim(x) - 1) + [(0, count)], constant_values=value)

    keep = model.keep
    return model.replace(
        weights=pad(model.weights, 0),
        hidden_bias=pad(model.hidden_bias, 0),
        keep=keep.replace(hidden=pad(keep.hidden, 1), weights=pad(keep.weights, 1)),
        support=pad(model.support, True),
    )


def widen(model: RBM, n_hidden: int) -> RBM:
    """The model with `n_hidden` units in all."""
    if n_hidden < model.n_hidden:
        raise ValueError(
            f"n_hidden is {n_hidden}, but the given model has {model.n_hidden} hidden units; "
            "ask for at least as many."
        )
    return add_hidden_units(model, n_hidden - model.n_hidden)


def small_weights(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """Random weights of deviation 0.01."""
    return 0.035 * (noise.uniform(key, shape, dtype) - 0.5)


def perturb_idle_units(key: Array, model: RBM) -> RBM:
    """Give small weights to hidden units that have none."""
    spread = small_weights(key, model.weights.shape, model.dtype)
    idle = (model.weights == 0).all(0, keepdims=True)
    return model.replace(weights=jnp.where(idle, gated(spread, model.support), model.weights))
