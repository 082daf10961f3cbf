import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import spectral_clustering
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_rand_score

from experiments.benchmarks.scores import gaussian_ncut, matrix_ncut
from jaxunsup import affinity, ncut
from jaxunsup.affinity import Gaussian, Laplacian, approximations, choice
from jaxunsup.ncut import driving, eigen, shrinking, solver, verification

KEY = jax.random.key(0)
MOONS, SIDES = make_moons(3000, noise=0.08, random_state=0)


def grid(side):
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    return sparse.kronsum(path, path, format="csr")


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_global_optimum_of_twelve_points(n_clusters):
    members = np.eye(n_clusters)[list(itertools.product([0], *[range(n_clusters)] * 11))]
    members = members[members.any(1).all(1)]
    for seed, sigma in itertools.product(range(4), (0.4, 1.0, 3.0)):
        x = np.random.default_rng(seed).normal(size=(12, 2))
        links = np.exp(-cdist(x, x, "sqeuclidean") / 2 / sigma**2) @ members
        optimum = (((1 - members) * links).sum(1) / links.sum(1)).sum(1).min()
        result = ncut.fit(0, affinity.from_kernel(x, Gaussian(sigma)), n_clusters)
        # One case has an unrelated cut 1.2e-4 above its optimum, and some keys end there.
        assert_allclose([result.ncut, gaussian_ncut(x, sigma, result.labels)], optimum, rtol=2e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "sigma"),
    [("digits", 6), ("digits", 10), ("digits", 25), ("digits", 100), ("moons", 0.05), ("moons", 1)],
)
def test_never_above_scikit_learns_roundings(name, sigma):
    x, n_clusters = (load_digits().data[:600], 8) if name == "digits" else (MOONS[:600], 4)
    matrix = np.exp(-cdist(x, x, "sqeuclidean") / 2 / sigma**2)
    ours = matrix_ncut(
        matrix, ncut.fit(0, affinity.from_kernel(x, Gaussian(sigma)), n_clusters).labels
    )
    for rounding in ("kmeans", "discretize", "cluster_qr"):
        labels = spectral_clustering(
            matrix, n_clusters=n_clusters, assign_labels=rounding, random_state=0
        )
        if len(set(labels)) == n_clusters:
            assert ours <= matrix_ncut(matrix, labels) * (1 + 1e-6)


@pytest.mark.parametrize(
    ("name", "n_clusters", "published"),
    [
        ("breast", 6, 2.431325),
        ("thyroid", 3, 0.983118),
        ("splice", 3, 0.997638),
        ("rice", 2, 0.499192),
    ],
)
def test_published_table(x64, load, name, n_clusters, published):
    x = load(f"published/ncut_{name}")["x"].astype(float)
    x /= np.linalg.norm(x, axis=0)
    result = ncut.fit(0, affinity.from_kernel(x, Laplacian(1.0)), n_clusters)
    truth = matrix_ncut(np.exp(-cdist(x, x)), result.labels)
    assert round(truth / 2, 6) <= published
    assert_allclose(result.ncut, truth, rtol=1e-9)


def test_solve_vmaps_and_does_not_retrace():
    traces = []

    @jax.jit
    def job(key, sigma):
        traces.append(sigma)
        return ncut.solve(key, affinity.dense(MOONS[:100], Gaussian(sigma)), 2, "fast")

    keys, sigmas = jax.random.split(KEY, 3), jnp.array([0.15, 1.0, jnp.nan])
    lanes = jax.vmap(job)(keys, sigmas)
    assert lanes.trusted.tolist() == [True, True, False]
    assert_allclose(lanes.ncut[:2], [job(keys[i], sigmas[i]).ncut for i in range(2)], rtol=1e-4)
    assert_allclose(lanes.ncut[0], gaussian_ncut(MOONS[:100], 0.15, lanes.labels[0]), rtol=1e-4)
    assert len(traces) == 1


def test_fit_and_solve_take_the_same_steps():
    aff = affinity.from_neighbors(np.random.default_rng(0).normal(size=(70, 4)))
    pure, result = ncut.solve(KEY, aff, 5), ncut.fit(KEY, aff, 5)
    assert adjusted_rand_score(pure.labels, result.labels) == 1
    assert_allclose(pure.restart_ncuts, result.restart_ncuts, rtol=1e-5)
    assert_allclose(result.ncut, result.restart_ncuts.min(), rtol=1e-5)
    assert result.restart_converged.shape == result.restart_ncuts.shape


def test_converged_means_that_no_move_gains():
    x = np.random.default_rng(1).normal(size=(70, 4))
    matrix = np.exp(-cdist(x, x, "sqeuclidean")) - np.eye(70)
    result = ncut.fit(0, affinity.from_matrix(matrix), 4)
    moves = (np.where(np.arange(70) == i, m, result.labels) for i in range(70) for m in range(4))
    assert result.converged
    assert min(matrix_ncut(matrix, m) for m in moves if len(set(m)) == 4) > result.ncut - 1e-5


def test_a_start_is_never_made_worse():
    aff = affinity.from_matrix(grid(24))
    best = min((ncut.fit(seed, aff, 7) for seed in range(1, 6)), key=lambda result: result.ncut)
    assert ncut.fit(0, aff, 7, effort="fast").ncut > best.ncut
    assert ncut.fit(0, aff, 7, effort="fast", init=best.labels * 3).ncut <= best.ncut * (1 + 1e-6)


