"""Inputs as users bring them, each with its right result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.datasets import make_moons
from sklearn.neighbors import NearestNeighbors

from jaxunsup import affinity, ncut
from jaxunsup.affinity import Gaussian

# On this grid, a shift of 1e8 rounds nothing away.
NOISE = np.round(np.random.default_rng(0).normal(size=(300, 2)) * 2**20) / 2**20
HALVES = np.repeat([0, 1], 150)
BLOBS = NOISE * 0.6 + 4 * HALVES[:, None]
PAIRS = np.kron(np.eye(3), [[0, 1], [1, 0]])
CLIQUES = block_diag(*[1 - np.eye(5)] * 2)
CLIQUES[4, 5] = CLIQUES[5, 4] = 1


def test_every_kind_of_key_repeats_exactly():
    keys = (3, 3, jax.random.PRNGKey(3), jax.random.key(3))
    assert len({ncut.fit(key, NOISE, 6).labels.tobytes() for key in keys}) == 1


@pytest.mark.parametrize("x", [NOISE * 1e-6, NOISE * 1e6, NOISE + 1e8, NOISE * 1e-200])
def test_scale_and_shift_do_not_matter(x):
    assert_array_equal(ncut.fit(0, x, 6).labels, ncut.fit(0, NOISE, 6).labels)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_of_a_matrix_or_of_weights_does_not_matter(scale):
    for aff in (
        affinity.from_matrix(scale * CLIQUES),
        affinity.from_matrix(CLIQUES, sample_weight=np.full(10, scale)),
    ):
        result = ncut.fit(0, aff, 2)
        assert_allclose([result.ncut, ncut.value(aff, result.labels, 2)], 2 / 21, rtol=1e-6)


@pytest.mark.parametrize("even", [True, False])
def test_rings(even):
    angles = np.tile(np.arange(100), 2) / 100 if even else np.random.default_rng(0).random(200)
    rings = np.repeat([0, 1], 100)
    x = (1 + 1.5 * rings)[:, None] * np.c_[np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)]
    assert_array_equal(ncut.fit(0, x, 2).labels, rings)


@pytest.mark.parametrize("distance", [10, 30, 1e3, 1e12])
def test_an_outlier_takes_no_cluster(distance):
    labels = ncut.fit(0, np.vstack([BLOBS, [[distance, distance]]]), 2).labels
    assert_array_equal(labels, np.r_[HALVES, 1])
    few = ncut.fit(0, np.vstack([BLOBS[144:156], [[distance, distance]]]), 2).labels
    assert_array_equal(few[:-1], HALVES[144:156])


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_disjoint_pairs(n_clusters):
    first, second = (ncut.fit(seed, affinity.from_matrix(PAIRS), n_clusters) for seed in (0, 1))
    assert first.ncut == 0
    assert len(set(first.labels)) == n_clusters
    assert_array_equal(first.labels[::2], first.labels[1::2])
    assert_array_equal(first.labels, second.labels)


def test_near_components_are_joined_first():
    places = np.repeat([0, 100, 10, 300, 112, 21, 330], 40)
    x = NOISE[:280] / 10 + places[:, None]
    assert_array_equal(ncut.fit(0, x, 3).labels[::40], [0, 1, 0, 2, 1, 0, 2])
    assert_array_equal(ncut.fit(0, x, 2).labels[::40], [0, 0, 0, 1, 0, 0, 1])


def test_a_node_of_degree_zero_takes_no_cluster():
    result = ncut.fit(0, affinity.from_matrix(block_diag(0, CLIQUES)), 2)
    assert_array_equal(result.labels[1:] == result.labels[1], np.arange(10) < 5)
    assert result.labels[0] in (0, 1)
    assert_allclose(result.ncut, 2 / 21, rtol=1e-6)


def test_nodes_of_degree_zero_fill_the_clusters_that_are_left():
    result = ncut.fit(0, affinity.from_matrix(block_diag(PAIRS[:2, :2], np.zeros((3, 3)))), 4)
    assert len(set(result.labels)) == result.ncut == 4


@pytest.mark.parametrize(
    "build", [affinity.from_neighbors, lambda x: affinity.from_kernel(x, Gaussian(1.0))]
)
def test_duplicates_share_a_label(build):
    copies = np.r_[np.arange(300), np.zeros(500, int), np.repeat(np.arange(140, 160), 30)]
    aff = build(BLOBS[copies])
    assert np.isfinite(aff.degrees).all()
    assert_array_equal(ncut.fit(0, aff, 2).labels, HALVES[copies])
    labels = ncut.fit(0, aff, 8).labels
    assert_array_equal(labels, labels[copies])


def test_near_duplicates_take_no_cluster():
    x = np.vstack([BLOBS, [[2, 2]], BLOBS[0] + 1e-12 * NOISE[:7]])
    assert_array_equal(ncut.fit(0, x, 2).labels[:300], HALVES)
    multiples = np.vstack([BLOBS + 9, np.outer(np.arange(2, 40) / 7, BLOBS[0] + 9)])
    assert np.ptp(affinity.from_neighbors(multiples, metric="cosine").index[300:]) == 0


def test_a_large_graph_of_loops_alone():
    assert ncut.fit(0, affinity.from_matrix(sparse.eye_array(2000)), 3).ncut == 0
    with pytest.raises(ValueError, match="too narrow"):
        affinity.from_kernel(np.arange(3000)[:, None], Gaussian(0.01))


def test_a_start_with_noise_labels_is_scored_truly():
    aff = affinity.from_matrix(CLIQUES)
    found = ncut.refine(jax.random.key(0), aff, np.r_[[0] * 4, -1, -1, [1] * 4], 2)
    assert_allclose(found.ncut, 2 / 21, rtol=1e-5)


def test_a_wide_kernel_does_not_merge_all_the_points():
    x = np.random.default_rng(0).random((120_000, 2))
    assert affinity.from_kernel(x, Gaussian(20.0)).core.size >= len(x)


def test_obvious_answers():
    assert not ncut.fit(0, NOISE, 1).labels.any()
    assert not ncut.fit(0, np.ones((5, 2)), 1).labels.any()
    assert ncut.fit(0, [[1.0]], 1).labels.tolist() == [0]
    assert_array_equal(ncut.fit(0, NOISE, 300).labels, np.arange(300))
    assert ncut.fit(0, [[0], [1], [10]], 2).labels.tolist() == [0, 0, 1]
    assert ncut.fit(0, [[0], [9], [10]], 2).labels.tolist() == [0, 1, 1]


@given(st.integers(0, 999), st.integers(1, 8), st.floats(0, 1), st.integers(1, 40))
def test_any_graph_gets_exactly_the_clusters_asked_for(seed, n_clusters, density, power):
    rng = np.random.default_rng(seed)
    n = rng.integers(n_clusters, 30)
    matrix = rng.random((n, n)) ** power * (rng.random((n, n)) < density**2)
    aff = affinity.from_matrix(matrix, symmetrize=True)
    result = ncut.fit(seed, aff, n_clusters)
    assert set(result.labels) == set(range(n_clusters))
    assert_allclose(result.ncut, ncut.value(aff, result.labels, n_clusters), rtol=1e-3, atol=1e-6)


def test_weights_repeat_or_remove_rows():
    counts = np.arange(300) % 3
    weighted = affinity.from_kernel(NOISE, Gaussian(0.5), sample_weight=counts)
    result = ncut.fit(0, weighted, 3)
    repeated = affinity.dense(np.repeat(NOISE, counts, axis=0), Gaussian(0.5))
    assert_allclose(
        ncut.value(repeated, np.repeat(result.labels, counts), 3), result.ncut, rtol=1e-5
    )
    assert_array_equal(ncut.fit(0, BLOBS, 2, sample_weight=counts).labels, HALVES)


def test_float64_stays_float64(x64):
    result = ncut.fit(0, affinity.from_matrix(CLIQUES), 2)
    assert abs(result.ncut - 2 / 21) < 1e-15


MOONS, SIDES = make_moons(600, noise=0.06, random_state=0)
SEARCH = NearestNeighbors(n_neighbors=16).fit(MOONS[:300])
ROUTES = {
    "points": (affinity.from_neighbors, lambda x: x),
    "kernel": (lambda x: affinity.from_kernel(x, Gaussian(0.1)), lambda x: x),
    "pure": (lambda x: affinity.dense(x, Gaussian(0.1)), lambda x: x),
    "search": (lambda x: affinity.from_search(*x), lambda x: SEARCH.kneighbors(x)[::-1]),
    "matrix": (
        lambda x: affinity.from_matrix(x, symmetrize=True),
        lambda x: SEARCH.kneighbors_graph(x, 8),
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_predict(route):
    build, view = ROUTES[route]
    aff = build(view(MOONS[:300]))
    halves = ncut.fit(0, aff, 2)
    assert (ncut.predict(halves, view(MOONS[300:])) == SIDES[300:] ^ SIDES[0]).mean() > 0.99
    assert ncut.predict(halves, view(np.array([[1e30, -1e30]])))[0] in (0, 1)
    result = ncut.fit(0, aff, 8)
    assert_array_equal(ncut.predict(result, view(MOONS[:300][::-1])), result.labels[::-1])
    rebuilt = ncut.predictor(aff, result.labels, 8)
    assert_array_equal(*(ncut.predict(r, view(MOONS[300:])) for r in (rebuilt, result)))


def test_a_far_point_follows_its_nearest_cluster_under_jit():
    @jax.jit
    def job(x):
        fitted = ncut.predictor(affinity.dense(BLOBS, Gaussian(0.3)), HALVES, 2)
        return ncut.predict(fitted, x)

    assert job(jnp.array([[-300.0, -300], [300, 300]])).tolist() == [0, 1]


def test_a_fit_keeps_no_link_to_the_users_array():
    x = BLOBS.copy()
    result = ncut.fit(0, x, 2)
    x[:] = 0
    assert_array_equal(ncut.predict(result, sparse.csr_array(BLOBS + 0.01)), HALVES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ncut.fit(0, np.ones((5, 2)), 3), "only 1 distinct"),
        (lambda: ncut.fit(0, NOISE[:4], 5), "at most 4"),
        (lambda: ncut.fit(0, NOISE, 0), "n_clusters must be"),
        (lambda: ncut.fit(0, NOISE, 2.0), "n_clusters"),
        (lambda: ncut.fit(0, NOISE, 2, effort="max"), "'fast', 'default', 'thorough'"),
        (lambda: ncut.fit(0, NOISE, 2, init=[0, 1]), "each of the 300 rows"),
        (lambda: ncut.fit(0, NOISE, 2, init=np.arange(300)), "at most 2"),
        (lambda: ncut.fit(NOISE, 2, 0), "key must be"),
        (lambda: ncut.fit(0, affinity.from_matrix(PAIRS), 2, sample_weight=[1] * 6), "builder"),
        (lambda: ncut.fit(0, affinity.low_rank(NOISE, Gaussian(0.1), 8), 2), "raise the rank"),
        (lambda: ncut.fit(0, np.arange(2e5)[:, None], 10**5), "GiB.*lower n_clusters"),
        (lambda: ncut.predict(ncut.fit(0, NOISE, 1), np.ones((2, 3))), "3 columns"),
        (lambda: ncut.predict(HALVES, NOISE), "ncut.predictor"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
