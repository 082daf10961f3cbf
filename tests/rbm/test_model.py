import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from jaxunsup import rbm
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_energies_and_conditionals_match_the_paper(kind):
    model = truth.tiny(kind)
    v, h = truth.draws(model, 8), np.float32(truth.bits(3))
    energies = truth.energies(model, v)
    assert_allclose(rbm.energy(model, *jax.device_put((v, h))), np.diag(energies), atol=1e-5)
    assert_allclose(rbm.free_energy(model, v), truth.free_energy(model, v), atol=1e-5)
    assert_allclose(rbm.features(model, v), softmax(-energies, 1) @ h, atol=1e-5)
    assert_allclose(rbm.hidden_means(model, v), softmax(-energies, 1) @ h, atol=1e-5)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "replicated_softmax"])
def test_visible_means_match_enumeration(kind):
    model = truth.tiny(kind)
    v, _ = truth.states(model)
    expected = softmax(-truth.energies(model, v), 0).T @ v / (truth.length_of(model) or 1)
    assert_allclose(rbm.visible_means(model, truth.bits(3)), expected, atol=1e-4)


def test_masked_free_energy_matches_the_paper():
    model = truth.tiny(keep=rbm.Keep(visible=0.7, hidden=0.6, weights=0.5))
    v = np.float32(truth.bits(5))
    masks = jax.vmap(rbm.draw_mask, (0, None))(jax.random.split(KEY, 4), model)
    values = jax.vmap(lambda mask: rbm.free_energy(model, v, mask))(masks)
    for index, value in enumerate(values):
        mask = jax.tree.map(lambda x, index=index: np.asarray(x)[index], masks)
        assert_allclose(value, truth.free_energy(model, v, mask), atol=1e-5)
        assert_allclose(rbm.free_energy(rbm.apply_mask(model, mask), v), value, atol=1e-5)


def test_masks_are_drawn_at_the_keep_rates():
    rates = np.float32([0.1, 0.5, 1.0])
    model = truth.tiny(keep=rbm.Keep(hidden=rates, weights=0.3, n_weight_masks=1000))
    mask = rbm.draw_mask(KEY, model, 4000)
    assert_allclose(np.mean(mask.hidden, 0), rates, atol=4 * 0.5 / 4000**0.5)
    assert_allclose(np.mean(mask.weights), 0.3, atol=4 * 0.5 / 15_000**0.5)


@pytest.mark.parametrize(
    ("keep", "tolerance"),
    [(rbm.Keep(hidden=0.6), 1e-5), (rbm.Keep(visible=0.7), 0.02), (rbm.Keep(weights=0.7), 0.02)],
)
def test_features_average_over_masks(keep, tolerance):
    model = truth.tiny(n_hidden=2, n_visible=4, keep=keep)
    v, expected = truth.bits(4), 0
    for mask, chance in truth.every_mask(model):
        kept = 1 if mask.hidden is None else mask.hidden
        expected += chance * kept * (softmax(-truth.energies(model, v, mask), 1) @ truth.bits(2))
    assert_allclose(rbm.features(model, v), expected, atol=tolerance)


def test_pseudo_likelihood_sums_every_conditional():
    model, v = truth.tiny(), truth.bits(5)
    flipped = [truth.free_energy(model, abs(v - column)) for column in np.eye(5)]
    expected = np.log(expit(flipped - truth.free_energy(model, v))).sum(0)
    assert_allclose(rbm.pseudo_likelihood(model, v), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian"])
def test_reconstruction_error_is_in_the_units_of_the_data(kind):
    model = truth.tiny(kind)
    v = truth.draws(model, 8)
    expected = np.mean((v - rbm.visible_means(model, rbm.features(model, v))) ** 2, 1)
    assert_allclose(rbm.reconstruction_error(model, v), expected, rtol=1e-4)


@pytest.mark.parametrize("keep", [rbm.Keep(), rbm.Keep(hidden=np.float32([0.5, 0.7, 0.9]))])
def test_new_hidden_units_leave_the_likelihood_alone(keep):
    model, v = truth.tiny(keep=keep), truth.bits(5)

    def expected_log_p(model):
        return sum(chance * truth.log_p(model, v, m) for m, chance in truth.every_mask(model))

    wider = rbm.add_hidden_units(model, 2)
    assert wider.n_hidden == 5
    assert_allclose(expected_log_p(wider), expected_log_p(model), atol=1e-6)


@pytest.mark.parametrize(
    "pair",
    [
        (rbm.Bernoulli(), rbm.ReplicatedSoftmax()),
        (rbm.L1(), rbm.L2()),
        (rbm.Persistent(), rbm.ContrastiveDivergence()),
    ],
)
def test_jit_cannot_mistake_one_class_for_another_with_the_same_fields(pair):
    assert jax.tree.structure(pair[0]) != jax.tree.structure(pair[1])
    assert repr(pair[0]) in ("Bernoulli()", "L1(strength=0.0001)", "Persistent(n_steps=1)")
