import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from jaxunsup import affinity
from jaxunsup.affinity import Gaussian, Laplacian

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 2))
X[-5:] = X[:5]
WEIGHTS = RNG.integers(0, 4, len(X)).astype(float)
GRAM = np.exp(-cdist(X, X, "sqeuclidean") / 2)
K = WEIGHTS[:, None] * GRAM * WEIGHTS[None]


def gaussian(x, y):
    return jnp.exp(-((x - y) ** 2).sum() / 2)


BUILDERS = {
    "dense": lambda: affinity.dense(X, Gaussian(1.0), WEIGHTS),
    "blocked": lambda: affinity.blocked(X, Gaussian(1.0), WEIGHTS),
    "low rank": lambda: affinity.low_rank(X, Gaussian(1.0), 160, WEIGHTS),
    "function": lambda: affinity.from_kernel(X, gaussian, sample_weight=WEIGHTS),
    "kernel": lambda: affinity.from_kernel(X, Gaussian(1.0), sample_weight=WEIGHTS),
    "matrix": lambda: affinity.from_matrix(GRAM, sample_weight=WEIGHTS),
    "sparse": lambda: affinity.from_matrix(sparse.csr_array(K)),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_operators_agree_with_the_matrix(build):
    aff, groups = build(), np.arange(len(X)) % 5
    members = np.eye(5)[groups]

    @jax.jit
    def views(aff):
        block, indices = jnp.asarray(members, jnp.float32), jnp.array([3, 1499])
        products = aff.multiply(block), aff.premultiply(block.T)
        return *products, aff.diagonal(), aff.rows(indices), aff.contract(jnp.asarray(groups), 5)

    expected = K @ members, members.T @ K, np.diag(K), K[[3, 1499]], members.T @ K @ members
    for found, truth in zip(views(aff), expected, strict=True):
        assert_allclose(found, truth, atol=2e-4 * truth.max())
    assert_allclose(affinity.degree(aff), K.sum(1), atol=0.1)
    assert aff.trusted


@pytest.mark.parametrize("build", [affinity.dense, affinity.from_kernel])
@pytest.mark.parametrize("dimensions", [3, 40])
def test_laplacian_kernel(build, dimensions):
    x = np.random.default_rng(1).normal(size=(50, dimensions)) + 100
    assert_allclose(build(x, Laplacian(4.0)).degrees, np.exp(-cdist(x, x) / 4).sum(1), rtol=1e-4)


@pytest.mark.parametrize("name", ["dense", "function", "kernel", "matrix"])
def test_empirical_degree(name):
    aff, new = BUILDERS[name](), np.random.default_rng(1).normal(size=(7, 2))
    rows = np.exp(-cdist(new, X, "sqeuclidean") / 2)
    found = affinity.empirical_degree(aff, rows if name == "matrix" else new)
    assert_allclose(found, rows @ WEIGHTS / WEIGHTS.sum(), rtol=1e-4)
    own = (WEIGHTS > 0) * (GRAM @ WEIGHTS) / WEIGHTS.sum()
    assert_allclose(affinity.empirical_degree(aff), own, rtol=1e-4)


def test_low_rank_covers_outliers_and_flags_too_small_a_rank():
    x = np.vstack([np.random.default_rng(2).normal(size=(4000, 2)), [[40, 0], [0, -90]]])
    sweep = jax.vmap(lambda sigma: affinity.low_rank(x, Gaussian(sigma), 128))
    affs = sweep(jnp.array([0.1, 1.5]))
    assert affs.trusted.tolist() == [False, True]
    assert_allclose(affs.degrees[1, -2:], 1, rtol=1e-3)


def test_rows_of_weight_zero_may_hold_anything():
    x, weights = np.vstack([X[:20], [[np.nan, 1e30]]]), np.r_[np.ones(20), 0]
    padded = affinity.dense(x, Gaussian(1.0), weights)
    assert_allclose(padded.degrees, np.r_[GRAM[:20, :20].sum(1), 0], rtol=1e-5)
