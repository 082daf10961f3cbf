import jax
import numpy as np
import pytest
from scipy import stats

from jaxunsup import rbm
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_enumerated_distribution(kind):
    model = truth.tiny(kind)
    sample = rbm.sample(0, model, 4000, n_steps=60, length=truth.length_of(model))
    truth.assert_moments(sample, *truth.distribution(model))


def test_gibbs_chain_visits_each_state_as_often_as_it_should():
    model = truth.tiny()
    sample = np.asarray(rbm.gibbs_chain(KEY, model, np.zeros((50_000, 5)), 30))
    counts = np.bincount((sample @ 2 ** np.arange(5)[::-1]).astype(int), minlength=32)
    assert stats.chisquare(counts, truth.distribution(model)[1] * len(sample)).pvalue > 1e-3


@pytest.mark.parametrize("keep", [rbm.Keep(hidden=0.5), rbm.Keep(weights=0.5)])
def test_each_chain_draws_its_own_mask(keep):
    model = truth.tiny(n_visible=3, n_hidden=2, scale=3.0, keep=keep)
    p = sum(chance * truth.distribution(model, m)[1] for m, chance in truth.every_mask(model))
    truth.assert_moments(rbm.sample(0, model, 4000, n_steps=200), truth.bits(3), p)


@pytest.mark.parametrize("n_words", [100, 5000])
def test_words_are_multinomial_in_a_large_vocabulary(n_words):
    field = np.float32(np.random.default_rng(0).uniform(-1, 1, (3, n_words)))
    lengths = np.float32([0, 200_000, 7])
    sample = jax.jit(rbm.ReplicatedSoftmax().sample)
    counts = np.asarray(sample(KEY, field, lengths), float)
    assert counts.sum(1).tolist() == lengths.tolist()
    p = np.exp(field[1].astype(float))
    assert stats.chisquare(counts[1], p / p.sum() * lengths[1]).pvalue > 1e-3


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "categorical"])
def test_filling_in_keeps_observed_entries_and_draws_the_rest_given_them(kind):
    model = truth.tiny(kind)
    v, p = truth.distribution(model)
    x = np.full((4000, v.shape[1]), np.nan)
    x[:, 0] = 1
    filled = np.asarray(rbm.impute(0, model, x, n_steps=60))
    assert (filled[:, 0] == 1).all()
    given = v[:, 0] == 1
    truth.assert_moments(filled, v[given], p[given] / p[given].sum())


def test_sampling_is_the_same_under_jit():
    model = truth.tiny()
    traced = jax.jit(lambda key: rbm.sample(key, model, 300, n_steps=5))(KEY)
    np.testing.assert_array_equal(traced, rbm.sample(KEY, model, 300, n_steps=5))
