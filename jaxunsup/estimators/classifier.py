"""The fine-tuned DBN as a scikit-learn classifier."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from jaxunsup import deep, rbm
from jaxunsup.core.checks import as_count, as_number
from jaxunsup.deep.prediction import probabilities
from jaxunsup.estimators.base import all_or_nothing
from jaxunsup.estimators.scaling import Scaled
from jaxunsup.rbm.blocks import in_blocks
from jaxunsup.rbm.units import is_unit


class DBNClassifier(ClassifierMixin, Scaled):
    """`deep.dbn.fit` and then `deep.finetune`, as a scikit-learn classifier.

    Args:
        hidden_layer_sizes: the units of each layer, from the bottom up.
        visible: as for `RBM`. "auto" is "bernoulli" for data in [0, 1], and else "gaussian".
        regularizer: for pre-training: one for all layers, or a dictionary by layer number.
        n_iter: the epochs of pre-training for each layer. None gives a budget that suits the data.
        max_iter: the most epochs of fine-tuning. None does the same.
        batch_size: the rows of an update, in both phases.
        validation_fraction: the share of each class that decides when fine-tuning stops.
        freeze: train only the last layer.
        random_state: None, a seed or a `RandomState`.
        verbose: whether a long fit shows bars.

    Attributes:
        classes_: the labels.
        n_iter_: the epochs of fine-tuning that were run.
        classifier_: the `deep.Classifier`, whose `model` is the pre-trained DBN.

    >>> DBNClassifier((8,), random_state=0).fit(np.eye(2), ["a", "b"]).predict(np.eye(2)).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (256, 256),
        *,
        visible: Any = "auto",
        regularizer: Any = None,
        n_iter: Any = None,
        max_iter: Any = None,
        batch_size: Any = 100,
        validation_fraction: Any = 0.1,
        freeze: Any = False,
        random_state: Any = None,
        verbose: Any = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.visible = visible
        self.regularizer = regularizer
        self.n_iter = n_iter
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.validation_fraction = validation_fraction
        self.freeze = freeze
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> "DBNClassifier":
        """Pre-train on the rows of X, and fine-tune on their labels y."""
        X, y = self._checked(X, y, reset=True)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        # What fine-tuning would refuse is refused here, before pre-training.
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; give at least two.")
        share = as_number("validation_fraction", self.validation_fraction, high=0.9)
        max_iter = None if self.max_iter is None else as_count("max_iter", self.max_iter)
        visible = self.visible
        if visible == "auto":
            visible = "bernoulli" if is_unit(X) else "gaussian"
        self._learn_range(X, visible)
        X, keys, sizes = self._scaled(X), jax.random.split(self._key()), self.hidden_layer_sizes
        both: Any = {"batch_size": self.batch_size, "progress": bool(self.verbose)}
        first = {"visible": visible, "regularizer": self.regularizer, "epochs": self.n_iter}
        model = deep.dbn.fit(keys[0], X, np.atleast_1d(sizes), **first, **both).model
        second: Any = {"validation": share, "epochs": max_iter, "freeze": bool(self.freeze)}
        self.classifier_ = deep.finetune(keys[1], model, X, codes, **second, **both)
        self.classes_, self.n_iter_ = classes, math.ceil(self.classifier_.history["epoch"][-1])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, of shape (rows, classes)."""
        X, fitted = self._new_rows(X), self.classifier_
        function = partial(probabilities, fitted.model, fitted.params)
        chances = in_blocks(function, self._layers, X, takes_entries=True)
        chances = chances.astype(X.dtype, copy=False)
        return chances / chances.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row."""
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(1)]

    @property
    def _layers(self) -> Sequence[rbm.RBM]:
        return self.classifier_.model.layers
