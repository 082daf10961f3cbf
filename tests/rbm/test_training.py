import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxunsup import rbm
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS, flat

MODEL = truth.tiny(scale=2.0)
X = truth.draws(MODEL, 300)


def bars_and_stripes():
    stripes = np.repeat(truth.bits(3)[:, :, None], 3, 2)
    return np.concatenate([stripes, stripes.transpose(0, 2, 1)]).reshape(16, 9)


@pytest.mark.parametrize("kind", KINDS)
def test_fit_recovers_the_distribution(kind):
    source = truth.tiny(kind, scale=1.2)
    x = truth.draws(source, 300)
    model = rbm.fit(0, x, 4, visible=kind, epochs=400).model
    assert truth.log_p(model, x).mean() > truth.log_p(source, x).mean() - 0.05


def test_the_default_learns_bars_and_stripes():
    x = bars_and_stripes()
    assert -3.1 < truth.log_p(rbm.fit(0, x, 8).model, x).mean() < -2.599


def test_tempering_balances_modes_that_gibbs_sampling_never_leaves():
    model = rbm.RBM(jnp.full((6, 1), 10.0), jnp.full(6, -5.0), jnp.full(1, -29.0))
    x, share_on = np.full((100, 6), 0.4, "float32"), {}
    for sampler in (rbm.Tempering(), rbm.Persistent()):
        settings = rbm.Settings(sampler=sampler, learning_rate=0.0)
        state = rbm.init(KEY, x, 1, settings, start=model)
        for key in jax.random.split(KEY, 300):
            state, _ = rbm.step(key, state, x, settings)
        share_on[type(sampler)] = np.reshape(state.particles.hidden, (-1, 100))[0].mean()
    assert share_on[rbm.Persistent] < 0.2
    assert abs(share_on[rbm.Tempering] - 1 / (1 + np.exp(-1))) < 4 * 0.045


def test_the_default_survives_clustered_data(load):
    data = load("binary/mushrooms")
    model = rbm.fit(0, data["x_train"], 16, epochs=100).model
    assert rbm.log_likelihood(0, model, data["x_valid"]).value > -20


def prototypes(noise):
    rng = np.random.default_rng(0)
    rows = (rng.random((12, 200)) < 0.3)[rng.integers(12, size=900)]
    return rows ^ (rng.random(rows.shape) < noise)


def test_a_large_default_model_of_clustered_data_is_near_the_truth():
    x, budget = prototypes(0.03), {"n_temperatures": 2000}
    model = rbm.fit(0, x[:600], 100).model
    # The source has -29.4, and independent bits about -117.
    assert rbm.log_likelihood(0, model, x[600:], **budget).value > -40


@pytest.mark.parametrize(("noise", "kind"), [(0.03, rbm.Tempering), (0.3, rbm.Persistent)])
def test_only_clustered_data_makes_a_large_model_pay_for_tempering(noise, kind):
    few = prototypes(noise)[:200]  # Fewer rows than are sampled, which must not pass for twins.
    assert type(rbm.fit(0, few, 100, epochs=1).sampler) is kind


def test_a_run_beyond_the_default_budget_has_a_lower_rate():
    x = np.eye(6)  # The default is 4,000 updates, each an epoch.
    rates = [rbm.fit(0, x, 2, epochs=epochs).learning_rate for epochs in (5, None, 5000, 9000)]
    assert_allclose(rates, [0.02, 0.02, 0.0128, 0.005], rtol=1e-5)


def test_fit_is_train_and_its_history_holds_the_metrics():
    def metrics(model):
        return {"norm": jnp.linalg.norm(model.weights)}

    fitted = rbm.fit(KEY, X, 4, epochs=5, metrics=metrics)
    trained = rbm.train(KEY, X, 4, rbm.Settings(epochs=5), metrics=metrics)
    assert_allclose(flat(fitted.model), flat(trained.model), atol=1e-5)
    assert_allclose(flat(fitted.history), flat(trained.history), atol=1e-5)
    assert fitted.history["epoch"].tolist() == [1, 2, 3, 4, 5]
    assert fitted.history["norm"][-1] == metrics(fitted.model)["norm"]
    assert isinstance(fitted.sampler, rbm.Tempering)


def test_centred_training_ignores_how_bits_are_coded():
    flipped = MODEL.replace(
        weights=-MODEL.weights,
        visible_bias=-MODEL.visible_bias,
        hidden_bias=MODEL.hidden_bias + MODEL.weights.sum(0),
    )
    x = np.float32(truth.bits(5)[:20])

    def gap(centred):
        options = {"sampler": rbm.Exact(), "optimizer": optax.sgd, "learning_rate": 0.5}
        options |= {"centred": centred, "epochs": 10}
        one, other = (
            truth.log_p(rbm.fit(0, v, 3, start=start, **options).model, v)
            for v, start in [(x, MODEL), (1 - x, flipped)]
        )
        return abs(one - other).max()

    assert gap(True) < 1e-4 < 0.1 < gap(False)


def test_sample_weights_set_the_distribution():
    v, p = truth.distribution(MODEL)
    p[:4] = 0
    model = rbm.fit(0, v, 4, sample_weight=p, epochs=3000).model
    assert_allclose(truth.distribution(model)[1], p / p.sum(), atol=0.02)


