import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, expit

from jaxunsup import deep, rbm
from jaxunsup.deep import dbm
from jaxunsup.deep.dbm.model import fold
from jaxunsup.deep.dbm.pretraining import DoubledHidden, DoubledVisible
from tests.deep import stacks
from tests.rbm import truth
from tests.rbm.truth import KEY, flat

X = truth.draws(truth.tiny(scale=2.0), 300)
SHAPES = [("bernoulli", (3, 2)), ("gaussian", (3, 2, 3)), ("categorical", (2, 3, 2, 2))]


def mean_field(layers, v):
    """The means of each hidden layer, settled from the bottom up, and E_Q[-E] + H(Q)."""
    w, b, c = zip(*(jax.device_get(layer.parameters[:3]) for layer in layers), strict=True)
    t = np.asarray(layers[0].encode(v), float)
    x = [t, *(np.full((len(v), layer.n_hidden), 0.5) for layer in layers)]
    for _, n in itertools.product(range(100), range(len(layers))):
        above = x[n + 2] @ w[n + 1].T + b[n + 1] if n + 1 < len(layers) else 0
        x[n + 1] = expit(x[n] @ w[n] + c[n] + above)
    value = -truth.energies(layers[0], v)[:, 0] - t @ b[0]
    for n in range(len(layers)):
        value += x[n] @ b[n] + (x[n + 1] * (x[n] @ w[n] + c[n])).sum(1)
        value += (entr(x[n + 1]) + entr(1 - x[n + 1])).sum(1)
    return x[1:], value


@pytest.mark.parametrize(("kind", "sizes"), SHAPES)
def test_inference_matches_enumeration(kind, sizes):
    layers = stacks.tiny(kind, sizes)
    model, x = deep.DBM(layers, n_iterations=30), truth.draws(layers[0], 50)
    log_z, (means, value) = stacks.dbm_log_z(layers), mean_field(layers, x)
    assert_allclose(dbm.log_partition(0, model).value, log_z, atol=1e-4)
    bound = dbm.lower_bound(0, model, x).value
    assert_allclose(bound, value.mean() - log_z, atol=1e-4)
    assert bound < stacks.dbm_log_p(layers, x).mean()
    assert_allclose(deep.features(model, x, 1), means[0], atol=1e-5)
    assert_allclose(dbm.augment(model, x), np.hstack([x, means[-1]]), atol=1e-5)
    assert_allclose(
        stacks.dbm_log_p(dbm.unfold(fold(model)).layers, x), stacks.dbm_log_p(layers, x), atol=1e-5
    )


def test_mean_field_never_lowers_its_bound(x64):
    layers = jax.tree.map(np.float64, stacks.tiny(sizes=(4, 4, 3), scale=2.0))
    folded = [fold(deep.DBM(layers, n_iterations=n)) for n in (1, 2, 3, 6)]
    gains = -np.diff([rbm.free_energy(model, X) for model in folded], axis=0)
    assert gains.min() > -1e-12
    assert gains.max(1).min() > 1e-8


@pytest.mark.parametrize(("kind", "sizes"), SHAPES[:2])
def test_ais_and_samples_match_the_exact_values(kind, sizes):
    layers = stacks.tiny(kind, sizes)
    model = deep.DBM(layers)
    sample = dbm.sample(0, model, 4096, n_steps=40)
    truth.assert_moments(sample, *stacks.distribution(stacks.dbm_log_p, layers))
    log_z = dbm.log_partition(0, model, sample, method="ais")
    assert log_z.converged
    assert abs(log_z.value - stacks.dbm_log_z(layers)) < 4 * log_z.stderr < 0.1


def test_imputed_entries_follow_the_conditional():
    layers = stacks.tiny(scale=1.5)
    v, p = stacks.distribution(stacks.dbm_log_p, layers)
    p *= (v[:, :2] == [1, 0]).all(1)
    rows = np.tile([1, 0, np.nan, np.nan, np.nan], (4096, 1))
    truth.assert_moments(dbm.impute(0, deep.DBM(layers), rows, n_steps=40), v, p / p.sum())


