"""Ancestral sampling: Gibbs sampling in the top RBM, then one draw down through each layer."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core.tracing import is_traced
from jaxunsup.deep.dbn.model import DBN
from jaxunsup.deep.stack import as_stack
from jaxunsup.rbm import inputs, noise, sampling
from jaxunsup.rbm.masks import draw_mask
from jaxunsup.rbm.model import RBM, visible_field


def sample(
    key: Any,
    model: Any,
    n_samples: Any,
    *,
    n_steps: Any = 1000,
    length: Any = None,
    progress: bool = True,
) -> Array:
    """Draw rows (n_samples, columns), each under masks of its own, as `rbm.sample` does.

    >>> layer = RBM(jnp.zeros((2, 2)), jnp.array([30.0, -30.0]), jnp.zeros(2))
    >>> sample(0, DBN((layer, layer)), 1).tolist()
    [[1.0, 0.0]]
    """
    traced = is_traced(key, model, length)
    key, model = inputs.key_for(key, traced), as_stack("model", model, DBN, traced)
    *lower, top = model.layers[: model.n_trained]  # A mirrored layer changes no probability.
    size = sampling.checked_size(model.layers[0], n_samples, length, traced)
    rows = sampling.sample(
        key, top, n_samples, n_steps=n_steps, length=None if lower else length, progress=progress
    )
    for number in reversed(range(len(lower))):
        rows = _descend(noise.stream(key, number), lower[number], rows, 1 if number else size)
    return rows


@jax.jit
def _descend(key: Array, layer: RBM, hidden: Array, size: Any) -> Array:
    def draw(row: tuple[Array, Array]) -> Array:
        key, h = row
        field = visible_field(layer, h, draw_mask(noise.stream(key, 0), layer))
        t = layer.units.sample(noise.stream(key, 1), field, jnp.asarray(size, field.dtype))
        return layer.units.decode(t)

    rows = jax.random.split(key, len(hidden)), hidden.astype(layer.dtype)
    return jax.lax.map(draw, rows, batch_size=sampling.block_rows(layer, len(hidden)))
