"""A fine-tuned classifier, and its predictions."""

from functools import partial
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array

from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import ending
from jaxunsup.core.tracing import is_traced
from jaxunsup.deep.network import Network
from jaxunsup.deep.stack import Stack
from jaxunsup.rbm.blocks import by_rows
from jaxunsup.rbm.entries import Entries


class Classifier(Pytree):
    """A fine-tuned network: `network.apply({"params": params}, x)` gives its logits.

    `model` is the pre-trained model, and `classes` has the label of each output, unless they are
    just numbered. `history` has "epoch", the training "loss" and any "validation" accuracy.
    """

    model: Stack
    params: Any
    history: dict[str, Any]
    status: Any
    labels: tuple[Any, ...] | None = struct.field(pytree_node=False, default=None, repr=False)

    def _summary(self) -> list[str]:
        classes = f"{len(self.classes)} classes"
        return [repr(self.model), classes, *ending(self.status, self.history)]

    @property
    def network(self) -> Network:
        return network_of(self.model, self.params)

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.labels or range(_n_classes(self.params)))


def predict_proba(classifier: Any, x: Any) -> Array:
    """The probability of each of `classifier.classes`: (rows, classes). It also works traced."""
    if not isinstance(classifier, Classifier):
        raise TypeError(
            f"classifier is a {type(classifier).__name__}; pass the result of deep.finetune."
        )
    model, params = classifier.model, classifier.params
    function, traced = partial(probabilities, model, params), is_traced(model, params, x)
    return by_rows(function, model.layers, x, traced, model.takes_entries)


def predict(classifier: Any, x: Any) -> Any:
    """The likeliest label of each row. For a classifier from `train`, it also works traced."""
    chances = predict_proba(classifier, x)
    if classifier.labels is None:
        return chances.argmax(-1)
    return classifier.classes[np.asarray(chances).argmax(-1)]


@jax.jit
def probabilities(model: Stack, params: Any, v: Array | Entries) -> Array:
    """`predict_proba` without the checks."""
    return jax.nn.softmax(network_of(model, params).apply({"params": params}, v))  # type: ignore[arg-type]


def network_of(model: Any, params: Any, **rates: Any) -> Network:
    return Network(model, _n_classes(params), **rates)


def _n_classes(params: Any) -> int:
    return params["head"]["bias"].shape[-1]