def test_rows_of_weight_0_are_absent_from_the_pure_functions():
    weights = np.arange(len(X)) % 3 > 0
    settings = rbm.Settings(epochs=3)

    @jax.jit
    def run(filler):
        x = jnp.where(weights[:, None], X, filler)
        model = rbm.train(KEY, x, 4, settings, sample_weight=weights).model
        gradient = rbm.cd_gradient(KEY, model, x, sample_weight=weights)
        return model, gradient, rbm.log_likelihood(KEY, model, x, sample_weight=weights).value

    model, _, log_p = result = run(np.nan)
    assert_array_equal(flat(result), flat(run(1.0)))
    assert_allclose(log_p, truth.log_p(model, X[weights]).mean(), atol=1e-5)


def test_new_data_and_numbers_do_not_retrace():
    traces = []

    def optimizer(rate):
        traces.append(1)
        return optax.sgd(rate)

    def fit(key, x, value, epochs):
        regularizer = rbm.L2(strength=value), rbm.Dropout(keep_rate=1 - value)
        options = {"learning_rate": value, "epochs": epochs, "optimizer": optimizer}
        rbm.fit(key, x, 4, regularizer=regularizer, **options)
        return len(traces)

    assert fit(0, X, 0.1, 2) == fit(1, X[:250].astype(bool), 0.2, 3)


def test_divergence_names_the_epoch_and_keeps_a_finite_model():
    x = np.random.default_rng(0).normal(size=(300, 5))
    with pytest.raises(rbm.DivergedError, match=r"epoch \d+; lower learning_rate") as caught:
        rbm.fit(0, x, 4, visible="gaussian", optimizer=optax.sgd, learning_rate=10.0)
    assert caught.value.result.status == rbm.Status.DIVERGED
    assert np.isfinite(flat(caught.value.result.model)).all()


def test_a_sweep_flags_only_the_run_that_diverged():
    def run(key, rate):
        return rbm.train(key, X, 4, rbm.Settings(learning_rate=rate, epochs=20))

    trained = jax.vmap(run)(jax.random.split(KEY, 3), jnp.array([0.01, 1e30, 0.1]))
    assert trained.status.tolist() == [0, rbm.Status.DIVERGED, 0]
    assert np.isfinite(flat(trained.model)).all()


def test_ctrl_c_leaves_the_model_reachable():
    seen = []

    def metrics(model):
        seen.append(model)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return {}

    with pytest.raises(KeyboardInterrupt) as caught:
        rbm.fit(0, X, 4, epochs=10, metrics=metrics)
    assert caught.value.result.status == rbm.Status.INTERRUPTED
    assert_array_equal(caught.value.result.model.weights, seen[-1].weights)


def test_validation_stops_early_at_the_best_model():
    trained = rbm.fit(0, X[:8], 4, validation=X[8:], epochs=1000)
    scores = trained.history["validation"]
    assert trained.status == rbm.Status.STOPPED
    assert trained.history["epoch"][-1] < 1000
    assert scores[-1] < scores.max()
    assert_allclose(truth.log_p(trained.model, X[8:]).mean(), scores.max(), atol=1e-4)


def test_training_goes_on_from_a_model_and_new_units_learn():
    x = bars_and_stripes()
    small = rbm.fit(0, x, 8, epochs=1000).model
    small = rbm.RBM(small.weights[:, :2], small.visible_bias, small.hidden_bias[:2])
    wide = rbm.fit(1, x, 8, start=rbm.add_hidden_units(small, 6)).model
    assert np.linalg.norm(wide.weights, axis=0).min() > 1
    assert truth.log_p(wide, x).mean() > truth.log_p(small, x).mean() + 1


class Spins(rbm.Units):
    """A user's own type: units of -1 and 1."""

    def log_normalizer(self, field):
        return jnp.logaddexp(field, -field).sum(-1)

    def sample(self, key, field, size):
        return jnp.sign(2 * field + jax.random.logistic(key, field.shape, field.dtype))

    def base_bias(self, mean, count):
        return jnp.arctanh(mean * count / (count + 1))


def test_a_users_unit_type_trains_and_is_scored():
    model = rbm.fit(0, 2 * X - 1, 4, visible=Spins(), epochs=600).model
    exact, ais = (rbm.log_likelihood(0, model, 2 * X - 1, method=m) for m in ("exact", "ais"))
    entropy = stats.entropy(np.unique(X, axis=0, return_counts=True)[1])
    assert -entropy - 0.05 < exact.value < -entropy
    assert abs(ais.value - exact.value) < 4 * ais.stderr


def test_a_step_reports_the_norm_of_its_gradient():
    settings = rbm.Settings(optimizer=optax.sgd, learning_rate=0.5, centred=False, decay=0)
    before = rbm.init(KEY, X, 3, settings)
    after, info = rbm.step(KEY, before, X[:100], settings)
    change = optax.tree.sub(after.model.parameters, before.model.parameters)
    assert_allclose(optax.tree.norm(change), 0.5 * info.gradient_norm, rtol=1e-3)
