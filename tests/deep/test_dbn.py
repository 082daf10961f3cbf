import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxunsup import deep, rbm
from jaxunsup.deep import dbn
from tests.deep import stacks
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS, flat

X = truth.draws(truth.tiny(scale=2.0), 300)
MASKED = {0: rbm.Keep(hidden=0.7), 1: rbm.Keep(weights=0.6)}


@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_is_its_definition_and_below_the_likelihood(kind):
    layers = stacks.tiny(kind, (3, 2, 3))
    x = truth.draws(layers[0], 300)
    bound = dbn.lower_bound(0, deep.DBN(layers), x)
    assert 0 < bound.stderr < 0.05
    assert abs(bound.value - stacks.dbn_bound(layers, x).mean()) < 4 * bound.stderr
    assert bound.value + 4 * bound.stderr < stacks.dbn_log_p(layers, x).mean()


def test_the_bound_averages_over_the_masks_of_all_layers():
    layers = stacks.tiny(sizes=(2, 2), keeps=MASKED)
    expected = sum(p * stacks.dbn_bound(own, X).mean() for own, p in stacks.every_masking(layers))
    bound = dbn.lower_bound(0, deep.DBN(layers), X, n_masks=400)
    assert bound.average == "expected"
    assert abs(bound.value - expected) < 4 * bound.stderr < 0.15


def test_ais_gives_the_same_bound():
    layers = stacks.tiny()
    bound = dbn.lower_bound(0, deep.DBN(layers), X, method="ais")
    assert bound.converged
    assert abs(bound.value - stacks.dbn_bound(layers, X).mean()) < 4 * bound.stderr < 0.15


def test_mirrored_layers_keep_the_likelihood_and_the_bound():
    model = truth.tiny()
    grown = dbn.add_layer(dbn.add_layer(model))
    assert grown.sizes == (3, 5, 3)
    assert_allclose(stacks.dbn_log_p(grown.layers, X), truth.log_p(model, X), atol=1e-5)
    assert_allclose(dbn.lower_bound(0, grown, X).value, truth.log_p(model, X).mean(), atol=1e-5)


@pytest.mark.parametrize("keep", [rbm.Keep(hidden=0.6, visible=0.8), rbm.Keep(weights=0.6)])
def test_a_mirrored_layer_keeps_the_bound_under_masks(keep):
    model = truth.tiny(n_visible=3, n_hidden=2, scale=2.0, keep=keep)
    x = X[:, :3]
    expected = sum(p * truth.log_p(model, x, mask).mean() for mask, p in truth.every_mask(model))
    bound = dbn.lower_bound(0, dbn.add_layer(model), x, n_masks=2000, n_draws=2)
    assert abs(bound.value - expected) < 4 * bound.stderr < 0.15


@pytest.mark.parametrize(("kind", "keeps"), [*((k, None) for k in KINDS), ("bernoulli", MASKED)])
def test_samples_follow_the_exact_distribution(kind, keeps):
    layers = stacks.tiny(kind, (2, 2), keeps=keeps)
    sample = dbn.sample(0, deep.DBN(layers), 4096, n_steps=20, length=truth.length_of(layers[0]))
    p = sum(
        p * stacks.distribution(stacks.dbn_log_p, m)[1] for m, p in stacks.every_masking(layers)
    )
    truth.assert_moments(sample, truth.states(layers[0])[0], p)


def test_each_layer_is_an_rbm_on_the_mask_averaged_means_below():
    options = {"epochs": 5, "regularizer": {0: rbm.Dropout(keep_rate=0.5), 1: rbm.L1()}}
    model = dbn.fit(KEY, sparse.csr_array(X), (4, 3), **options).model
    first = rbm.features(model.layers[0], X)
    assert_allclose(deep.features(model, X, 1), first, atol=1e-6)
    assert_allclose(deep.features(model, X), rbm.features(model.layers[1], first), atol=1e-6)
    alone = rbm.fit(rbm.noise.stream(KEY, 1), first, 3, epochs=5, regularizer=rbm.L1()).model
    assert_allclose(flat(model.layers[1]), flat(alone), atol=1e-4)