def test_more_effort_cuts_lower_on_a_sparse_graph():
    aff = affinity.from_matrix(grid(40))
    fast, thorough = (ncut.fit(0, aff, 4, effort=effort) for effort in ("fast", "thorough"))
    quadrants = 2 * (np.arange(1600) // 800) + np.arange(1600) % 40 // 20
    assert isinstance(aff.core, affinity.Sparse)
    assert_allclose(thorough.ncut, matrix_ncut(grid(40), thorough.labels), rtol=1e-5)
    assert thorough.ncut <= min(fast.ncut, 1.01 * matrix_ncut(grid(40), quadrants))


def test_a_failed_embedding_still_gives_every_cluster(monkeypatch):
    monkeypatch.setattr(driving, "embed", lambda *args: solver.embed(*args) * jnp.nan)
    result = ncut.fit(0, MOONS[:70], 6)
    assert len(set(result.labels)) == 6
    assert np.isfinite(result.ncut)


def test_eigenvalues_lie_within_their_residuals():
    matrix = grid(8).toarray()
    truth = np.sort(np.linalg.eigvals(matrix / matrix.sum(1)[:, None]).real)[::-1]
    found = eigen.leading(KEY, affinity.from_matrix(matrix).core, 16, 6, 1e-3, 500)
    assert found.converged
    assert (abs(found.values - truth[1:17]) <= found.residuals + 1e-5)[:6].all()


def test_a_low_rank_fit_reports_the_true_ncut():
    aff = affinity.from_kernel(MOONS, Gaussian(0.15))
    result = ncut.fit(0, aff, 2)
    assert isinstance(aff.core, affinity.LowRank)
    assert_allclose(result.ncut, gaussian_ncut(MOONS, 0.15, result.labels), rtol=1e-4)
    assert result.error == 0


@pytest.mark.parametrize("operator", ["Sparse", "LowRank", "Blocked"])
def test_a_shrunk_problem_reaches_the_same_cut(monkeypatch, operator):
    def build():
        if operator == "Sparse":
            return affinity.from_neighbors(
                MOONS + np.random.default_rng(0).normal(0, 0.08, MOONS.shape)
            )
        return affinity.from_kernel(MOONS, Gaussian(0.15))

    direct = ncut.fit(0, build(), 2)
    monkeypatch.setattr(shrinking, "LARGE", 1200)
    monkeypatch.setattr(shrinking, "SMALL", 320)
    monkeypatch.setattr(driving, "VERIFIED_ROWS", 0)
    if operator == "Blocked":
        for module in (choice, approximations):
            monkeypatch.setattr(module, "available_memory", lambda: 0)
    aff = build()
    assert type(aff.core).__name__ == operator
    assert shrinking.shrink(aff.core, 2, aff.source.coordinates())[0].size <= 640
    # On the graph, one seed's cut is up to 7% above another's.
    result = min((ncut.fit(seed, aff, 2) for seed in range(3)), key=lambda cut: cut.ncut)
    assert_allclose(result.ncut, direct.ncut, rtol=0.05)
    assert (result.error > 0) == (operator == "LowRank")
    if operator != "Sparse":
        assert abs(result.ncut - gaussian_ncut(MOONS, 0.15, result.labels)) < result.error + 1e-6
        assert_array_equal(ncut.predict(result, MOONS[:9] + 1e-4), result.labels[:9])


def test_merging_near_points_stays_within_the_stated_error(monkeypatch):
    monkeypatch.setattr(choice, "MERGED_ROWS", 1000)
    x = make_moons(3000, noise=0.01, random_state=0)[0]
    aff = affinity.from_kernel(x, Gaussian(0.5))
    result = ncut.fit(0, aff, 2)
    assert aff.core.size <= 640
    assert (
        abs(result.ncut - gaussian_ncut(x, 0.5, result.labels)) < result.error < 0.01 * result.ncut
    )
    assert_array_equal(ncut.predict(result, x[::-1]), result.labels[::-1])


def test_a_kernel_with_no_affordable_form_is_refused():
    x = np.random.default_rng(0).normal(size=(300_000, 9)).astype(np.float32)
    with pytest.raises(ValueError, match=r"no low-rank or sparse form.*from_neighbors"):
        affinity.from_kernel(x, Gaussian(1.0))


def test_merging_a_large_matrix_in_stages_finds_its_blocks():
    truth = np.arange(600) % 20
    noise = np.random.default_rng(0).random((600, 600))
    matrix = np.float32((noise + noise.T) * np.where(truth[:, None] == truth, 1, 1e-4))
    labels, value = ncut.merge(jax.random.key(0), jnp.asarray(matrix), 20, capacity=20)
    assert len(set(zip(truth, labels.tolist(), strict=True))) == len(set(labels.tolist())) == 20
    assert_allclose(value, matrix_ncut(matrix, truth), rtol=1e-4)


def test_the_true_ncut_has_no_rounding_on_its_diagonal():
    x = np.random.default_rng(0).normal(size=(1100, 16)).astype(np.float32)
    aff, labels = affinity.dense(x, Laplacian(0.5)), np.arange(1100) % 3
    expected = matrix_ncut(np.exp(-cdist(x, x) / 0.5), labels)
    assert_allclose(verification.true_ncut(aff.source, labels, 3), expected, rtol=1e-3)


def test_predicting_leaves_the_pickle_of_a_cut_as_it_was():
    cut = ncut.fit(0, MOONS[:300], 2)
    before = len(pickle.dumps(cut))
    labels = ncut.predict(cut, MOONS[300:400])
    assert len(pickle.dumps(cut)) == before
    assert_array_equal(ncut.predict(pickle.loads(pickle.dumps(cut)), MOONS[300:400]), labels)
