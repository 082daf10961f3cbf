"""Degrees, at the training points and at new ones."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxunsup.affinity.operators import Affinity
from jaxunsup.affinity.sources import extend, required


def degree(aff: Affinity) -> Float[Array, " n"]:
    """d = K 1."""
    return jnp.asarray(aff.degrees)


def empirical_degree(aff: Affinity, x: Any = None) -> Float[Array, " n"]:
    """d_n(x) = sum_j w_j k(x, X_j) / sum_j w_j, at the training points or at new points x.

    It is 0 at a training row of weight 0, which is absent; pass such a row as x to score it.

    >>> from jaxunsup import affinity
    >>> aff = affinity.from_kernel([[0.0], [2.0]], affinity.Gaussian(2.0))
    >>> print(f"{empirical_degree(aff)[0]:.2f} {empirical_degree(aff, [[1.0]])[0]:.2f}")
    0.80 0.88
    """
    if x is None:
        weights = jnp.asarray(aff.weights)
        return aff.degrees / jnp.where(weights > 0, weights, 1) / weights.sum()
    source = required(aff.source)
    log_degrees, _ = extend(source, x, np.zeros((len(source.weights), 1), aff.degrees.dtype))
    return jnp.exp(log_degrees) / source.weights.sum()
