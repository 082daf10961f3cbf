import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from jaxunsup import affinity, ncut
from jaxunsup.affinity import Gaussian
from jaxunsup.ncut import spectral

KEY = jax.random.key(0)
X, Y = make_blobs(300, centers=[[0, 0], [6, 0], [0, 7]], random_state=0)
K = np.exp(-cdist(X, X, "sqeuclidean") / 2)
AFF = affinity.from_kernel(X, Gaussian(1.0))
VALUES, VECTORS = (a[..., ::-1] for a in eigh(K, np.diag(K.sum(1) / K.sum())))
VALUES = VALUES / K.sum()


@pytest.mark.parametrize("method", spectral.METHODS)
def test_embedding_and_clusters(method):
    result = spectral.cluster(KEY, AFF, 3, method)
    truth = VECTORS[:, :3]
    if method == "ng-jordan-weiss":
        truth = eigh(K / np.sqrt(np.outer(K.sum(1), K.sum(1))))[1][:, -3:]
        truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    assert_allclose(pdist(result.embedding.coordinates), pdist(truth), atol=0.02)
    assert_allclose(spectral.extend(result.embedding, X), result.embedding.coordinates, atol=0.02)
    assert adjusted_rand_score(result.labels, Y) > 0.97
    assert_array_equal(spectral.predict(result, X), result.labels)
    assert result.inertias.shape == (10,)
    assert ncut.fit(0, AFF, 3).ncut <= result.ncut * (1 + 1e-5)


@pytest.mark.parametrize("n_clusters", [3, 7])
def test_lower_bound_is_valid_and_tight(n_clusters):
    exact = (1 - VALUES[:n_clusters]).sum()
    bound = spectral.lower_bound(KEY, AFF, n_clusters)
    assert exact - 0.005 < bound <= exact <= ncut.fit(0, AFF, n_clusters).ncut


@pytest.mark.parametrize("aff", [AFF, affinity.from_neighbors(X)])
def test_eigengaps_suggest_the_blobs(aff):
    assert spectral.eigengaps(KEY, aff, 6).argmax() == 3
