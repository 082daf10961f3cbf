import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxunsup import affinity
from jaxunsup.estimators import KernelKMeans, NormalizedCut

RINGS, RING = make_circles(200, factor=0.3, noise=0.04, random_state=0)
BLOBS, BLOB = make_blobs(60, centers=[[3, 3], [3, 9], [9, 5]], random_state=0)


def as_k_means(estimator):
    """KMeans fails these too: its clusters are numbered by chance."""
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "as KMeans") if isinstance(estimator, KernelKMeans) else {}


@parametrize_with_checks([NormalizedCut(2), KernelKMeans(2)], expected_failed_checks=as_k_means)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def ncut_of(matrix, labels):
    return sum(
        matrix[labels == m][:, labels != m].sum() / matrix[labels == m].sum() for m in {*labels}
    )


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ({"gamma": 0.3}, rbf_kernel),
        ({"affinity": "laplacian", "gamma": 0.3}, laplacian_kernel),
        ({"affinity": "laplacian"}, lambda x, gamma: laplacian_kernel(x, gamma=1)),
        ({"affinity": affinity.Gaussian(0.6**-0.5)}, rbf_kernel),
        (
            {
                "affinity": lambda x, y, g: np.exp(-g * sum((x - y) ** 2)),
                "kernel_params": {"g": 0.3},
            },
            rbf_kernel,
        ),
    ],
)
def test_a_kernel_means_what_it_does_in_scikit_learn(options, kernel):
    fitted = NormalizedCut(3, random_state=0, **options).fit(BLOBS)
    assert_allclose(fitted.ncut_, ncut_of(kernel(BLOBS, gamma=0.3), fitted.labels_), rtol=1e-4)
    assert adjusted_rand_score(BLOB, fitted.predict(BLOBS + 0.01)) == 1


def test_a_precomputed_affinity_may_be_sparse_and_directed():
    matrix = np.triu(rbf_kernel(BLOBS, gamma=0.3))
    with pytest.warns(UserWarning, match="not symmetric"):
        fitted = NormalizedCut(3, affinity="precomputed").fit(sparse.csr_matrix(matrix))
    assert_allclose(fitted.ncut_, ncut_of(matrix + matrix.T, fitted.labels_), rtol=1e-4)


def test_an_unknown_kernel_lists_the_choices():
    with pytest.raises(ValueError, match=r"affinity must be one of 'auto'.*'rbf'.*got 'knn'"):
        NormalizedCut(affinity="knn").fit(BLOBS)


def test_a_grid_search_over_a_pipeline_finds_the_rings():
    pipeline = make_pipeline(StandardScaler(), NormalizedCut(2, random_state=0))
    grid = {"normalizedcut__gamma": [0.01, 8.0]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(RINGS, RING)
    assert (search.best_score_, search.best_params_) == (1, {"normalizedcut__gamma": 8.0})
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(RINGS), search.predict(RINGS))


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_under_a_linear_kernel_it_is_weighted_k_means(kernel):
    x, weights = np.vstack([BLOBS, BLOBS[:9]]) - 6, 5.0 * (np.arange(69) % 4)
    new = np.random.default_rng(0).uniform(-5, 5, (200, 2))
    truth = KMeans(3, n_init=10, random_state=0).fit(x, sample_weight=weights)
    seen, unseen = (x, new) if kernel == "linear" else (x @ x.T, new @ x.T)
    fitted = KernelKMeans(3, kernel=kernel, random_state=0).fit(seen, sample_weight=weights)
    assert_allclose(fitted.inertia_, truth.inertia_, rtol=1e-3)
    ours = np.append(fitted.labels_, fitted.predict(unseen))
    assert adjusted_rand_score(np.append(truth.labels_, truth.predict(new)), ours) == 1


@pytest.mark.parametrize("far", [[[1e6, 0]], BLOBS[BLOB == 0] + 3000], ids=["row", "cluster"])
@pytest.mark.parametrize("coded", [lambda x: 1e4 * x, lambda x: sparse.csr_array(1e-4 * x)])
def test_the_default_width_ignores_the_scale_and_what_is_far(far, coded):
    x, truth = coded(np.vstack([BLOBS, far])), np.append(BLOB, [3] * len(far))
    fitted = KernelKMeans(4, random_state=0).fit(x)
    assert adjusted_rand_score(truth, fitted.labels_) == 1
    assert_array_equal(fitted.predict(x), fitted.labels_)
