"""The RBM as a scikit-learn transformer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from jaxunsup import rbm
from jaxunsup.core.checks import as_count
from jaxunsup.estimators.base import all_or_nothing
from jaxunsup.estimators.scaling import Scaled
from jaxunsup.rbm import streaming
from jaxunsup.rbm.blocks import in_blocks
from jaxunsup.rbm.flips import scorer
from jaxunsup.rbm.regularizers import members
from jaxunsup.rbm.scores import hidden_features

_AS_SCIKIT_LEARN = {"optimizer": optax.sgd, "batch_size": 10, "decay": 0.1}


@jax.jit
def _gibbs_step(seed: Any, model: rbm.RBM, v: Any) -> jax.Array:
    return rbm.gibbs_chain(jax.random.key(seed), model, v) > 0


def _is_bernoulli(estimator: "RBM") -> bool:
    return estimator.visible == "bernoulli" or isinstance(estimator.visible, rbm.Bernoulli)


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Scaled):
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
        X, function = self._new_rows(X), partial(hidden_features, self.model_)
        return in_blocks(function, self._layers, X, takes_entries=True).astype(X.dtype, copy=False)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows, exact or by AIS, as `rbm.log_likelihood`."""
        X = self._new_rows(X)
        return float(rbm.log_likelihood(0, self.model_, X, progress=bool(self.verbose)).value)

    @available_if(_is_bernoulli)
    def score_samples(self, X: Any) -> np.ndarray:
        """The pseudo-likelihood of each row: exact, where scikit-learn's flips one random bit."""
        X = self._new_rows(X)
        return in_blocks(scorer(self.model_), self._layers, X).astype(X.dtype, copy=False)

    @available_if(_is_bernoulli)
    def gibbs(self, v: Any) -> np.ndarray:
        """One step of Gibbs sampling from each row of v, with new random numbers at each call."""
        if np.ndim(v) == 1:
            return self.gibbs([v])[0]
        v = self._new_rows(v)
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)

        def step(rows: np.ndarray) -> jax.Array:
            return _gibbs_step(self.random_state_.randint(2**31 - 1), self.model_, rows)

        bits = in_blocks(step, self._layers, v)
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
    def _layers(self) -> Sequence[rbm.RBM]:
        return [self.model_]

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
