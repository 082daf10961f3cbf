"""Data as users hold it gives the result of clean data, or an error that names the cause."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxunsup import rbm
from jaxunsup.rbm.data import Dataset
from tests.rbm import truth
from tests.rbm.truth import KEY, flat

MODEL = truth.tiny(scale=2.0)
WORDS = truth.tiny("replicated_softmax")
X = truth.draws(MODEL, 300)


def everything(x, key=0):
    """A result of each front door that reads a table."""
    model = rbm.fit(key, x, 4, epochs=2).model
    scores = rbm.features, rbm.free_energy, rbm.pseudo_likelihood, rbm.reconstruction_error
    likelihood = rbm.log_likelihood(key, MODEL, x).value
    return flat([model, likelihood, *(score(MODEL, x) for score in scores)])


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def untidy(x):
    """A CSR array whose entries are unsorted, and each stored as two halves."""
    columns = [np.tile(np.flatnonzero(row)[::-1], 2) for row in x]
    starts = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((np.full(starts[-1], 0.5), np.concatenate(columns), starts), x.shape)


def tensor(x):
    return pytest.importorskip("torch").tensor(x)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        np.bool_,
        np.uint8,
        np.int64,
        np.float16,
        np.float64,
        jnp.asarray,
        pd.DataFrame,
        tensor,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_matrix,
        sparse.dok_array,
        untidy,
    ],
)
def test_every_kind_of_table_gives_the_same_result(convert):
    x = convert(X.copy())
    assert_allclose(everything(x), everything(X), atol=1e-5)
    assert_array_equal(x.toarray() if sparse.issparse(x) else x, X)
    assert convert is not untidy or x.nnz == 2 * X.sum()


def test_small_integer_counts_do_not_overflow():
    counts = np.full((2, 5), 200, np.uint8)
    doubled = sparse.coo_array((np.uint8([200] * 20), np.tile(counts.nonzero(), 2)))
    assert_allclose(rbm.free_energy(WORDS, counts), truth.free_energy(WORDS, counts), rtol=1e-5)
    assert_allclose(rbm.free_energy(WORDS, doubled), rbm.free_energy(WORDS, 2.0 * counts))


def test_every_kind_of_key_repeats_exactly():
    for key in (7, np.int64(7), jax.random.PRNGKey(7), jax.random.key(7)):
        assert_array_equal(everything(X, key), everything(X, 7))
        assert_array_equal(*(rbm.sample(each, MODEL, 8, n_steps=2) for each in (key, 7)))
    assert not np.allclose(everything(X, 8), everything(X, 7))


def test_float64_stays_float64(x64):
    x = X.astype(float)
    model = rbm.fit(0, x, 4, epochs=2, regularizer=(rbm.L1(), rbm.Dropout())).model
    plain = model.replace(keep=rbm.Keep())
    exact, ais = (rbm.log_likelihood(0, plain, x, method=m).value for m in ("exact", "ais"))
    results = model.parameters, exact, ais, rbm.features(model, x), rbm.sample(0, model, 2)
    assert {leaf.dtype for leaf in jax.tree.leaves(results)} == {np.dtype(float)}
    assert_allclose(exact, truth.log_p(plain, x).mean(), rtol=1e-13)


def spoiled(value):
    x = X.copy()
    x[7, 2] = x[9, 0] = value
    return x


@pytest.mark.parametrize(
    "door",
    [
        lambda x: rbm.fit(0, x, 3, start=MODEL),
        lambda x: rbm.fit(0, X, 4, validation=x),
        lambda x: rbm.features(MODEL, x),
        lambda x: rbm.log_likelihood(0, MODEL, x),
    ],
)
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (spoiled(np.nan), "NaN at row 7, column 2"),
        (sparse.csr_array(spoiled(np.nan)), "NaN at row 7, column 2"),
        (spoiled(np.inf), "infinity at row 7"),
        (X[:0], "empty"),
        ([list("abcde")], "real numbers"),
        (X[None], "dimensions"),
        (X[:, :4], "4 columns.* 5"),
        (255 * X, "0 to 255.*scale.*gaussian"),
        (2 * X - 1, "-1 to 1.*scale.*gaussian"),
    ],
)
def test_bad_tables_are_refused(door, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        door(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_hidden": 0}, "n_hidden.*at least 1"),
        ({"n_hidden": 2.5}, "n_hidden.*integer"),
        ({"batch_size": 0}, "batch_size.*at least 1"),
        ({"epochs": 0}, "epochs.*at least 1"),
        ({"learning_rate": -1}, r"learning_rate.*\(0, inf\)"),
        ({"visible": "poisson"}, "visible.*'bernoulli'.*'categorical'.*'poisson'"),
        ({"optimizer": optax.adam(0.1)}, "pass optax.adam, not"),
        ({"sampler": "pcd"}, "sampler.*rbm.Persistent"),
        ({"sampler": rbm.Persistent(n_steps=0)}, "n_steps.*at least 1"),
        ({"regularizer": rbm.L2}, r"regularizer.*rbm.L2\(\)"),
        ({"regularizer": rbm.L1(strength=-1)}, r"strength.*\[0, inf\)"),
        ({"regularizer": rbm.Dropout(keep_rate=1.5)}, r"keep_rate.*\(0, 1\]"),
        ({"regularizer": rbm.DropConnect(keep_rate=0)}, r"keep_rate.*\(0, 1\]"),
        ({"regularizer": rbm.Pruning(kept_fraction=50)}, r"kept_fraction.*\[0, 1\]"),
        ({"regularizer": rbm.DropConnect(n_masks=7)}, "n_masks.*divide"),
        ({"regularizer": rbm.Dropout(visible_keep_rate=0.5), "visible": "gaussian"}, "Bernoulli"),
        ({"sample_weight": [1, 2]}, "sample_weight has 2"),
        ({"start": MODEL, "n_hidden": 2}, "at least as many"),
        ({"start": MODEL.replace(weights=MODEL.weights.T)}, r"\(n_visible, n_hidden\)"),
        ({"n_hidden": 10**11}, "GiB.*lower n_hidden"),
        ({"x": -X, "visible": "replicated_softmax"}, "-1.*whole numbers"),
        ({"x": sparse.csr_array(X / 2), "visible": "replicated_softmax"}, "0.5.*whole numbers"),
        ({"x": 0 * X, "visible": "replicated_softmax"}, "only empty documents"),
        ({"x": X / 2, "visible": "categorical"}, "0.5.*whole numbers"),
        ({"x": 2 * X, "visible": rbm.Categorical(2)}, "code 2 in column 0"),
        ({"key": "seed"}, "key must be"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rbm.fit(**{"key": 0, "x": X, "n_hidden": 4, **options})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rbm.log_likelihood(0, MODEL, X, method="mc"), "'auto', 'exact', 'ais'"),
        (lambda: rbm.log_likelihood(0, MODEL, X, n_chains=10**12), "GiB.*n_chains"),
        (lambda: rbm.log_partition(0, WORDS), "length"),
        (lambda: rbm.sample(0, MODEL, 10**13), "GiB.*n_samples"),
        (lambda: rbm.sample(0, rbm.fit(0, X, 4, epochs=2), 1), "its .model"),
        (lambda: rbm.impute(0, WORDS, X), "Word counts"),
        (lambda: rbm.pseudo_likelihood(WORDS, X), "Bernoulli"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("n_rows", "batch_size"), [(13, 10), (101, 100), (7, 100)])
def test_each_epoch_uses_every_row(n_rows, batch_size):
    data, n_batches = Dataset.of(np.arange(n_rows)[:, None]), -(-n_rows // batch_size)
    batches = jax.jit(jax.vmap(lambda number: data.batch(KEY, number, batch_size)))
    epochs = np.asarray(batches(np.arange(500 * n_batches)), int).reshape(500, -1)
    assert all(len(set(epoch)) == n_rows for epoch in epochs)
    assert_allclose(np.bincount(epochs.ravel()), epochs.size / n_rows, rtol=0.1)


@pytest.mark.parametrize("n_rows", [13, 101, 130])
def test_a_short_last_batch_does_not_shift_the_means(n_rows):
    x = X[:n_rows].copy()
    x[-1] = 1 - x.mean(0).round()
    v, p = truth.distribution(rbm.fit(0, x, 4, epochs=1000).model)
    assert_allclose(p @ v, x.mean(0), atol=0.01)


def test_sorted_rows_are_as_good_as_shuffled_ones():
    x = np.repeat(np.eye(5)[:3], 100, 0)
    for rows in (x, np.random.default_rng(0).permutation(x)):
        model = rbm.fit(0, rows, 4, batch_size=10, epochs=300).model
        assert_allclose(np.exp(truth.log_p(model, np.eye(5)[:3])), 1 / 3, atol=0.06)


def test_probabilities_train_as_such():
    v, p = truth.distribution(rbm.fit(0, 0.2 + 0.5 * X, 4, epochs=300).model)
    assert_allclose(p @ v, 0.2 + 0.5 * X.mean(0), atol=0.01)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_constant_columns_and_zero_weights_stay_finite(visible):
    x = X.copy()
    x[:, :2] = 0, 1
    first = rbm.fit(0, x, 4, visible=visible, epochs=2).model
    first = first.replace(weights=first.weights.at[:, 0].set(0).at[0].set(0))
    regularizer = rbm.AdaptiveL1(), rbm.Pruning(kept_fraction=0.1)
    model = rbm.fit(0, x, 4, regularizer=regularizer, first_fit=first, epochs=200).model
    assert not np.any(model.weights, 0).all()
    assert np.isfinite(flat([model, rbm.log_likelihood(0, model, x).value])).all()


def test_wide_sparse_data_stays_sparse_and_does_not_saturate():
    x = sparse.random_array((1000, 20_000), density=1e-3, rng=0).tocsr().sign()
    model = rbm.fit(0, x, 8, epochs=4).model
    rbm.features(model, x)
    tracemalloc.start()
    rbm.fit(0, x, 8, epochs=1)
    features = np.asarray(rbm.features(model, x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000 * 4 / 2
    assert np.mean((features > 0.01) & (features < 0.99)) > 0.5
    assert features.std(0).min() > 0.02


def test_a_scaled_gaussian_column_gives_the_same_fit_in_the_new_units():
    x = X + np.float32(np.random.default_rng(0).normal(0, 0.3, X.shape))
    scale = np.float32([1, 100, 1, 1, 1])
    plain, scaled = (rbm.fit(0, v, 4, visible="gaussian", epochs=20).model for v in (x, x * scale))
    assert_allclose(rbm.features(scaled, x * scale), rbm.features(plain, x), atol=1e-3)
    assert_allclose(scaled.units.scale, scale * np.asarray(plain.units.scale), rtol=1e-3)
    log_p = rbm.log_likelihood(0, plain, x).value, rbm.log_likelihood(0, scaled, x * scale).value
    assert_allclose(log_p[0] - log_p[1], np.log(100), atol=1e-3)


def test_empty_documents_are_ignored():
    x = truth.draws(WORDS, 100)
    gappy = np.insert(x, np.arange(0, 100, 2), 0, 0)
    fits = (rbm.fit(0, v, 4, visible="replicated_softmax", epochs=3).model for v in (x, gappy))
    assert_array_equal(*map(flat, fits))
    assert_array_equal(*(rbm.perplexity(0, WORDS, v).value for v in (x, gappy)))


def test_a_long_document_costs_only_its_own_words(monkeypatch):
    drawn, uniform = [], rbm.noise.uniform

    def counted(key, shape, dtype):
        jax.debug.callback(lambda: drawn.append(np.prod(shape)))
        return uniform(key, shape, dtype)

    monkeypatch.setattr(rbm.noise, "uniform", counted)
    lengths = np.float32([10_000] + [10] * 99)
    counts = jax.jit(rbm.ReplicatedSoftmax().sample)(KEY, np.zeros((100, 5), "float32"), lengths)
    assert_array_equal(np.sum(counts, 1), lengths)
    jax.effects_barrier()
    assert lengths.sum() <= sum(drawn) < 2 * lengths.sum()


@pytest.mark.parametrize("score", [rbm.features, rbm.pseudo_likelihood])
def test_a_row_scores_the_same_alone_in_a_batch_and_twice(score):
    batch = np.asarray(score(MODEL, np.vstack([X[:-1], X[:1]])))
    assert_array_equal(batch[-1], batch[0])
    assert_allclose(score(MODEL, X[:1])[0], batch[0], rtol=1e-6)
    assert_allclose(score(MODEL, X[0]), batch[0], rtol=1e-6)
