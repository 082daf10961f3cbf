"""The fast paths of row scores, against the plain array functions."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_expit

from jaxunsup import deep, rbm
from tests.rbm.truth import tiny


def thin_rows(counts):
    """More than a block of rows: some empty, one full, and the last empty."""
    rng = np.random.default_rng(0)
    x = (rng.random((1500, 60)) < 0.03) * rng.integers(1, 1 + counts, (1500, 60))
    x[7], x[-1] = 1, 0
    return np.float32(x)


@pytest.mark.parametrize(
    ("kind", "keep"),
    [
        ("bernoulli", {}),
        ("bernoulli", {"hidden": 0.5}),
        ("bernoulli", {"weights": 0.8}),
        ("replicated_softmax", {}),
        ("replicated_softmax", {"weights": 0.8}),
    ],
)
def test_sparse_rows_have_the_features_of_dense_ones(kind, keep):
    model = tiny(kind, 5, 60, 0.3, keep=rbm.Keep(**keep))
    x = thin_rows(1 if kind == "bernoulli" else 4)
    expected = jax.jit(rbm.features)(model, x)
    assert_allclose(rbm.features(model, sparse.csr_array(x)), expected, atol=1e-5)


@pytest.mark.parametrize("stack", [deep.DBN, deep.DBM])
def test_sparse_rows_have_the_deep_features_of_dense_ones(stack):
    model, x = stack((tiny(n_hidden=5, n_visible=60), tiny())), thin_rows(1)
    assert_allclose(deep.features(model, sparse.coo_matrix(x)), deep.features(model, x), atol=1e-5)


@pytest.mark.parametrize("scale", [0.1, 3, 30])
def test_pseudo_likelihood_is_exact_at_any_size_of_weights(scale):
    model = tiny(n_hidden=37, n_visible=9, scale=scale)
    x = np.random.default_rng(0).integers(2, size=(50, 9))
    w, b, c = (np.asarray(part, float) for part in model.parameters[:3])

    def log_weight(v):
        return v @ b + np.logaddexp(0, v @ w + c).sum(-1)

    flipped = abs(x[:, None] - np.eye(9))
    expected = log_expit(log_weight(x)[:, None] - log_weight(flipped)).sum(1)
    assert_allclose(rbm.pseudo_likelihood(model, x), expected, rtol=1e-4, atol=1e-4)


def test_pseudo_likelihood_of_grey_values_is_that_under_jit():
    model, x = tiny(), np.random.default_rng(0).random((20, 5), np.float32)
    expected = jax.jit(rbm.pseudo_likelihood)(model, x)
    assert_allclose(rbm.pseudo_likelihood(model, x), expected, rtol=1e-5)


def test_a_few_long_documents_among_short_ones():
    x = sparse.random_array((300, 500), density=0.01, rng=0).toarray().astype(bool) * 2.0
    x[[3, 200]] = 1
    model = tiny("replicated_softmax", 5, 500, 0.02)
    assert_allclose(rbm.features(model, sparse.csr_array(x)), rbm.features(model, x), atol=1e-5)


def test_units_with_a_size_of_their_own_take_sparse_rows():
    class Distinct(rbm.ReplicatedSoftmax):
        def size(self, t):
            return (t > 0).sum(-1)

    model, x = tiny(n_visible=60).replace(units=Distinct()), thin_rows(4)
    assert_allclose(rbm.features(model, sparse.csr_array(x)), rbm.features(model, x), atol=1e-5)


def test_sparse_rows_under_jit_are_named():
    with pytest.raises(TypeError, match="toarray"):
        jax.jit(lambda model: rbm.features(model, sparse.eye_array(5)))(tiny())


def test_a_list_of_traced_rows_is_a_table():
    model, x = tiny(), np.eye(5, dtype=np.float32)
    pairs = jax.vmap(lambda row: rbm.features(model, [row, row]))(x)
    assert_allclose(pairs[:, 1], rbm.features(model, x), rtol=1e-5)
