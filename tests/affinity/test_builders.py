import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from jaxunsup import affinity
from jaxunsup.affinity import Gaussian, choice, search
from jaxunsup.affinity.distinct import fingerprints

COUNTS = np.random.default_rng(0).poisson(0.3, (60, 40)) * 60 % 256


def whole(aff):
    return np.asarray(aff.rows(jnp.arange(aff.size)))


def read_only(x):
    x = x.astype(float)
    x.flags.writeable = False
    return x


def scrambled(x):
    """COO with each entry split in two, in reverse order."""
    entries = sparse.coo_matrix(x)
    row, column, data = (np.tile(a, 2)[::-1] for a in (entries.row, entries.col, entries.data / 2))
    return sparse.coo_matrix((data, (row, column)), shape=x.shape)


FORMS = [
    np.ndarray.tolist,
    np.asfortranarray,
    np.uint8,
    read_only,
    jnp.asarray,
    pd.DataFrame,
    sparse.csc_array,
    sparse.lil_matrix,
    scrambled,
]
BUILDERS = {
    "neighbors": (affinity.from_neighbors, COUNTS),
    "cosine": (
        lambda x: affinity.from_neighbors(x, metric="cosine"),
        COUNTS % 7 + np.tri(60, 40, dtype=int),
    ),
    "kernel": (lambda x: affinity.from_kernel(x, Gaussian(200.0)), COUNTS),
    "function": (lambda x: affinity.from_kernel(x, jnp.dot), COUNTS),
    "matrix": (affinity.from_matrix, COUNTS @ COUNTS.T % 251),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_every_form_of_the_data_gives_the_same_affinity(name):
    build, x = BUILDERS[name]
    expected = build(x.astype(float))
    for form in FORMS:
        given = form(x.copy())
        found = build(given)
        assert_allclose(found.degrees, expected.degrees, rtol=1e-5, err_msg=str(form))
        assert_array_equal(found.fingerprints, expected.fingerprints)
        assert_array_equal(given.toarray() if sparse.issparse(given) else given, x)


def test_booleans_are_numbers():
    x = COUNTS > 0
    assert_array_equal(affinity.from_neighbors(x).degrees, affinity.from_neighbors(1.0 * x).degrees)


def test_wide_sparse_points_are_never_made_dense():
    x = sparse.random_array((300, 400_000), density=1e-3, rng=0, format="csr")
    tracemalloc.start()
    affinity.from_neighbors(x, metric="cosine"), affinity.from_kernel(x, Gaussian(10.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 400_000


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbor_graph_follows_its_formula(metric):
    x = np.random.default_rng(1).normal(size=(70, 3))
    distances = cdist(x, x) if metric == "euclidean" else np.sqrt(2 * abs(cdist(x, x, "cosine")))
    ranked = np.sort(distances, axis=1)
    widths = 0.8 * ranked[:, 1:16].mean(1)
    chosen = (distances <= ranked[:, 15:16]) & ~np.eye(70, dtype=bool)
    directed = chosen * np.exp(-(distances**2) / np.outer(widths, widths))
    found = whole(affinity.from_neighbors(x, metric=metric))
    assert_allclose(found, (directed + directed.T) / 2, atol=1e-6)


def test_a_search_of_ones_own_gives_the_same_graph():
    x = np.random.default_rng(1).normal(size=(70, 3))
    index, expected = NearestNeighbors().fit(x), whole(affinity.from_neighbors(x))
    for distances, indices in (index.kneighbors(None, 15), index.kneighbors(x, 16)):
        assert_allclose(whole(affinity.from_search(indices, distances)), expected, atol=1e-6)
    indices, distances = np.c_[indices, np.full(70, -1)], np.c_[distances, np.full(70, np.inf)]
    assert_allclose(whole(affinity.from_search(indices, distances)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("n", "dimensions", "gap"), [(300, 2, 0), (300, 20, 0), (3000, 20, 0), (3000, 20, 1e5)]
)
def test_search_is_exact(n, dimensions, gap):
    x = np.random.default_rng(2).normal(size=(n, dimensions))
    x[::3] += gap
    expected = np.sort(cdist(x, x), axis=1)[:, 1:6]
    found = search.nearest(x, x, 6)
    assert_allclose(found.distances[:, 1:], expected, rtol=1e-3)
    assert_allclose(
        np.linalg.norm(x[found.indices[:, 1:]] - x[:, None], axis=2), expected, rtol=1e-3
    )


def test_approximate_search_finds_most_neighbors(monkeypatch):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(4000, 6)) @ rng.normal(size=(6, 20))
    truth = NearestNeighbors().fit(x).kneighbors(x, 10)[1]
    monkeypatch.setattr(search, "EXACT_PAIRS", 0)
    monkeypatch.setattr(search, "CELL", 100)
    for queries in (x, x.copy()):
        found = search.nearest(x, queries, 10).indices
        assert 0.95 < (found[:, :, None] == truth[:, None]).any(2).mean() < 1


@pytest.mark.parametrize(
    ("sigma", "operator"),
    [(0.01, affinity.Sparse), (0.15, affinity.Dense), (1.0, affinity.LowRank)],
)
def test_each_chosen_operator_has_the_true_degrees(sigma, operator):
    x = np.random.default_rng(4).normal(size=(3000, 2)) + 1e8
    aff = affinity.from_kernel(x, Gaussian(sigma))
    assert isinstance(aff.core, operator)
    assert_allclose(
        aff.degrees, np.exp(-cdist(x, x, "sqeuclidean") / 2 / sigma**2).sum(1), rtol=2e-3
    )


def test_a_kernel_that_does_not_fit_is_blocked(monkeypatch):
    monkeypatch.setattr(choice, "available_memory", lambda: 2**20)
    assert isinstance(
        affinity.from_kernel(np.random.default_rng(0).normal(size=(1500, 9)), Gaussian(1.0)).core,
        affinity.Blocked,
    )


def test_far_apart_groups_keep_their_precision():
    x = np.random.default_rng(5).normal(size=(1500, 12))
    x[::2] += 1e4
    truth = np.exp(-cdist(x, x, "sqeuclidean") / 8).sum(1)
    assert_allclose(affinity.from_kernel(x, Gaussian(2.0)).degrees, truth, rtol=1e-4)


@pytest.mark.parametrize("power_law", [False, True])
def test_hubs_cost_only_their_edges(power_law):
    n = 20_000
    parents = (np.arange(1, n) * np.random.default_rng(0).random(n - 1) ** 4).astype(
        int
    ) * power_law
    tree = sparse.coo_array((np.ones(n - 1), (parents, np.arange(1, n))), shape=(n, n))
    core = affinity.from_matrix(tree + tree.T).core
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(core)) < 80 * n
    assert (core.to_scipy()[:n, :n] != tree + tree.T).nnz == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_asymmetry(form):
    x = np.random.default_rng(6).normal(size=(70, 2))
    directed = kneighbors_graph(x, 20).toarray()
    with pytest.raises(ValueError, match="symmetrize=True"):
        affinity.from_matrix(form(directed))
    mean = (directed + directed.T) / 2
    assert_allclose(whole(affinity.from_matrix(form(directed), symmetrize=True)), mean)
    noisy = whole(affinity.from_matrix(form(mean + 1e-7 * directed)))
    assert_array_equal(noisy, noisy.T)


def test_rows_that_differ_only_in_signs_or_order_differ_in_fingerprint():
    signs = 2.0 * (np.arange(2**16)[:, None] >> np.arange(16) & 1) - 1
    assert len(np.unique(fingerprints(signs))) == 2**16
    assert fingerprints(np.array([[-0.0, 1]])) == fingerprints(np.array([[0, 1]]))


def test_too_narrow_a_kernel_suggests_a_width_that_works():
    with pytest.raises(ValueError, match=r"too narrow.*try sigma=") as error:
        affinity.from_kernel(COUNTS, Gaussian(1.0))
    sigma = float(str(error.value).split("try sigma=")[1].split(",")[0])
    assert affinity.from_kernel(COUNTS, Gaussian(sigma)).degrees.min() > 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: affinity.from_matrix([[0, -1], [-1, 0]]),
            "negative affinity -1 at row 0, column 1",
        ),
        (lambda: affinity.from_matrix(sparse.eye_array(3) * -2), "negative affinity -2"),
        (lambda: affinity.from_matrix(np.ones((2, 3))), "square"),
        (lambda: affinity.from_kernel(COUNTS, Gaussian(0)), r"sigma must be in \(0"),
        (lambda: affinity.from_kernel(COUNTS, "rbf"), "kernel must be"),
        (lambda: affinity.from_kernel(COUNTS, Gaussian), "kernel must be"),
        (lambda: affinity.from_kernel(COUNTS - 50, jnp.dot), "negative"),
        (lambda: affinity.from_kernel(COUNTS, lambda x, y: x.sum()), "not symmetric"),
        (lambda: affinity.from_kernel(COUNTS, jnp.add), "one number"),
        (
            lambda: affinity.from_kernel(sparse.eye_array(10**6), Gaussian(1.0)),
            "GiB.*from_neighbors",
        ),
        (lambda: affinity.from_neighbors(COUNTS, 0), "n_neighbors must be"),
        (lambda: affinity.from_neighbors(COUNTS, metric="l1"), "'euclidean', 'cosine'"),
        (lambda: affinity.from_neighbors(COUNTS, sample_weight=-np.ones(60)), "at least 0"),
        (lambda: affinity.from_neighbors(COUNTS, sample_weight=[1]), "one a row"),
        (lambda: affinity.from_search([[1.0], [0.0]], [[1], [0]]), "integer indices first"),
        (lambda: affinity.from_search([[2], [0]], [[1], [1]]), "row below 2"),
        (lambda: affinity.from_search([[1], [0]], [[1], [-1]]), "not scores"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_search_among_ties_gives_each_neighbor_once():
    x = np.random.default_rng(5).integers(2, size=(3000, 14)).astype(float)
    found = search.nearest(x, x, 8)
    assert_allclose(found.distances, np.sort(cdist(x, x), axis=1)[:, :8], atol=1e-3)
    assert (np.diff(np.sort(found.indices, axis=1)) > 0).all()
