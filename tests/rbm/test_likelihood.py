import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from jaxunsup import rbm
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS


def rows_for(model):
    """Draws from the model. Documents have several lengths."""
    v = truth.draws(model, 60)
    if truth.length_of(model):
        v[::2, :2] = 0
    return v[v.any(1)] if truth.length_of(model) else v


@pytest.mark.parametrize("kind", KINDS)
def test_exact_likelihood_matches_enumeration(kind):
    model = truth.tiny(kind)
    log_z = rbm.log_partition(0, model, length=truth.length_of(model))
    assert (log_z.method, log_z.stderr) == ("exact", 0)
    assert_allclose(log_z.value, truth.log_z(model), atol=1e-4)

    v = rows_for(model)
    log_p = truth.log_p(model, v)
    assert_allclose(rbm.log_likelihood(0, model, v).value, log_p.mean(), atol=1e-4)
    n_words = v.sum() if truth.length_of(model) else v.size
    assert_allclose(rbm.perplexity(0, model, v).value, np.exp(-log_p.sum() / n_words), rtol=1e-4)


@pytest.mark.parametrize(("n_visible", "n_hidden"), [(4, 30), (30, 18)])
def test_exact_log_z_sums_over_the_smaller_layer(n_visible, n_hidden):
    model = truth.tiny(n_visible=n_visible, n_hidden=n_hidden)
    w, b, c = (np.asarray(x, float) for x in model.parameters[:3])
    w, b, c = (w.T, c, b) if n_visible < n_hidden else (w, b, c)
    h = truth.bits(len(c))
    expected = logsumexp(h @ c + np.logaddexp(0, b + h @ w.T).sum(1))
    assert_allclose(rbm.log_partition(0, model).value, expected, rtol=1e-6)


def test_exact_log_z_of_25_units_needs_little_memory():
    model = truth.tiny(n_visible=784, n_hidden=25)
    compiled = jax.jit(lambda m: rbm.log_partition(KEY, m, method="exact").value).lower(model)
    assert compiled.compile().memory_analysis().temp_size_in_bytes < 2**27
    with pytest.raises(ValueError, match="limit is 25"):
        rbm.log_partition(0, truth.tiny(n_visible=30, n_hidden=26), method="exact")


@pytest.mark.parametrize("kind", KINDS)
def test_ais_matches_enumeration_both_ways(kind):
    model = truth.tiny(kind)
    v = rows_for(model)
    estimate, expected = rbm.log_likelihood(0, model, v, method="ais"), truth.log_p(model, v).mean()
    assert estimate.converged
    assert 0 < estimate.stderr < 0.05
    assert abs(estimate.value - expected) < 4 * estimate.stderr
    assert abs(estimate.reverse - expected) < 4 * estimate.reverse_stderr + 0.02


def test_standard_error_is_the_spread_over_seeds():
    model = truth.tiny(scale=1.5)
    estimates = jax.vmap(
        lambda key: rbm.log_partition(key, model, method="ais", n_temperatures=20)
    )(jax.random.split(KEY, 200))
    values, stderr = np.asarray(estimates.value), np.mean(estimates.stderr)
    assert_allclose(values.std(), stderr, rtol=0.25)
    assert abs(values.mean() - truth.log_z(model)) < 4 * stderr / 200**0.5 + stderr**2


@pytest.mark.parametrize("keep", [rbm.Keep(hidden=0.6), rbm.Keep(visible=0.8, weights=0.7)])
def test_masked_likelihoods_match_every_mask(keep):
    model = truth.tiny(n_visible=3, n_hidden=2, scale=2.0, keep=keep)
    v = truth.draws(model, 20)
    masks, chances = zip(*truth.every_mask(model), strict=True)
    log_p = np.array([truth.log_p(model, v, mask) for mask in masks])
    expected = {
        "expected": (chances @ log_p).mean(),
        "mixture": np.log(chances @ np.exp(log_p)).mean(),
        "mean_weights": truth.log_p(model, v, keep).mean(),
    }
    for average, value in expected.items():
        estimate = rbm.log_likelihood(0, model, v, average=average, n_masks=1000)
        assert estimate.average == average
        assert abs(estimate.value - value) < 4 * estimate.stderr + 1e-5 < 0.2


def test_ais_gives_each_mask_its_own_z():
    model = truth.tiny(scale=2.0, keep=rbm.Keep(hidden=0.6))
    v = truth.draws(model, 20)
    exact, ais = (rbm.log_likelihood(0, model, v, method=method) for method in ("exact", "ais"))
    assert_allclose(ais.value, exact.value, atol=0.03)


@pytest.mark.parametrize("with_data", [True, False])
def test_published_log_z(load, with_data):
    model = rbm.RBM(**load("published/rbm_cd25_500"))
    x = load("binary/binarized_mnist")["x_train"] if with_data else None
    estimate = rbm.log_partition(0, model, x)
    assert abs(estimate.value - 451.28) < 0.5


def test_unconverged_ais_says_so():
    model, x = truth.tiny(scale=12.0), truth.bits(5)
    with pytest.warns(RuntimeWarning, match="not converged.*effective chains.*reverse AIS"):
        estimate = rbm.log_likelihood(0, model, x, method="ais", n_temperatures=2)
    assert not estimate.converged
    assert estimate.effective_sample_size < 25


def test_reverse_ais_exposes_a_mode_that_ais_misses():
    """Nearly all the mass is on the rows of ones, and every chain ends among the zeros."""
    model = rbm.RBM(np.full((200, 1), 8.0), np.full(200, -4.0), np.full(1, -780.0))
    x = np.repeat([[0], [1]], [60, 40], 0) * np.ones(200)
    with pytest.warns(RuntimeWarning, match="not converged"):
        estimate = rbm.log_likelihood(0, model, x, method="ais", n_temperatures=500)
    assert estimate.effective_sample_size > 100 / 3
    assert estimate.value - 1 > rbm.log_likelihood(0, model, x).value
    assert estimate.value - 1 > estimate.reverse


def test_more_is_spent_where_ais_has_not_converged():
    easy, hard = (truth.tiny(n_visible=40, n_hidden=16, scale=scale) for scale in (0.1, 6.0))
    estimates = [rbm.log_partition(0, model, method="ais") for model in (easy, hard)]
    assert estimates[0].n_temperatures < estimates[1].n_temperatures
    assert estimates[1].converged
    assert abs(estimates[1].value - rbm.log_partition(0, hard).value) < 4 * estimates[1].stderr
