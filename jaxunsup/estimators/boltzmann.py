"""The RBM as a scikit-learn transformer, and the fine-tuned DBN as a classifier."""

import math
import warnings
from typing import Any

import jax
import numpy as np
import optax
from scipy import sparse
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from jaxunsup import deep, rbm
from jaxunsup.core.checks import as_count, as_number
from jaxunsup.estimators.base import Estimator, all_or_nothing
from jaxunsup.rbm import streaming
from jaxunsup.rbm.inputs import in_blocks
from jaxunsup.rbm.regularizers import members
from jaxunsup.rbm.settings import as_units

_AS_SCIKIT_LEARN = {"optimizer": optax.sgd, "batch_size": 10, "decay": 0.1}


class _Scaled(Estimator):
    """Brings data into [0, 1] for Bernoulli units. `range_` is what is mapped there, or None."""

    range_: Any

    def _learn_range(self, X: Any, visible: Any) -> None:
        self.range_ = None
        if isinstance(as_units(visible), rbm.Bernoulli):
            self.range_ = 0.0, 1.0
            if not _is_unit(X):
                low, high = float(X.min()), float(X.max())
                if low < 0 and sparse.issparse(X):
                    raise ValueError(
                        f"X is sparse and goes down to {low:g}, so scaling it to [0, 1] would make "
                        'it dense; use visible="gaussian", or pass a dense array.'
                    )
                self.range_ = low, high if high > low else low + 1
                warnings.warn(
                    f"X runs from {X.min():g} to {X.max():g}, so it is scaled to [0, 1] for "
                    'Bernoulli units; scale it yourself, or use visible="gaussian".',
                    stacklevel=4,
                )

    def _scaled(self, X: Any) -> Any:
        """New rows may overshoot a little, as they do after a `MinMaxScaler`, and are clipped."""
        if self.range_ is None or (self.range_ == (0, 1) and _is_unit(X)):
            return X
        low, high = self.range_
        X = (X.toarray() - low if low and sparse.issparse(X) else X - low) / (high - low)
        if X.min() < -1 or X.max() > 2:
            message = f"X goes far outside the training range, {low:g} to {high:g}, and is clipped."
            warnings.warn(message, stacklevel=3)
        return X.maximum(0).minimum(1) if sparse.issparse(X) else X.clip(0, 1)


def _is_unit(X: Any) -> bool:
    return bool(X.min() >= -1e-6 and X.max() <= 1 + 1e-6)


@jax.jit
def _gibbs_step(seed: Any, model: rbm.RBM, v: Any) -> jax.Array:
    return rbm.gibbs_chain(jax.random.key(seed), model, v) > 0


