"""A stack of RBMs, and the upward pass through it: what the DBN and the DBM share.

Layer i is `layers[i]`, the RBM whose hidden units are the (i + 1)th layer above the data.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import jax
from jaxtyping import Array

from jaxunsup.core.checks import as_count
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.tracing import is_traced
from jaxunsup.rbm import inputs
from jaxunsup.rbm.arrays import gated, like
from jaxunsup.rbm.blocks import by_rows
from jaxunsup.rbm.entries import Entries
from jaxunsup.rbm.model import RBM, Mask, mean_features, visible_field
from jaxunsup.rbm.training import Trained
from jaxunsup.rbm.units import Bernoulli


class Stack(Pytree):
    """RBMs from the bottom up. The hidden units of each are the visible units of the next."""

    layers: Sequence[RBM]

    takes_entries: ClassVar[bool] = True
    """Whether the upward pass only multiplies the rows by the first weights."""

    def _summary(self) -> list[str]:
        return [*self.layers[0]._summary()[:2], f"{'-'.join(map(str, self.sizes))} hidden"]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of units in each hidden layer."""
        return tuple(layer.n_hidden for layer in self.layers)

    def feedback(self, v: Any) -> tuple[Array, ...]:
        """For each hidden layer that hears from the one above, the means of that one."""
        return ()

    def checked_depth(self, depth: Any) -> int:
        """The number of a hidden layer, counted from 1."""
        if as_count("depth", depth) > len(self.layers):
            raise ValueError(
                f"depth is {depth}; use 1 to {len(self.layers)}, the number of layers."
            )
        return int(depth)

    def check(self) -> None:
        """Refuse layers that do not fit together. It reads shapes only, so it works when traced."""
        if not self.layers:
            raise ValueError("The model has no layers; give it at least one RBM.")
        for number, (lower, layer) in enumerate(pairwise(self.layers), 1):
            if layer.n_visible != lower.n_hidden:
                raise ValueError(
                    f"Layer {number} has {layer.n_visible} visible units, but layer {number - 1} "
                    f"has {lower.n_hidden} hidden units; they must be the same units."
                )
            if not isinstance(layer.units, Bernoulli):
                raise TypeError(
                    f"Layer {number} has {type(layer.units).__name__} units; only layer 0 may "
                    "have units other than Bernoulli."
                )


def as_stack[S: Stack](name: str, model: Any, kind: type[S], traced: bool = False) -> S:
    """A checked model of the given kind. An RBM is a stack of one layer."""
    if isinstance(model, RBM):
        model = kind((model,))
    if not isinstance(model, kind):
        wanted = "an RBM, DBN or DBM" if kind is Stack else f"a {kind.__name__}"
        hint = "its .model" if isinstance(model, Trained) else "one from fit(...).model"
        raise TypeError(f"{name} must be {wanted}, got a {type(model).__name__}; pass {hint}.")
    layers = tuple(
        inputs.as_model(f"{name}.layers[{number}]", layer, traced)
        for number, layer in enumerate(model.layers)
    )
    model = model.replace(layers=layers)
    model.check()
    return model


def upward(
    model: Stack,
    v: Array | Entries,
    learn: Callable[[str, Any], Any] = lambda name, value: value,
    drop: Callable[[Array, bool], Array] = lambda x, is_input: x,
) -> list[tuple[RBM, Array]]:
    """For each layer from the bottom up: the layer as it hears from above, and its hidden means.

    What it hears is in its hidden bias, which then has a row for each row of v. Fine-tuning swaps
    each parameter through `learn`, and each activity through `drop`.
    """

    def learned(name: str, layer: RBM) -> RBM:
        return layer.replace(weights=gated(learn(name, layer.weights), layer.support))

    t = v if isinstance(v, Entries) else drop(model.layers[0].encode(v), True)
    feedback, passed = model.feedback(v), []
    for number, layer in enumerate(model.layers):
        bias = learn(f"bias_{number}", layer.hidden_bias)
        if number < len(feedback):
            upper = learned(f"feedback_{number}", model.layers[number + 1])
            field = visible_field(
                upper, drop(feedback[number], True), Mask(weights=upper.keep.weights)
            )
            bias = field + like(field, bias)
        layer = learned(f"weights_{number}", layer).replace(hidden_bias=bias)
        t = drop(mean_features(layer, t), False)
        passed.append((layer, t))
    return passed


@partial(jax.jit, static_argnames="depth")
def means(model: Stack, v: Array | Entries, depth: int = 0) -> Array:
    """`features` without the checks. Depth 0 stands for the top."""
    return upward(model, v)[depth - 1][1]


def features(model: Any, v: Any, depth: Any = None) -> Array:
    """E[h | v] of the hidden layer at `depth`, counted from 1: by default, the top one.

    The result is (rows, units), averaged over the model's masks. A DBN passes each layer's means
    to the next (eq. 22), and a DBM settles by mean field. It also works under `jit` and `vmap`.

    >>> import jax.numpy as jnp
    >>> layer = RBM(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(2))
    >>> features(Stack((layer, layer)), [[1, 0]], depth=1).tolist()
    [[0.5, 0.5]]
    """
    model = as_stack("model", model, Stack, traced := is_traced(model, v))
    depth = len(model.layers) if depth is None else model.checked_depth(depth)
    return by_rows(partial(means, model, depth=depth), model.layers, v, traced, model.takes_entries)
