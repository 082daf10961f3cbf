import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from jaxunsup import deep, rbm
from jaxunsup.deep import classifier
from tests.deep import stacks
from tests.rbm import truth
from tests.rbm.truth import KEY, flat

MODEL = deep.DBN(stacks.tiny(sizes=(8, 6)))
X = np.float32(np.random.default_rng(0).random((300, 5)) < 0.5)
Y = (X[:, 0] != X[:, 1]).astype(int)
PLAIN = {"keep_rate": 1.0, "visible_keep_rate": 1.0, "learning_rate": 0.03}
MASKED = {0: rbm.Keep(hidden=0.7), 1: rbm.Keep(weights=0.6)}


@pytest.mark.parametrize(
    ("kind", "build"),
    [
        ("replicated_softmax", lambda layers: layers[0]),
        ("categorical", deep.DBN),
        ("gaussian", deep.DBM),
    ],
)
def test_the_first_forward_pass_gives_the_pretrained_features(kind, build):
    layers = stacks.tiny(kind, (3, 2, 4), keeps=MASKED)
    model, x = build(layers), truth.draws(layers[0], 20)
    network = deep.Network(model)
    top = network.apply(network.init(KEY, x), x)
    assert_allclose(top, deep.features(model, x), atol=1e-6)
    if isinstance(model, rbm.RBM):
        assert_allclose(top, rbm.features(model, x), atol=1e-6)


def test_pruned_weights_stay_zero_in_a_users_own_loop():
    def pruned(layer):
        support = layer.weights > 0
        return layer.replace(weights=layer.weights * support, support=support)

    model = deep.DBM([pruned(layer) for layer in MODEL.layers])
    network, optimizer = deep.Network(model, 2, keep_rate=0.8), optax.adamw(0.1)
    first = network.init(KEY, X)

    def update(carry, key):
        def loss(variables):
            logits = network.apply(variables, X, train=True, rngs={"dropout": key})
            return optax.softmax_cross_entropy_with_integer_labels(logits, Y).mean()

        change, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], change), state), None

    last = jax.lax.scan(update, (first, optimizer.init(first)), jax.random.split(KEY, 5))[0][0]
    for name in ("weights_0", "weights_1", "feedback_0"):
        before, after = first["params"][name], last["params"][name]
        assert_array_equal(after == 0, before == 0)
        assert abs(after - before).max() > 0.1


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-7, 10**12]),
        np.array(["same", "differ"]),
        np.array([False, True]),
        np.array([2.0, 5.0]),
    ],
)
def test_it_learns_what_no_linear_model_can_under_any_labels(labels):
    fitted = deep.finetune(0, MODEL, sparse.csr_array(X), pd.Series(labels[Y]), **PLAIN)
    assert_array_equal(fitted.classes, np.sort(labels))
    assert_array_equal(deep.predict(fitted, X), labels[Y])
    assert fitted.history["validation"][-1] == pytest.approx(1)


def test_frozen_features_give_logistic_regression():
    model = rbm.RBM(4 * np.eye(5) + 0.3, np.zeros(5), np.full(5, -3.0))
    features = np.asarray(deep.features(model, X))
    y = np.random.default_rng(1).random(300) < features[:, :2].mean(1)
    fitted = deep.finetune(0, model, X, y, freeze=True, validation=None)
    assert_allclose(fitted.params["weights_0"], model.weights, rtol=1e-7)
    peer = LogisticRegression(alpha=1e-6, max_iter=1000).fit(features, y)
    assert_allclose(deep.predict_proba(fitted, X), peer.predict_proba(features), atol=0.01)


def test_it_stops_early_when_the_validation_labels_disagree():
    fitted = deep.finetune(0, MODEL, X, Y, validation=(X, 1 - Y), **PLAIN | {"learning_rate": 0.01})
    scores = fitted.history["validation"]
    assert fitted.status == rbm.Status.STOPPED
    assert np.mean(deep.predict(fitted, X) != Y) > scores.max() - 0.04 > scores[-1]


def test_rows_of_no_weight_and_rare_classes_survive_the_split():
    y, weights = np.r_[2, 3, Y[2:]], np.r_[1, 0, np.ones(298)]
    fitted = deep.finetune(0, MODEL, X, y, sample_weight=weights, validation=0.5, **PLAIN)
    assert fitted.classes.tolist() == [0, 1, 2]
    assert_array_equal(deep.predict(fitted, X[2:]), Y[2:])


def test_train_is_finetune_and_flags_a_diverged_lane():
    def run(rate):
        return classifier.train(
            KEY, MODEL, X, Y, 2, classifier.Settings(learning_rate=rate, epochs=3)
        )

    both = jax.vmap(run)(jnp.array([0.01, 1e9]))
    assert both.status.tolist() == [rbm.Status.FINISHED, rbm.Status.DIVERGED]
    fitted = deep.finetune(KEY, MODEL, X, Y, learning_rate=0.01, epochs=3, validation=None)
    assert_allclose(flat(jax.tree.map(lambda x: x[0], both.params)), flat(fitted.params), atol=1e-5)
    with pytest.raises(rbm.DivergedError, match="epoch 1") as caught:
        deep.finetune(KEY, MODEL, X, Y, learning_rate=1e9, epochs=3, validation=None)
    assert np.isfinite(deep.predict_proba(caught.value.result, X)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:-1]}, r"\(299,\), but layer 0 gets 300 rows"),
        ({"y": np.eye(2)[Y]}, r"\(300, 2\)"),
        ({"y": 0 * Y}, "only the class 0.*last layer"),
        ({"y": Y / 3}, r"0\.33.*integers"),
        ({"y": np.r_[Y[:-1], np.nan]}, "nan at row 299"),
        ({"y": ["a", np.nan] * 150}, "nan at row 1"),
        ({"y": pd.Series(["a", None] * 150, dtype="string")}, "NA> at row 1"),
        ({"x": X[:, :4]}, "4 columns"),
        ({"validation": (X, Y + 1)}, "label 2, which y lacks"),
        ({"validation": X}, "a pair"),
        ({"validation": 1.0}, r"\[0, 0.9\]"),
        ({"keep_rate": 0}, "keep_rate"),
        ({"frozen": True}, "no option 'frozen'.*freeze"),
        ({"model": MODEL.layers}, "an RBM, DBN or DBM"),
    ],
)
def test_bad_requests_are_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        deep.finetune(0, **{"model": MODEL, "x": X, "y": Y} | change)