def test_a_dropped_unit_is_missing_from_both_of_its_layers():
    lower, upper = stacks.tiny(
        sizes=(2, 2), keeps={0: rbm.Keep(hidden=0.6), 1: rbm.Keep(hidden=0.7)}
    )
    expected = 0.0
    for (m, p), (n, q) in itertools.product(*(list(truth.every_mask(x)) for x in (lower, upper))):
        layers = rbm.apply_mask(lower, m), rbm.apply_mask(upper, n.replace(visible=m.hidden))
        expected += p * q * (mean_field(layers, X)[1].mean() - stacks.dbm_log_z(layers))
    bound = dbm.lower_bound(0, deep.DBM((lower, upper)), X, n_masks=1000)
    assert abs(bound.value - expected) < 4 * bound.stderr < 0.1


@pytest.mark.parametrize(("kind", "sizes"), SHAPES[:2])
def test_persistent_chains_follow_the_gradient_of_the_bound(kind, sizes):
    layers = stacks.tiny(kind, sizes)
    model, x = deep.DBM(layers, n_iterations=20), truth.draws(layers[0], 100)
    settings = rbm.Settings(
        optimizer=optax.sgd, learning_rate=1e-3, centred=False, sampler=rbm.Persistent()
    )
    first = dbm.init(KEY, x, model, settings)

    def change(state, key):
        moved, _ = dbm.step(key, state, x, settings)
        step = jax.tree.map(jnp.subtract, moved.model.parameters, state.model.parameters)
        return state.replace(particles=moved.particles), step

    steps = jax.lax.scan(change, first, jax.random.split(KEY, 3000))[1]
    slope = jax.tree.map(lambda x: x[100:].mean(0) / 1e-3, steps)
    exact = jax.grad(
        lambda p: dbm.lower_bound(KEY, dbm.unfold(first.model.with_parameters(p)), x).value
    )
    assert_allclose(flat(slope), flat(exact(first.model.parameters)), atol=0.02)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian"])
def test_fit_recovers_the_distribution_and_improves_on_pretraining(kind):
    source = truth.tiny(kind, scale=1.2)
    x = truth.draws(source, 300)
    pretrained = dbm.pretrain(KEY, x, (4, 3), rbm.Settings(epochs=30), visible=kind)
    trained = dbm.fit(0, x, (4, 3), start=pretrained, epochs=400)
    before, after = (stacks.dbm_log_p(m.layers, x).mean() for m in (pretrained, trained.model))
    assert after > max(before, truth.log_p(source, x).mean() - 0.06)


@pytest.mark.filterwarnings("ignore:AIS has not converged")
@pytest.mark.parametrize("seed", [0, 1])
def test_the_default_survives_clustered_data(load, seed):
    data = load("binary/mushrooms")
    model = dbm.fit(seed, data["x_train"], (100, 100), epochs=60).model
    bound = dbm.lower_bound(0, model, data["x_valid"], n_chains=32, n_temperatures=4000)
    assert min(bound.value, bound.reverse) > -20


def test_pretraining_takes_the_mean_of_each_layers_two_inputs():
    layers = stacks.tiny(sizes=(3, 4, 2))
    joined = dbm.pretraining.assemble(layers, 5).layers
    v, h1, h2, h3 = (np.linspace(0, 1, n, dtype="float32") for n in (5, 3, 4, 2))

    def inputs(own):
        up = [
            x @ layer.weights + layer.hidden_bias for x, layer in zip((v, h1, h2), own, strict=True)
        ]
        down = [
            layer.weights @ x + layer.visible_bias
            for x, layer in zip((h1, h2, h3), own, strict=True)
        ]
        return up, down

    (up, down), (own_up, own_down) = inputs(joined), inputs(layers)
    two_copies = own_down[2] + layers[2].weights @ h3
    assert_allclose(up[0] + down[1], (own_up[0] + own_down[1]) / 2, atol=1e-6)
    assert_allclose(up[1] + down[2], (own_up[1] + two_copies) / 2, atol=1e-6)
    assert_allclose(up[2], own_up[2])


