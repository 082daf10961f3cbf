"""A pre-trained model as a Flax module."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.deep.stack import Stack, as_stack, hearing
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import gated, like
from jaxunsup.rbm.model import mean_features


class Network(nn.Module):
    """The upward pass of an RBM, DBN or DBM, whose parameters `init` takes from the model.

    It maps rows of data to logits of `n_classes` or, with none, to the top layer's features, which
    at first equal `deep.features`. Pruned weights get no gradient, so they stay zero. For a DBM,
    each layer also hears the mean-field means of the one above, which come from the fixed model.

    With `train=True` and a "dropout" key, it keeps inputs at `visible_keep_rate` and hidden units
    at `keep_rate`.

    >>> from jaxunsup.rbm import RBM
    >>> network, x = Network(RBM(jnp.ones((6, 4)), jnp.zeros(6), jnp.zeros(4)), 3), jnp.eye(6)
    >>> network.apply(network.init(jax.random.key(0), x), x).shape
    (6, 3)
    """

    model: Any
    n_classes: int | None = None
    keep_rate: Any = 1.0
    visible_keep_rate: Any = 1.0

    @nn.compact
    def __call__(self, v: Any, train: bool = False) -> Array:
        model = as_stack("model", self.model, Stack, traced=True)
        v, key = jnp.asarray(v), self.make_rng("dropout") if train else None
        feedback = model.feedback(v)

        def dropped(number: int, x: Array, rate: Any) -> Array:
            if key is None:
                return x
            rates = like(x, rate)
            return x * noise.bernoulli(noise.stream(key, number), rates) / rates

        t = dropped(0, model.layers[0].encode(v), self.visible_keep_rate)
        for number, layer in enumerate(model.layers):
            weights = gated(self._learn(f"weights_{number}", layer.weights), layer.support)
            bias = self._learn(f"bias_{number}", layer.hidden_bias)
            layer = layer.replace(weights=weights, hidden_bias=bias)
            if number < len(feedback):
                upper = model.layers[number + 1]
                weights = gated(self._learn(f"feedback_{number}", upper.weights), upper.support)
                above = dropped(2 * number + 1, feedback[number], self.visible_keep_rate)
                layer = hearing(layer, upper.replace(weights=weights), above)
            t = dropped(2 * number + 2, mean_features(layer, t), self.keep_rate)
        if self.n_classes is None:
            return t
        options: Any = {"param_dtype": t.dtype, "precision": jax.lax.Precision.HIGHEST}
        return nn.Dense(self.n_classes, kernel_init=nn.initializers.zeros, name="head", **options)(
            t
        )

    def _learn(self, name: str, value: Any) -> Array:
        return self.param(name, lambda key: jnp.asarray(value))
