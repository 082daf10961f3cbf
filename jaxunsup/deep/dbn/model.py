"""The deep belief network, and growing it by a mirrored layer."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxunsup.core.tracing import is_traced
from jaxunsup.deep.stack import Stack, as_stack, means
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.model import RBM, Mask
from jaxunsup.rbm.units import Bernoulli


class DBN(Stack):
    """P(v, h1, ..., hL) = P(v | h1) ... P(hL-2 | hL-1) P(hL-1, hL), each factor from its layer.

    The top `n_mirrored` layers come from `add_layer`, and are not trained yet. Each shares the
    masks of the layer below.

    >>> DBN([RBM(jnp.zeros((6, 2)), jnp.zeros(6), jnp.zeros(2))]).sizes
    (2,)
    """

    n_mirrored: int = struct.field(pytree_node=False, default=0)

    @property
    def n_trained(self) -> int:
        return len(self.layers) - self.n_mirrored


def add_layer(model: Any) -> DBN:
    """An RBM or DBN with one more layer, and the same likelihood and bound (Proposition 4).

    The new layer is the top RBM upside down, so it gives the old top units the prior that they
    had. `fit(..., start=)` then trains it, and may widen it.

    >>> add_layer(RBM(jnp.zeros((6, 2)), jnp.zeros(6), jnp.zeros(2))).sizes
    (2, 6)
    """
    model = as_stack("model", model, DBN, is_traced(model))
    return DBN((*model.layers, mirrored(model.layers[-1])), model.n_mirrored + 1)


def mirrored(layer: RBM) -> RBM:
    """The same RBM, with its visible and hidden units exchanged."""
    if not isinstance(layer.units, Bernoulli):
        raise TypeError(
            f"Layer 0 has {type(layer.units).__name__} units, which cannot be mirrored into binary "
            "hidden units; train the next layer afresh, with dbn.fit(..., start=model)."
        )
    support = None if layer.support is None else layer.support.T
    keep = transposed(layer.keep, layer.weights.shape)
    return RBM(layer.weights.T, layer.hidden_bias, layer.visible_bias, keep=keep, support=support)


def transposed(mask: Mask, shape: tuple[int, ...]) -> Any:
    """A mask or keep rates for the mirror image of a layer whose weights have this shape."""
    weights = None if mask.weights is None else jnp.broadcast_to(mask.weights, shape).T
    return mask.replace(visible=mask.hidden, hidden=mask.visible, weights=weights)


def through(layers: Any, data: Dataset) -> Dataset:
    """The data as the next layer sees it: mask-averaged means, made a batch at a time."""
    if not layers:
        return data
    return data.replace(transform=jax.tree_util.Partial(means, Stack(tuple(layers))))
