import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from jaxunsup import affinity, ncut
from jaxunsup.affinity import Gaussian

TRAIN, FRESH, REFERENCE = np.random.default_rng(0).normal(size=(3, 70, 2))


def gram(x, y):
    return np.exp(-cdist(x, y, "sqeuclidean") / 2)


def test_population_value_follows_section_e():
    labels, other = FRESH[:, 0] > 0, REFERENCE[:50]
    cut = gram(FRESH[labels], FRESH[~labels]).sum() / 70**2
    truth = sum(cut / (gram(FRESH[side], other).sum() / (70 * 50)) for side in (labels, ~labels))
    assert_allclose(ncut.population_value(Gaussian(1.0), FRESH, labels, other, 2), truth, rtol=1e-5)


@pytest.mark.parametrize("first_given", [140, 70, 0], ids=["empirical", "new points", "all"])
@pytest.mark.parametrize("build", [affinity.dense, affinity.from_kernel])
def test_risk_is_the_distance_between_explicit_features(build, first_given):
    weights, labels = np.arange(70) % 3 + 1.0, (TRAIN[:, 0] > 0) * 1
    both = np.vstack([TRAIN, FRESH])
    values, vectors = np.linalg.eigh(gram(both, both))
    features = vectors * np.sqrt(np.maximum(values, 0))
    degrees = gram(both, TRAIN) @ weights / weights.sum()
    degrees[first_given:] = gram(both[first_given:], REFERENCE).mean(1)
    psi, masses = features / degrees[:, None], weights * degrees[:70]
    codebook = [np.average(psi[:70], 0, masses * (labels == m)) for m in (0, 1)]
    truth = (degrees[70:] * cdist(psi[70:], codebook, "sqeuclidean").min(1)).mean()
    aff = build(TRAIN, Gaussian(1.0), sample_weight=weights)
    fitted = ncut.predictor(aff, labels, 2, None if first_given else degrees[:70])
    risk = ncut.risk(fitted, FRESH, degrees[70:] if first_given < 140 else None)
    assert_allclose(risk, truth, rtol=1e-4)
