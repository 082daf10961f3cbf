"""Fine-tuning as pure functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array

from jaxunsup.core import devices, loop
from jaxunsup.core.checks import as_count, as_number
from jaxunsup.core.encoding import storable
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.deep.network import Network
from jaxunsup.deep.prediction import Classifier, network_of
from jaxunsup.deep.stack import Stack, as_stack
from jaxunsup.rbm import noise
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.exact import row_shares
from jaxunsup.rbm.settings import check_factory

N_RECORDS = 25
_ADAM = storable(optax.adam)


class Settings(Pytree, kw_only=True):
    """How to fine-tune. Numbers are leaves, so they vmap and never recompile.

    - `freeze`: train only the last layer, which is logistic regression on the features.
    - `epochs`: None gives 60, within 2,000 to 30,000 updates.
    - `optimizer`: a factory, `learning_rate -> transformation`.
    - `learning_rate`: the peak of a rate that rises over the first 5% of training and then falls
      linearly to 0. None suits Adam.
    - `keep_rate`, `visible_keep_rate`: of dropout on hidden units and inputs, unless frozen.
    - `smoothing`: the share of each label that is spread over all classes, unless frozen.
    """

    learning_rate: Any = None
    keep_rate: Any = 0.7
    visible_keep_rate: Any = 0.8
    smoothing: Any = 0.02
    optimizer: Callable[[Any], Any] = struct.field(pytree_node=False, default=_ADAM)
    epochs: int | None = struct.field(pytree_node=False, default=None)
    batch_size: int = struct.field(pytree_node=False, default=100)
    freeze: bool = struct.field(pytree_node=False, default=False)

    @property
    def rate(self) -> Any:
        if self.learning_rate is None:
            return 0.03 if self.freeze else 0.004
        return self.learning_rate

    def check(self) -> None:
        """On the host: refuse settings that are out of range."""
        as_count("batch_size", self.batch_size)
        as_number("learning_rate", self.rate, above=True)
        as_number("keep_rate", self.keep_rate, high=1.0, above=True)
        as_number("visible_keep_rate", self.visible_keep_rate, high=1.0, above=True)
        as_number("smoothing", self.smoothing, high=1.0)
        check_factory(self.optimizer)
        if self.epochs is not None:
            as_count("epochs", self.epochs)


class State(Pytree):
    """All that fine-tuning needs to go on. `loss` is a running mean of the training loss."""

    params: Any
    optimizer_state: Any
    loss: Array
    count: Array


@partial(jax.jit, static_argnames="n_classes")
def init(model: Any, n_classes: int, settings: Settings | None = None) -> State:
    """The state before the first `step`: the model's own weights, under a last layer of zeros."""
    settings, model = settings or Settings(), as_stack("model", model, Stack, traced=True)
    bottom = model.layers[0]
    row = jnp.zeros((1, bottom.n_columns), bottom.dtype)
    params = Network(model, n_classes).init(jax.random.key(0), row)["params"]
    optimizer_state = settings.optimizer(settings.rate).init(_free(params, settings))
    return State(params, optimizer_state, jnp.zeros((), bottom.dtype), jnp.zeros((), int))


@jax.jit
def step(
    key: Array,
    state: State,
    model: Any,
    batch: Array,
    labels: Array,
    settings: Settings | None = None,
    *,
    sample_weight: Any = None,
) -> tuple[State, Array]:
    """One update on the cross-entropy of a batch with labels 0, 1, ..., and that loss.

    >>> from jaxunsup.rbm import RBM
    >>> model = RBM(jnp.eye(2), jnp.zeros(2), jnp.zeros(2))
    >>> state, loss = step(jax.random.key(0), init(model, 2), model, jnp.eye(2), jnp.arange(2))
    >>> round(float(jnp.exp(loss)), 3)
    2.0
    """
    settings = settings or Settings()
    v, shares = devices.split(row_shares(batch, sample_weight, state.loss.dtype))
    rates = {"keep_rate": settings.keep_rate, "visible_keep_rate": settings.visible_keep_rate}
    network = network_of(model, state.params, **rates)
    targets = jax.nn.one_hot(labels, network.n_classes or 0, dtype=shares.dtype)
    targets = targets if settings.freeze else optax.smooth_labels(targets, settings.smoothing)

    def loss(free: Any) -> Array:
        variables = {"params": state.params | free}
        logits = network.apply(variables, v, not settings.freeze, rngs={"dropout": key})
        return matmul(shares, optax.softmax_cross_entropy(logits, targets))

    free = _free(state.params, settings)
    value, gradient = jax.value_and_grad(loss)(free)
    optimizer = settings.optimizer(settings.rate)
    change, optimizer_state = optimizer.update(gradient, state.optimizer_state, free)
    running = state.loss + (value - state.loss) / jnp.minimum(state.count + 1, 50)
    params = state.params | optax.apply_updates(free, change)
    return devices.whole((State(params, optimizer_state, running, state.count + 1), value))


