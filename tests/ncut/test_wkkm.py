import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from experiments.benchmarks.scores import matrix_ncut
from jaxunsup import affinity, ncut
from jaxunsup.affinity import Gaussian, Laplacian
from jaxunsup.ncut import wkkm

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
LABELS = np.arange(60) % 3


def problem(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(60, 2)), rng.uniform(0.5, 2, 60), rng.permutation(LABELS)


@given(st.integers(0, 999), st.floats(0.2, 3))
def test_theorem_7(seed, sigma):
    """The objective, from explicit features of k / (d d), is the Ncut plus a constant."""
    x, weights, labels = problem(seed)
    matrix = np.outer(weights, weights) * np.exp(-cdist(x, x, "sqeuclidean") / 2 / sigma**2)
    d = matrix.sum(1)
    values, vectors = np.linalg.eigh(matrix / np.outer(d, d))
    features = vectors * np.sqrt(np.maximum(values, 0))
    centers = np.array([np.average(features[labels == m], 0, d[labels == m]) for m in range(3)])
    distances = cdist(features, centers, "sqeuclidean")
    explicit = d @ distances[np.arange(60), labels]
    with jax.enable_x64():
        aff = affinity.dense(x, Gaussian(sigma), weights)
        assert_allclose(wkkm.objective(aff, labels, 3), explicit, rtol=1e-9)
        assert_allclose(
            ncut.value(aff, labels, 3) + np.diag(matrix) @ (1 / d) - 3, explicit, rtol=1e-9
        )
        assert_array_equal(wkkm.assign(aff, wkkm.update(aff, labels, 3)), distances.argmin(1))


@given(st.integers(0, 999), st.floats(0.2, 3), st.sampled_from([Gaussian, Laplacian]))
def test_descent_is_monotone_on_definite_kernels(seed, sigma, kernel):
    x, weights, labels = problem(seed)
    aff = affinity.dense(x, kernel(sigma), weights)
    path = jax.vmap(lambda steps: wkkm.run(KEY, aff, 3, labels, steps))(jnp.arange(12))
    assert np.diff(path.ncut).max() < 1e-5
    assert_allclose(np.diff(path.objective), np.diff(path.ncut), atol=1e-4)


def test_a_run_is_update_and_assign_in_turn():
    aff, labels = affinity.dense(X, Gaussian(1.0)), LABELS
    for _ in range(30):
        labels = wkkm.assign(aff, wkkm.update(aff, labels, 3))
    result = wkkm.run(KEY, aff, 3, LABELS)
    assert_array_equal(result.labels, labels)
    assert result.converged
    assert not wkkm.run(KEY, aff, 3, LABELS, max_steps=1).converged


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_vmap_over_keys_and_sigma_equals_a_loop(init):
    def job(key, sigma):
        return wkkm.run(key, affinity.dense(X, Gaussian(sigma)), 3, init)

    keys, sigmas = jax.random.split(KEY, 4), jnp.array([0.3, 1.0])
    grid = jax.jit(jax.vmap(jax.vmap(job, (0, None)), (None, 0)))(keys, sigmas)
    assert_array_equal(grid.labels, [[job(key, s).labels for key in keys] for s in sigmas])
    assert len(np.unique(grid.ncut[0])) > 1


def test_k_means_plus_plus_finds_far_blobs():
    x = X / 10 + 5 * np.eye(3, 2)[LABELS]
    aff = affinity.dense(x, Gaussian(2.0))
    starts = jax.vmap(lambda key: wkkm.run(key, aff, 3, max_steps=0))(jax.random.split(KEY, 50))
    assert np.isclose(starts.ncut, ncut.value(aff, LABELS, 3), rtol=1e-4).mean() > 0.9


def test_empty_clusters_are_repaired_with_rows_that_have_weight():
    weights = (np.arange(60) < 5) * 1.0
    result = wkkm.run(KEY, affinity.dense(X, Gaussian(1.0), weights), 5, np.zeros(60, int))
    assert sorted(result.labels[:5].tolist()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_padding_changes_nothing(init):
    plain = wkkm.run(KEY, affinity.dense(X[:50], Gaussian(0.5)), 3, init)
    padded = wkkm.run(KEY, affinity.dense(X, Gaussian(0.5), np.arange(60) < 50), 3, init)
    assert_array_equal(padded.labels[:50], plain.labels)


def test_plain_k_means_with_a_linear_kernel_is_lloyds():
    x, weights, labels = problem(1)
    x += 4
    centers = [np.average(x[labels == m], 0, weights[labels == m]) for m in range(3)]
    truth = KMeans(3, init=np.array(centers), tol=0).fit(x, sample_weight=weights)
    result = wkkm.run(KEY, affinity.dense(x, jnp.dot), 3, labels, weights=weights)
    assert_array_equal(result.labels, truth.labels_)
    assert_allclose(result.objective, truth.inertia_, rtol=1e-3)


def test_a_tiny_cut_keeps_its_digits():
    x = np.vstack([X, X + 11])
    matrix, labels = np.exp(-cdist(x, x, "sqeuclidean") / 8), np.repeat([0, 1], 60)
    truth = matrix_ncut(matrix, labels)
    assert truth < 1e-7
    assert_allclose(ncut.value(affinity.dense(x, Gaussian(2.0)), labels, 2), truth, rtol=1e-3)


@pytest.mark.parametrize("build", [affinity.dense, affinity.blocked])
@pytest.mark.parametrize("kernel", [Gaussian, Laplacian])
def test_soft_value_has_the_right_gradients(x64, build, kernel):
    @jax.jit
    def loss(logits, x, sigma):
        return ncut.soft_value(build(x, kernel(sigma)), jax.nn.softmax(logits))

    rng = np.random.default_rng(2)
    point = [rng.normal(size=(60, 3)), X.astype(float), np.float64(0.8)]
    for i, gradient in enumerate(jax.grad(loss, (0, 1, 2))(*point)):
        step = 1e-6 * rng.normal(size=point[i].shape)
        up, down = (loss(*point[:i], point[i] + s, *point[i + 1 :]) for s in (step, -step))
        assert_allclose((gradient * step).sum(), (up - down) / 2, rtol=1e-4)


def test_bad_labels():
    aff = affinity.dense(X, Gaussian(1.0))
    assert np.isnan(ncut.value(aff, LABELS, 2))
    with pytest.raises(ValueError, match="each of the 60 rows"):
        ncut.value(aff, LABELS[:5], 3)
    with pytest.raises(ValueError, match="'random'"):
        wkkm.run(KEY, aff, 3, "best")
