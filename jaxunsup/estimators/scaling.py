"""Bring data to the range of Bernoulli units, for the estimators that have them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jaxunsup import rbm
from jaxunsup.estimators.base import Estimator
from jaxunsup.rbm.inputs import rows_for
from jaxunsup.rbm.settings import as_units
from jaxunsup.rbm.units import is_unit


class Scaled(Estimator):
    """Brings data into [0, 1] for Bernoulli units. `range_` is what is mapped there, or None."""

    range_: Any
    n_features_in_: int

    def _learn_range(self, X: Any, visible: Any) -> None:
        self.range_ = None
        if isinstance(as_units(visible), rbm.Bernoulli):
            self.range_ = 0.0, 1.0
            if not is_unit(X):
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
        if self.range_ is None or (self.range_ == (0, 1) and is_unit(X)):
            return X
        low, high = self.range_
        X = (X.toarray() - low if low and sparse.issparse(X) else X - low) / (high - low)
        if X.min() < -1 or X.max() > 2:
            message = f"X goes far outside the training range, {low:g} to {high:g}, and is clipped."
            warnings.warn(message, stacklevel=3)
        return X.maximum(0).minimum(1) if sparse.issparse(X) else X.clip(0, 1)

    def _new_rows(self, X: Any) -> Any:
        """Rows that are checked, scaled, and suit the fitted model."""
        is_plain = type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.size > 0
        if (  # scikit-learn's checks would find nothing here, and take longer than the job.
            is_plain
            and getattr(self, "range_", None) == (0, 1)
            and X.shape[1:] == (self.n_features_in_,)
            and not hasattr(self, "feature_names_in_")
            and is_unit(X)
        ):
            return X
        return rows_for("X", self._scaled(self._checked(X)), self._layers[0])

    @property
    def _layers(self) -> Sequence[rbm.RBM]:
        raise NotImplementedError