def train(
    key: Array,
    model: Any,
    x: Any,
    labels: Any,
    n_classes: int,
    settings: Settings | None = None,
    *,
    sample_weight: Any = None,
) -> Classifier:
    """Fine-tune an RBM, DBN or DBM on rows x with labels 0, 1, ..., as a pure function.

    It vmaps over keys, models, sample weights, and every number in the settings.

    >>> from jaxunsup.deep import predict
    >>> from jaxunsup.rbm import RBM
    >>> model, x = RBM(jnp.eye(2), jnp.zeros(2), jnp.zeros(2)), jnp.eye(2)
    >>> predict(train(jax.random.key(0), model, x, jnp.array([1, 0]), 2), x).tolist()
    [1, 0]
    """
    model, data = as_stack("model", model, Stack, traced=True), Dataset.of(x, sample_weight)
    labels = jnp.asarray(labels)
    if labels.shape != data.rows.shape[:1]:
        raise ValueError(f"labels has shape {labels.shape}; it must be {data.rows.shape[:1]}.")
    outcome = _train(key, model, data, labels, n_classes, settings or Settings())
    return Classifier(model, outcome.state.params, outcome.history, outcome.status)


def run_epochs(
    key: Array,
    model: Stack,
    data: Dataset,
    labels: Array,
    n_classes: int,
    settings: Settings,
    run: Callable[..., loop.Outcome] = loop.run,
    score: Callable[[Any], dict[str, Any]] = lambda params: {},
) -> loop.Outcome:
    """The whole of fine-tuning, with `run` as the loop. `score(params)` adds to the history."""
    an_epoch = -(-data.n_rows // settings.batch_size)
    xp: Any = jnp if isinstance(an_epoch, jax.Array) else np
    length = xp.clip(60 * an_epoch, 2_000, xp.maximum(30_000, an_epoch))
    length = length if settings.epochs is None else settings.epochs * an_epoch
    stops = loop.even_stops(length, min(settings.epochs or N_RECORDS, N_RECORDS))
    settings = settings.replace(epochs=None)

    def observe(state: State) -> dict[str, Any]:
        return {"epoch": state.count / an_epoch, "loss": state.loss} | score(state.params)

    args = noise.stream(key, 0), model, data, labels, settings, length
    state = init(model, n_classes, settings)
    return run(_update, noise.stream(key, 1), state, stops, args, observe=observe, is_sound=_sound)


_train = jax.jit(run_epochs, static_argnums=4)


def _update(
    key: Array,
    state: State,
    batch_key: Array,
    model: Stack,
    data: Dataset,
    labels: Array,
    settings: Settings,
    length: Any,
) -> tuple[State, Array]:
    done = (state.count + 0.5).astype(state.loss.dtype) / length
    rate = (settings.rate * jnp.minimum(20 * done, (1 - done) / 0.95)).astype(done.dtype)
    index = data.indices(batch_key, state.count, settings.batch_size)
    settings = settings.replace(learning_rate=rate)
    return step(key, state, model, data.take(index), labels[index], settings)


@jax.jit
def _sound(state: State) -> Array:
    """A loss of 100 nats a row is as hopeless as an infinite one."""
    return (state.loss < 100) & jnp.isfinite(optax.tree.sum(state.params))


def _free(params: Any, settings: Settings) -> Any:
    return {"head": params["head"]} if settings.freeze else params