class Quiet(rbm.Regularizer):
    def penalty(self, model, v, shares):
        return 5 * (shares @ rbm.features(model, v)).sum()


def test_every_kind_of_regularizer_acts_on_its_own_layer():
    regularizer = {
        0: (rbm.Pruning(kept_fraction=0.25), rbm.Dropout(visible_keep_rate=0.9)),
        1: (rbm.L1(strength=1.0), rbm.PartialDropConnect(n_masks=2)),
        2: Quiet(),
    }
    trained = dbm.fit(0, X, (4, 4, 2), regularizer=regularizer, epochs=100, validation=X)
    first, second, third = trained.model.layers
    assert (first.weights != 0).sum() == 5
    assert_allclose(first.keep.hidden, 0.9)
    assert_allclose(np.sort(second.keep.weights, None), np.repeat([0.8, 1], 8))
    assert not second.weights.any()
    assert third.weights.all()
    assert deep.features(trained.model, X).mean() < 0.1 < deep.features(trained.model, X, 2).mean()


def test_train_vmaps_over_strengths():
    def run(strength):
        settings = rbm.Settings(
            epochs=50, learning_rate=0.02, regularizer=rbm.L2(strength=strength)
        )
        return dbm.train(KEY, X, deep.DBM(stacks.tiny()), settings).model

    for layer in jax.vmap(run)(jnp.array([0.0, 1.0])).layers:
        free, shrunk = np.linalg.norm(layer.weights, axis=(1, 2))
        assert shrunk < free / 2


def test_ctrl_c_keeps_the_work_during_and_just_before_joint_training(monkeypatch):
    def interrupt(model):
        raise KeyboardInterrupt

    for kind in (deep.DBM, deep.DBN):
        with pytest.raises(KeyboardInterrupt) as caught:
            dbm.fit(0, X, (4, 3), epochs=2, metrics=interrupt)
        assert isinstance(caught.value.result.model, kind)
        monkeypatch.setattr(dbm.training, "fold", interrupt)


MODEL = deep.DBM(stacks.tiny())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dbm.fit(0, X, (4,)), "2 or more hidden layers"),
        (lambda: dbm.fit(0, X, (4, 3), visible="replicated_softmax"), "Layer 0 .*use a DBN"),
        (lambda: dbm.fit(0, X, (4, 3), regularizer={1: rbm.L2(strength=-1)}), "Layer 1: strength"),
        (lambda: dbm.fit(0, X, (4, 3), pretraining=False), "pass a DBM as start"),
        (lambda: dbm.fit(0, X, (4, 3), n_iterations=0), "n_iterations"),
        (lambda: dbm.fit(0, X, (3, 3), start=MODEL), "Layer 1 has 3 units in sizes, but 2"),
        (lambda: dbm.fit(0, X, (10**6, 10**6)), "GiB"),
        (lambda: dbm.sample(0, MODEL.layers[0], 1), "at least 2 layers"),
        (lambda: dbm.lower_bound(0, deep.DBN(MODEL.layers), X), "must be a DBM"),
        (lambda: dbm.lower_bound(0, MODEL, 2 * X), "0 to 2"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("sampler", "copies"), [(DoubledVisible(), 0.5), (DoubledHidden(), 2)])
def test_a_centred_step_of_pretraining_keeps_the_mean_visible_field(sampler, copies):
    def weights_only(rate):
        return optax.stateless(lambda g, _: jax.tree.map(lambda x: -rate * x * (x.ndim == 2), g))

    key, settings = (
        jax.random.key(0),
        rbm.Settings(sampler=sampler, optimizer=weights_only, learning_rate=100.0),
    )
    old = rbm.init(key, X, 3, settings)
    new, _ = rbm.step(key, old, X, settings)
    shift = copies * (new.model.weights - old.model.weights) @ old.hidden_offset
    assert abs(shift).max() > 1e-3
    assert_allclose(new.model.visible_bias + shift, old.model.visible_bias, atol=1e-6)
