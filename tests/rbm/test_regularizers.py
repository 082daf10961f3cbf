from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxunsup import rbm
from jaxunsup.rbm.regularizers import combine
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS

X = truth.draws(truth.tiny(scale=2.0), 300)
EVERY_METHOD = (
    rbm.L2(),
    rbm.L1(),
    rbm.AdaptiveL1(),
    rbm.Dropout(),
    rbm.DropConnect(n_masks=2),
    rbm.PartialDropout(),
    rbm.PartialDropConnect(),
    rbm.Pruning(),
)
OPTIMIZERS = {
    "sgd": (optax.sgd, 1.0),
    "momentum": (partial(optax.sgd, momentum=0.9), 0.1),
    "adam": (optax.adam, 0.04),
}


def assert_optimal(gradient, weights, l1, tolerance):
    """0 is a subgradient of the loss plus l1 |W|, with weights on both sides of the condition."""
    gradient, weights = np.asarray(gradient), np.asarray(weights)
    zero = weights == 0
    assert 0 < zero.sum() < zero.size
    assert (abs(gradient) <= l1 + tolerance)[zero].all()
    assert_allclose(gradient[~zero], -(l1 * np.sign(weights))[~zero], atol=tolerance)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_penalties_reach_the_optimum_in_a_users_own_loop(name):
    factory, rate = OPTIMIZERS[name]
    optimizer = rbm.penalized(factory(optax.linear_schedule(rate / 4, 0, 3000)), l1=0.2, l2=0.5)
    target = {"kernel": jnp.array([[1.0, 0.1, -0.19, -0.6]]), "bias": jnp.array([0.1])}

    def update(_, carry):
        params, state = carry
        change, state = optimizer.update(optax.tree.sub(params, target), state, params)
        return optax.apply_updates(params, change), state

    start = optax.tree.ones_like(target)
    params, _ = jax.lax.fori_loop(0, 3000, update, (start, optimizer.init(start)))
    assert_allclose(params["kernel"], [[0.4, 0, 0, -0.2]], rtol=1e-3, atol=0)
    assert_allclose(params["bias"], [0.1], rtol=1e-3)


@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_l1_training_meets_the_optimality_conditions(name):
    factory, rate = OPTIMIZERS[name]
    settings = rbm.Settings(
        regularizer=(rbm.L1(strength=0.004), rbm.L2(strength=0.001)),
        optimizer=factory,
        learning_rate=rate,
        sampler=rbm.Exact(),
        batch_size=len(X),
        epochs=10_000,
        decay=0.2,
    )
    model = rbm.train(KEY, X, 3, settings).model
    gradient = rbm.exact_gradient(model, X)
    assert_optimal(gradient.weights + 0.002 * model.weights, model.weights, 0.004, 2e-4)
    assert_allclose(truth.flat(gradient[1:]), 0, atol=2e-4)


def test_terms_follow_the_definitions():
    model = truth.tiny(n_hidden=4)
    w = abs(np.asarray(model.weights))
    large, strong = w > np.quantile(w, 0.75), (w**2).sum(0) == (w**2).sum(0).max()
    parts = [
        rbm.L1(strength=0.1),
        rbm.AdaptiveL1(strength=0.2),
        rbm.Dropout(keep_rate=0.5),
        rbm.PartialDropout(keep_rate=0.8, kept_fraction=0.25),
        rbm.PartialDropConnect(keep_rate=0.7, kept_fraction=0.25),
        rbm.Pruning(kept_fraction=0.25),
    ]
    terms = jax.jit(lambda parts: combine(*(part.terms(model, 0) for part in parts)))(parts)
    assert_allclose(terms.l1, 0.1 + 0.2 / w, rtol=1e-6)
    assert_allclose(terms.keep.hidden, 0.5 * np.where(strong, 1, 0.8))
    assert_allclose(terms.keep.weights, np.where(large, 1, 0.7))
    assert_array_equal(terms.support, large)


@pytest.mark.parametrize("fraction", [0.0, 0.3, 1.0])
def test_pruning_keeps_its_fraction_of_tied_weights(fraction):
    model = truth.tiny(n_hidden=4).replace(weights=jnp.zeros((5, 4)).at[4].set(1))
    support = np.asarray(rbm.Pruning(kept_fraction=fraction).terms(model, 0).support)
    assert support.sum() == 20 * fraction
    assert support[4].all() == (fraction > 0)


def test_iterative_pruning_cuts_equally_and_pruned_weights_stay_zero():
    regularizer = rbm.Pruning(kept_fraction=0.4, rounds=2)
    metrics = lambda model: {"kept": np.asarray(model.weights) != 0}  # noqa: E731
    trained = rbm.fit(0, X, 4, regularizer=regularizer, epochs=12, metrics=metrics)
    kept = trained.history["kept"]
    assert kept.sum((1, 2)).tolist() == [20] * 4 + [14] * 4 + [8] * 4
    assert (kept[1:] <= kept[:-1]).all()
    assert trained.history["epoch"].tolist() == list(range(1, 13))
    resumed = rbm.fit(1, X, 4, start=trained.model, epochs=12)
    assert_array_equal(resumed.model.weights != 0, kept[-1])


@pytest.mark.parametrize("kind", KINDS)
def test_every_method_combines_for_every_unit_type(kind):
    first = truth.tiny(kind, n_hidden=4)
    x = truth.draws(first.replace(visible_bias=-first.visible_bias), 300)
    model = rbm.fit(0, x, 4, regularizer=EVERY_METHOD, first_fit=first, epochs=100).model
    assert np.mean(model.support) == 0.5
    assert not np.asarray(model.weights)[~model.support].any()
    assert sorted(model.keep.hidden.tolist()) == pytest.approx([0.72, 0.72, 0.9, 0.9])
    mean = rbm.apply_mask(model)
    assert truth.log_p(mean, x).mean() > truth.log_p(first, x).mean() + 0.1


def test_training_and_its_likelihood_vmap_over_every_number():
    def run(seed, rate, strength, keep_rate, fraction):
        regularizer = (
            rbm.L2(strength=strength),
            rbm.PartialDropout(keep_rate=keep_rate),
            rbm.Pruning(kept_fraction=fraction),
        )
        settings = rbm.Settings(regularizer=regularizer, learning_rate=rate, epochs=10)
        key = jax.random.key(seed)
        model = rbm.train(key, X, 4, settings).model
        return model.weights, rbm.log_likelihood(key, model, X).value

    base = [0, 0.05, 0.0, 0.9, 0.5]
    changed = [1, 0.01, 0.3, 0.2, 0.25]
    columns = [np.where(np.arange(6) == i + 1, changed[i], base[i]) for i in range(5)]
    weights, scores = jax.jit(jax.vmap(run))(*columns)
    assert np.count_nonzero(weights, axis=(1, 2)).tolist() == [10] * 5 + [5]
    assert len(set(scores.tolist())) == 6
    alone = jax.jit(run)(*(column[3] for column in columns))
    assert_allclose(weights[3], alone[0], atol=1e-4)
    assert_allclose(scores[3], alone[1], atol=1e-4)


def test_a_users_penalty_on_activations_works():
    class Sparsity(rbm.Regularizer):
        def penalty(self, model, v, shares):
            return 20 * jnp.sum((shares @ rbm.features(model, v) - 0.1) ** 2)

    model = rbm.fit(0, X, 4, regularizer=Sparsity(), epochs=200, learning_rate=0.1).model
    assert_allclose(np.mean(rbm.features(model, X), 0), 0.1, atol=0.01)