def test_train_is_fit_and_vmaps():
    def run(fraction):
        settings = rbm.Settings(epochs=4, regularizer=rbm.Pruning(kept_fraction=fraction))
        return dbn.train(KEY, X, (4, 3), settings).model

    models = jax.vmap(run)(jnp.array([0.25, 0.5]))
    assert [(own.weights != 0).sum((1, 2)).tolist() for own in models.layers] == [[5, 10], [3, 6]]
    fitted = dbn.fit(KEY, X, (4, 3), epochs=4, regularizer=rbm.Pruning()).model
    assert_allclose(flat(jax.tree.map(lambda x: x[1], models)), flat(fitted), atol=1e-4)


def test_training_a_mirrored_layer_leaves_the_lower_ones_and_raises_a_poor_bound():
    poor = truth.tiny(n_hidden=4, scale=1.0)
    trained = dbn.fit(0, X, (4, 6), start=dbn.add_layer(poor), epochs=100, validation=X)
    assert (trained.model.sizes, trained.model.n_mirrored, len(trained.history)) == ((4, 6), 0, 1)
    assert_array_equal(flat(trained.model.layers[0]), flat(poor))
    assert stacks.dbn_bound(trained.model.layers, X).mean() > truth.log_p(poor, X).mean() + 0.2


def test_a_failure_names_its_layer_and_keeps_the_layers_below():
    with pytest.raises(rbm.DivergedError, match="Layer 1: Training diverged") as caught:
        dbn.fit(0, X, (4, 3), epochs=5, learning_rate={1: 1e6})
    result = caught.value.result
    assert (result.model.sizes, result.status) == ((4, 3), rbm.Status.DIVERGED)
    assert result.history[0]["epoch"][-1] == 5


def test_a_failure_shows_in_the_status_after_a_layer_that_stopped_early():
    with pytest.raises(rbm.DivergedError) as caught:
        dbn.fit(0, X, (4, 3), epochs=200, learning_rate={1: 1e6}, validation=1 - X)
    result = caught.value.result
    assert result.history[0]["epoch"][-1] < 200
    assert result.status == rbm.Status.DIVERGED


def test_memory_follows_the_batch():
    settings = rbm.Settings(epochs=1, sampler=rbm.Persistent())

    def temporary_bytes(n_rows):
        run = jax.jit(lambda x: dbn.train(KEY, x, (512, 4), settings).model)
        compiled = run.lower(jax.ShapeDtypeStruct((n_rows, 4), "float32")).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert temporary_bytes(100_000) < 100_000 * 512 * 4 / 10


LAYERS = stacks.tiny()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dbn.fit(0, X, 4), "sizes must list"),
        (lambda: dbn.fit(0, X, (4, 0)), "size of layer 1"),
        (lambda: dbn.fit(0, X, (4, 3), epochs={2: 1}), "epochs names layer 2.* 0 to 1"),
        (lambda: dbn.fit(0, X, (4, 3), epochs={1: 0}), "Layer 1: epochs"),
        (lambda: dbn.fit(0, X, (4, 3), epoch=1), "no option 'epoch'.*epochs"),
        (lambda: dbn.fit(0, X, (4, 10**6, 10**6)), "Layer [12]: .*GiB.*lower sizes"),
        (lambda: dbn.fit(0, X, (4, 3), start=LAYERS[0]), "Layer 0 has 4 units in sizes, but 3"),
        (lambda: dbn.fit(0, X, (3, 2), start=deep.DBN(LAYERS)), "layers to add"),
        (lambda: dbn.fit(0, X, (3, 2), start=dbn.add_layer(LAYERS[0])), "Layer 1 .* at least"),
        (lambda: dbn.add_layer(truth.tiny("gaussian")), "Layer 0 has Gaussian"),
        (lambda: dbn.sample(0, deep.DBM(LAYERS), 1), "must be a DBN"),
        (lambda: deep.features(deep.DBN(LAYERS[::-1]), X), "Layer 1 has 5 visible.* 2 hidden"),
        (lambda: deep.features(deep.DBN(LAYERS), X, 3), "depth is 3"),
        (lambda: deep.features(deep.DBN(LAYERS), X[:, :2]), "2 columns"),
        (lambda: deep.features(deep.DBN(LAYERS), np.nan * X), "NaN at row 0"),
        (
            lambda: deep.features(deep.DBN([truth.tiny(n_hidden=2), truth.tiny("gaussian")]), X),
            "Layer 1 has Gaussian units",
        ),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
