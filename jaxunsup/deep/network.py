"""A pre-trained model as a Flax module."""

import itertools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.deep.stack import Stack, as_stack, upward
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import like
from jaxunsup.rbm.entries import Entries


class Network(nn.Module):
    """The upward pass of an RBM, DBN or DBM, whose parameters `init` takes from the model.

    It maps rows of data to logits of `n_classes` or, with none, to the top layer's features, which
    at first equal `deep.features`. Pruned weights get no gradient, so they stay zero. For a DBM,
    each layer also hears the mean-field means of the one above, which come from the fixed model.

    With `train=True` and a "dropout" key, it keeps inputs at `visible_keep_rate` and hidden units
    at `keep_rate`.

    >>> import jax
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
        key, uses = self.make_rng("dropout") if train else None, itertools.count()

        def learn(name: str, value: Any) -> Array:
            return self.param(name, lambda key: jnp.asarray(value))

        def drop(x: Array, is_input: bool) -> Array:
            if key is None:
                return x
            rates = like(x, self.visible_keep_rate if is_input else self.keep_rate)
            return x * noise.bernoulli(noise.stream(key, next(uses)), rates) / rates

        t = upward(model, v if isinstance(v, Entries) else jnp.asarray(v), learn, drop)[-1][1]
        if self.n_classes is None:
            return t
        options: Any = {"kernel_init": nn.initializers.zeros, "precision": "highest"}
        return nn.Dense(self.n_classes, param_dtype=t.dtype, name="head", **options)(t)