def _is_bernoulli(estimator: "RBM") -> bool:
    return estimator.visible == "bernoulli" or isinstance(estimator.visible, rbm.Bernoulli)


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Scaled):
    """`rbm.fit`, in the place of `sklearn.neural_network.BernoulliRBM`.

    Args:
        n_components: the number of hidden units.
        visible: "bernoulli", "gaussian", "replicated_softmax", "categorical" or `rbm.Units`. For
            Bernoulli units, data outside [0, 1] is scaled into it, with a warning.
        regularizer: None, one such as `rbm.Dropout()`, or a tuple.
        learning_rate: None suits the data. A number is a rate of SGD, as in scikit-learn, unless
            there is an `optimizer`.
        optimizer: a function of the learning rate, such as `optax.adam`.
        batch_size: the rows of an update. None is 100, or 10 under that SGD, as in scikit-learn.
        n_iter: the number of epochs. None gives a budget that suits the data.
        sampler: the negative phase. None picks one.
        random_state: None, a seed or a `RandomState`.
        verbose: whether a long fit shows a bar.

    Attributes:
        model_: the `rbm.RBM`.
        components_: its mean weights, of shape (n_components, visible units).
        intercept_visible_: its visible biases.
        intercept_hidden_: its hidden biases.

    >>> RBM(4, n_iter=3).fit_transform(np.eye(6)).shape
    (6, 4)
    """

    _stream: Any

    def __init__(
        self,
        n_components: Any = 256,
        *,
        visible: Any = "bernoulli",
        regularizer: Any = None,
        learning_rate: Any = None,
        optimizer: Any = None,
        batch_size: Any = None,
        n_iter: Any = None,
        sampler: Any = None,
        random_state: Any = None,
        verbose: Any = False,
    ) -> None:
        self.n_components = n_components
        self.visible = visible
        self.regularizer = regularizer
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.sampler = sampler
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> "RBM":
        """Train a new model on the rows of X."""
        X = self._checked(X, reset=True)
        self._learn_range(X, self.visible)
        n_iter = None if self.n_iter is None else as_count("n_iter", self.n_iter)
        options = {"visible": self.visible, "epochs": n_iter, "progress": bool(self.verbose)}
        trained = rbm.fit(self._key(), self._scaled(X), self._width, **options, **self._settings)
        self.model_, self._stream = trained.model, None
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> "RBM":
        """Go on training at a constant rate, with one update for each `batch_size` rows, in order.

        Rows that do not fill a batch wait for the next call, so the result is the same however the
        rows are split among calls. Shuffle them first.
        """
        start, stream = getattr(self, "model_", None), getattr(self, "_stream", None)
        X = self._checked(X, reset=start is None)
        if start is None:
            self._learn_range(X, self.visible)
        settings = rbm.Settings.checked(**self._settings)
        if start is None and any(part.n_refits for part in members(self.regularizer)):
            raise ValueError("This regularizer needs a first fit; call fit before partial_fit.")
        stream = stream or streaming.Stream(self._key(), start, settings)
        self._stream = streaming.feed(stream, self._scaled(X), self._width, self.visible, settings)
        self.model_ = self._stream.model
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The means of the hidden units, of shape (rows, n_components)."""
        X = self._checked(X)
        return np.array(rbm.features(self.model_, self._scaled(X)), X.dtype)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows, exact or by AIS, as `rbm.log_likelihood`."""
        X = self._scaled(self._checked(X))
        return float(rbm.log_likelihood(0, self.model_, X, progress=bool(self.verbose)).value)

    @available_if(_is_bernoulli)
    def score_samples(self, X: Any) -> np.ndarray:
        """The pseudo-likelihood of each row: exact, where scikit-learn's flips one random bit."""
        X = self._scaled(self._checked(X))
        return np.array(rbm.pseudo_likelihood(self.model_, X), X.dtype)

    @available_if(_is_bernoulli)
    def gibbs(self, v: Any) -> np.ndarray:
        """One step of Gibbs sampling from each row of v, with new random numbers at each call."""
        if np.ndim(v) == 1:
            return self.gibbs([v])[0]
        v = self._scaled(self._checked(v))
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)

        def step(rows: np.ndarray) -> jax.Array:
            return _gibbs_step(self.random_state_.randint(2**31 - 1), self.model_, rows)

        bits = np.array(in_blocks(step, v, self.model_, max(self.model_.weights.shape)))
        return bits if self.range_ == (0, 1) else np.where(bits, *self.range_[::-1])

    @property
    def components_(self) -> np.ndarray:
        return np.asarray(rbm.apply_mask(self.model_).weights).T

    @property
    def intercept_visible_(self) -> np.ndarray:
        return np.asarray(self.model_.visible_bias)

    @property
    def intercept_hidden_(self) -> np.ndarray:
        return np.asarray(self.model_.hidden_bias)

    @property
    def _n_features_out(self) -> int:
        return self.model_.n_hidden

    @property
    def _width(self) -> int:
        return as_count("n_components", self.n_components)

    @property
    def _settings(self) -> dict[str, Any]:
        names = "regularizer", "learning_rate", "optimizer", "batch_size", "sampler"
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        return (
            _AS_SCIKIT_LEARN | given
            if "learning_rate" in given and "optimizer" not in given
            else given
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class DBNClassifier(ClassifierMixin, _Scaled):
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
            visible = "bernoulli" if _is_unit(X) else "gaussian"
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
        X = self._checked(X)
        chances = np.array(deep.predict_proba(self.classifier_, self._scaled(X)), X.dtype)
        return chances / chances.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row."""
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(1)]
