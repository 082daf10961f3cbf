"""What a trained DBM answers. Each function also works under `jit` and `vmap`."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxunsup.core.tracing import is_traced
from jaxunsup.deep.dbm.folded import Folded
from jaxunsup.deep.dbm.model import DBM, fold
from jaxunsup.deep.stack import as_stack, means
from jaxunsup.rbm import likelihood, sampling
from jaxunsup.rbm.blocks import by_rows
from jaxunsup.rbm.estimates import Estimate


def lower_bound(key: Any, model: Any, x: Any, **options: Any) -> Estimate:
    """The mean over the rows of x of E_Q[-E(v, h)] + H(Q) - log Z, which is at most log P(v).

    Q is the mean-field posterior, and more `n_iterations` in the model never lower the bound.
    The options are those of `rbm.log_likelihood`, and so is the treatment of masks.

    >>> from jaxunsup.rbm import RBM
    >>> layer = RBM(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(2))
    >>> round(float(jnp.exp(lower_bound(0, DBM((layer, layer)), [[1, 0]]).value)), 3)
    0.25
    """
    return likelihood.log_likelihood(key, _folded(model), x, **options)


def log_partition(key: Any, model: Any, x: Any = None, **options: Any) -> Estimate:
    """log Z as in `rbm.log_partition`: by a sum over the odd layers if they are small, or AIS."""
    return likelihood.log_partition(key, _folded(model), x, **options)


def sample(key: Any, model: Any, n_samples: Any, **options: Any) -> Array:
    """Rows (n_samples, columns) as in `rbm.sample`, by Gibbs sampling of odd and even layers."""
    return sampling.sample(key, _folded(model), n_samples, **options)


def impute(key: Any, model: Any, x: Any, **options: Any) -> Array:
    """x with each NaN replaced by a draw from P(missing | observed), as in `rbm.impute`."""
    return sampling.impute(key, _folded(model), x, **options)


def augment(model: Any, v: Any) -> Array:
    """Rows v with E[hL | v] appended, as input to any classifier: (rows, columns + top units)."""
    model = as_stack("model", model, DBM, traced := is_traced(model, v))
    return by_rows(lambda rows: _augment(model, rows), model.layers, v, traced)


@jax.jit
def _augment(model: DBM, v: Array) -> Array:
    top = means(model, v)
    return jnp.concatenate([v.astype(top.dtype), top], -1)


def _folded(model: Any) -> Folded:
    return fold(as_stack("model", model, DBM, is_traced(model)))
