"""What the estimators share: scikit-learn's input checks, and its seeds."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data


def all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """A fit that fails, or is interrupted, leaves the estimator as it was."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *args, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


class Estimator(BaseEstimator):
    """An estimator of dense or sparse rows, with a `random_state`."""

    random_state: Any

    def _key(self) -> jax.Array:
        return jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))

    def _checked(self, X: Any, *y: Any, reset: bool = False) -> Any:
        """X, or X and y. With `reset` they are training data, and set the columns to expect."""
        if not reset:
            check_is_fitted(self)
        dtype = [np.float64, np.float32]
        return validate_data(self, X, *y, reset=reset, accept_sparse="csr", dtype=dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
