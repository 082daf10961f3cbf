"""The exact pseudo-likelihood: what flipping each column of a row does to its free energy."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxunsup.rbm.arrays import like, softplus
from jaxunsup.rbm.masks import apply_mask
from jaxunsup.rbm.model import RBM, hidden_input
from jaxunsup.rbm.units import Bernoulli

_FACTORS = 16
_LARGEST_EXPONENT = 80
"""A product within e to plus or minus this fits float32."""


@jax.jit
def exact_scores(model: RBM, v: Array) -> Array:
    """sum_i log P(v_i | the other columns), for any weights and any values in [0, 1]."""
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


def scorer(model: RBM) -> Callable[[np.ndarray], Array]:
    """`exact_scores` for blocks of rows on the host, by products wherever those are sound."""
    weights = abs(np.asarray(model.weights))
    reach = np.add.reduceat(weights, np.arange(0, model.n_hidden, _FACTORS), axis=1).max()
    suits = type(model.units) is Bernoulli and reach < _LARGEST_EXPONENT

    def scores(v: np.ndarray) -> Array:
        is_binary = suits and ((v == 0) | (v == 1)).all()
        return (_by_products if is_binary else exact_scores)(model, v)

    return scores


@jax.jit
def _by_products(model: RBM, v: Array) -> Array:
    """Flipping bit i by s = +-1 scales P(v) by exp(s b_i) prod_j (q_j + p_j exp(s W_ij)).

    Here p_j = 1 - q_j = P(h_j = 1 | v). So one logarithm serves many hidden units.
    """
    model = apply_mask(model)
    signs, x = 1 - 2 * v, hidden_input(model, v)

    def grouped(columns: Array) -> Array:  # A unit of no weights gives the factor 1.
        padded = jnp.pad(columns.T, [(0, -model.n_hidden % _FACTORS), (0, 0)])
        return padded.reshape(-1, _FACTORS, len(columns))

    def add(total: Array, group: tuple[Array, ...]) -> tuple[Array, None]:
        product = jnp.ones_like(total)
        for q, p, up, down in zip(*group, strict=True):
            product *= q[:, None] + p[:, None] * jnp.where(signs > 0, up[None], down[None])
        return total + jnp.log(product), None

    x, w = grouped(x), grouped(model.weights)
    groups = jax.nn.sigmoid(-x), jax.nn.sigmoid(x), jnp.exp(w), jnp.exp(-w)
    return -softplus(jax.lax.scan(add, signs * like(v, model.visible_bias), groups)[0]).sum(1)
