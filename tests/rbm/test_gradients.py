import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxunsup import rbm
from jaxunsup.rbm.contrast import Batch
from tests.rbm import truth
from tests.rbm.truth import KEY, KINDS, flat


def assert_mean_is(gradients, expected):
    """Estimates, stacked along the first axis, average to within 4.5 standard errors."""
    table = np.hstack([np.reshape(x, (len(x), -1)) for x in jax.tree.leaves(gradients)])
    error = table.std(0) / len(table) ** 0.5
    assert error.max() < abs(expected).max() / 15
    np.testing.assert_array_less(abs(table.mean(0) - expected), 4.5 * error + 2e-4)


def data_for(model):
    return truth.draws(model.with_parameters(jax.tree.map(np.negative, model.parameters)), 10)


class Learned(rbm.Gaussian):
    """A user's own type, whose parameters take the general path."""


@pytest.mark.parametrize("kind", [*KINDS, "learned"])
def test_gradients_match_the_enumerated_likelihood(kind):
    model = truth.tiny("gaussian" if kind == "learned" else kind)
    if kind == "learned":
        model = model.replace(units=Learned(**vars(model.units)))
    v, weights = data_for(model), np.arange(10.0)
    leaves, tree = jax.tree.flatten(jax.device_get(model.parameters))

    def loss(shift):
        parts = np.split(shift, np.cumsum([leaf.size for leaf in leaves])[:-1])
        moved = [leaf + part.reshape(leaf.shape) for leaf, part in zip(leaves, parts, strict=True)]
        log_p = truth.log_p(model.with_parameters(tree.unflatten(moved)), v)
        return -np.average(log_p, weights=weights)

    expected = np.array([(loss(e) - loss(-e)) / 4e-3 for e in 2e-3 * np.eye(len(flat(leaves)))])
    assert_allclose(flat(rbm.exact_gradient(model, v, None, weights)), expected, atol=1e-4)
    estimate = jax.vmap(lambda key: rbm.cd_gradient(key, model, v, 40, None, weights))
    assert_mean_is(estimate(jax.random.split(KEY, 2000)), expected)


@pytest.mark.parametrize(
    "keep",
    [
        rbm.Keep(),
        rbm.Keep(hidden=0.6, visible=0.8),
        rbm.Keep(weights=0.7),
        rbm.Keep(hidden=0.6, weights=0.7, n_weight_masks=2),
    ],
)
def test_masked_gradient_matches_autodiff_over_every_mask(keep):
    model = truth.tiny(n_visible=3, n_hidden=2, scale=1.2, keep=keep)
    v, states = data_for(model), np.float32(truth.bits(3))
    masks, chances = zip(*truth.every_mask(model), strict=True)
    factors = [
        np.float32([np.broadcast_to(1 if x is None else x, shape) for x in xs])
        for xs, shape in [
            ([m.visible for m in masks], (1, 3)),
            ([m.hidden for m in masks], (1, 2)),
            ([m.weights for m in masks], (3, 2)),
        ]
    ]

    def loss(parameters, on_v, on_h, on_w):
        w, b, c, _ = parameters

        def log_f(v):
            x = on_h * (c[None] + (on_v * v) @ (on_w * w))
            return (on_v * v) @ b + jax.nn.softplus(x).sum(1)

        return jax.nn.logsumexp(log_f(states)) - log_f(v).mean()

    def expected_loss(parameters):
        return jnp.array(chances) @ jax.vmap(loss, (None, 0, 0, 0))(parameters, *factors)

    expected = flat(jax.jit(jax.grad(expected_loss))(model.parameters))
    keys = jax.random.split(KEY, 2000)
    assert_mean_is(jax.vmap(lambda key: rbm.cd_gradient(key, model, v, 40))(keys), expected)
    if keep.is_random:
        exact = jax.vmap(lambda key: rbm.exact_gradient(model, v, rbm.draw_mask(key, model, 10)))
        assert_mean_is(exact(keys), expected)


def test_keep_rate_1_equals_no_mask():
    model = truth.tiny()
    kept = model.replace(keep=rbm.Keep(visible=1.0, hidden=1.0, weights=1.0))
    gradients = (rbm.cd_gradient(KEY, each, data_for(model)) for each in (model, kept))
    assert_allclose(*map(flat, gradients), atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "sampler"),
    [
        ("bernoulli", rbm.Tempering()),
        ("replicated_softmax", rbm.Persistent()),
        ("gaussian", rbm.Persistent(n_steps=2)),
    ],
)
def test_persistent_chains_settle_on_the_exact_gradient(kind, sampler):
    model = truth.tiny(kind)
    v = data_for(model)
    if truth.length_of(model):
        v *= np.float32([1, 3, 1, 2, 5, 1, 2, 8, 1, 4])[:, None]
    v, shares = jnp.asarray(v), jnp.full(10, 0.1)
    first = rbm.init(KEY, v, 3, rbm.Settings(sampler=sampler, batch_size=10), start=model).particles

    def settle(key):
        def update(particles, key):
            return sampler.gradient(key, model, Batch.of(model, v, shares, rbm.Mask()), particles)[
                ::-1
            ]

        gradients = jax.lax.scan(update, first, jax.random.split(key, 300))[1]
        return jax.tree.map(lambda x: x[200:].mean(0), gradients)

    estimates = jax.jit(jax.vmap(settle))(jax.random.split(KEY, 100))
    assert_mean_is(estimates, flat(rbm.exact_gradient(model, v)))
