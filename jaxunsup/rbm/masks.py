"""Drawing masks, and folding one into a model."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import gated
from jaxunsup.rbm.model import RBM, Keep, Mask


@partial(jax.jit, static_argnames="n_rows")
def draw_mask(key: Array, model: RBM, n_rows: int | None = None) -> Mask:
    """One mask at the model's keep rates or, given `n_rows`, the masks of a training batch.

    A batch has a unit mask for each row, and `model.keep.n_weight_masks` weight masks.

    >>> model = RBM(jnp.ones((6, 4)), jnp.zeros(6), jnp.zeros(4), keep=Keep(hidden=0.5))
    >>> draw_mask(jax.random.key(0), model, 10).hidden.shape
    (10, 4)
    """
    keep = model.keep
    if keep.visible is not None and not model.units.maskable:
        raise ValueError(
            f"Visible masks need Bernoulli units, not {type(model.units).__name__}; "
            "leave visible_keep_rate out."
        )
    rows = () if n_rows is None else (n_rows,)
    stack = (keep.n_weight_masks,) if rows and keep.n_weight_masks > 1 else ()
    if n_rows and n_rows % keep.n_weight_masks:
        raise ValueError(
            f"n_masks is {keep.n_weight_masks}; it must divide the batch size, {n_rows}."
        )

    def draw(number: int, rates: Any, *shape: int) -> Array | None:
        if rates is None:
            return None
        rates = jnp.broadcast_to(jnp.asarray(rates, model.dtype), shape)
        return noise.bernoulli(noise.stream(key, number), rates)

    return Mask(
        visible=draw(0, keep.visible, *rows, model.n_visible),
        hidden=draw(1, keep.hidden, *rows, model.n_hidden),
        weights=draw(2, keep.weights, *stack, model.n_visible, model.n_hidden),
    )


@jax.jit
def apply_mask(model: RBM, mask: Mask | None = None) -> RBM:
    """The plain model theta * m for one mask; with none, the network of mean weights.

    >>> model = RBM(jnp.ones((1, 2)), jnp.zeros(1), jnp.zeros(2), keep=Keep(hidden=0.5))
    >>> apply_mask(model).weights.tolist()
    [[0.5, 0.5]]
    """
    mask = mask or model.keep
    weights = gated(gated(model.weights, mask.weights), mask.hidden)
    return model.replace(
        weights=gated(weights.T, mask.visible).T,
        visible_bias=gated(model.visible_bias, mask.visible),
        hidden_bias=gated(model.hidden_bias, mask.hidden),
        keep=Keep(),
    )
