"""The state of training, and one update of it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxunsup.core import devices
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import gibbs, noise
from jaxunsup.rbm.arrays import gated, like
from jaxunsup.rbm.contrast import Batch
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.exact import row_shares
from jaxunsup.rbm.gradients import Particles, Sampler
from jaxunsup.rbm.growth import perturb_idle_units, small_weights, widen
from jaxunsup.rbm.masks import draw_mask
from jaxunsup.rbm.model import RBM, Mask, Parameters
from jaxunsup.rbm.penalties import penalized
from jaxunsup.rbm.regularizers import Regularizer, Terms, combine, members
from jaxunsup.rbm.settings import Settings, as_units, default_learning_rate, default_sampler
from jaxunsup.rbm.units import Units

_OFFSET_RATE = 0.02
_AVERAGE_POWER = 9


class State(Pytree):
    """All that training needs to go on.

    The offsets are running means of both layers, for centring. `terms` holds the penalty
    strengths, while the model holds the keep rates.
    """

    model: RBM
    average: Parameters | None
    optimizer_state: Any
    sampler: Sampler
    particles: Particles
    visible_offset: Array
    hidden_offset: Array
    terms: Terms
    learning_rate: Array
    count: Array

    @property
    def fitted(self) -> RBM:
        """The model to use: the running mean of `model`, with its zeros."""
        if self.average is None:
            return self.model
        weights = jnp.where(self.model.weights == 0, 0, self.average.weights)
        return self.model.with_parameters(self.average._replace(weights=weights))


class Info(Pytree):
    """Diagnostics of an update: the batch's mean hidden activity, and the gradient's norm."""

    activity: Array
    gradient_norm: Array


def init(
    key: Array,
    x: Any,
    n_hidden: int,
    settings: Settings | None = None,
    *,
    visible: Any = "bernoulli",
    sample_weight: Any = None,
    start: RBM | None = None,
) -> State:
    """The state before the first `step`, for data x (rows, columns).

    A new model has small random weights and the visible biases of the data. A given `start` is
    widened to `n_hidden`, and also serves as the first fit of a regularizer that needs one.

    >>> init(jax.random.key(0), jnp.eye(6), 4).model.weights.shape
    (6, 4)
    """
    settings = (settings or Settings()).replace(epochs=None)
    parts = members(settings.regularizer)
    if start is None and any(part.n_refits for part in parts):
        raise ValueError("This regularizer needs a first fit; pass one as start, or use rbm.train.")
    data = Dataset.of(x, sample_weight)
    model = first_model(key, data, n_hidden, as_units(visible), start)
    return begin(key, data, model, combine(*(part.terms(model, 0) for part in parts)), settings)


@partial(jax.jit, static_argnames="n_hidden")
def first_model(key: Array, data: Dataset, n_hidden: int, units: Units, start: RBM | None) -> RBM:
    """A new model for the data, or `start` with `n_hidden` units that are all able to learn."""
    key = noise.stream(key, 0)
    if start is not None:
        return perturb_idle_units(key, widen(start, n_hidden))
    units = units.adapted(data.average)
    bias = units.base_bias(data.average(units.encode), data.n_rows)
    weights = small_weights(key, (len(bias), n_hidden), data.dtype)
    return RBM(weights, bias, jnp.zeros(n_hidden, data.dtype), units)


@partial(jax.jit, static_argnames="clustered")
def begin(
    key: Array,
    data: Dataset,
    model: RBM,
    terms: Terms,
    settings: Settings,
    length: Any = 1.0,
    clustered: bool = False,
) -> State:
    """The state at the start of a stage. A model's own keep rates stay unless others are given.

    `length` is for `default_learning_rate`, and `clustered` for `default_sampler`.
    """
    support = combine(terms, Terms(support=model.support)).support
    model = model.replace(
        weights=gated(model.weights, support),
        keep=terms.keep if terms.keep.is_random else model.keep,
        support=support,
    )
    mean = data.average(model.encode)
    built_in = model.units.built_in_l2(model.units.size(mean), model.n_hidden)
    terms = combine(Terms(l1=terms.l1, l2=terms.l2), Terms(l2=built_in))
    t = model.encode(data.batch(noise.stream(key, 1), 0, settings.batch_size))
    inputs, size = gibbs.chains_at(model, t).inputs, model.units.size(t)
    offset = t.sum(0) / jnp.maximum(size.sum(), 1)
    rate = settings.learning_rate
    if rate is None:
        deviation = abs(t - size[:, None] * offset[None]).sum() / len(t)
        rate = default_learning_rate(deviation, model, length)
    sampler = settings.sampler or default_sampler(model, clustered)
    hidden = gibbs.sample_hidden(noise.stream(key, 2), inputs)
    base_bias = model.units.base_bias(mean, data.n_rows).astype(model.dtype)
    return State(
        model=model,
        average=model.parameters if settings.averaged else None,
        optimizer_state=_optimizer(settings, rate, terms).init(model.parameters),
        sampler=sampler,
        particles=sampler.start(hidden, base_bias),
        visible_offset=offset,
        hidden_offset=jax.nn.sigmoid(inputs).mean(0),
        terms=terms,
        learning_rate=jnp.asarray(rate, model.dtype),
        count=jnp.zeros((), int),
    )


@jax.jit
def step(
    key: Array,
    state: State,
    batch: Array,
    settings: Settings | None = None,
    *,
    sample_weight: Any = None,
    mask: Mask | None = None,
) -> tuple[State, Info]:
    """One update on a batch (batch_size, columns), with the settings that `init` was given.

    It takes their learning rate as it is, with no decay. With no `mask`, it draws one at the
    model's keep rates. Fill a short batch with rows of weight 0.

    >>> key, x, settings = jax.random.key(0), jnp.eye(6), Settings(batch_size=6)
    >>> state, info = step(key, init(key, x, 4, settings), x, settings)
    >>> round(float(info.activity), 1)
    0.5
    """
    settings, model = settings or Settings(), state.model
    v, shares = row_shares(batch, sample_weight, model.dtype)
    if (chains := state.particles.hidden) is not None and chains.shape[-2] != len(v):
        raise ValueError(
            f"batch has {len(v)} rows, but batch_size was {chains.shape[-2]} at init; match them."
        )
    v, particles = devices.split(v), state.particles.replace(hidden=devices.split(chains, -2))
    mask = mask or draw_mask(noise.stream(key, 0), model, len(v))
    seen = Batch.of(model, v, shares, mask)
    gradient, particles = state.sampler.gradient(noise.stream(key, 1), model, seen, particles)
    for part in members(settings.regularizer):
        gradient = _add_penalty(gradient, part, model, seen.v, shares)

    activity = matmul(shares, gated(jax.nn.sigmoid(seen.data.inputs), mask.hidden))
    if settings.centred:
        gradient = _centre(gradient, state)
    gradient = gradient._replace(weights=gated(gradient.weights, model.support))
    rate = state.learning_rate if settings.learning_rate is None else settings.learning_rate
    change, optimizer_state = _optimizer(settings, rate, state.terms).update(
        gradient, state.optimizer_state, model.parameters
    )
    change = change._replace(weights=gated(change.weights, model.support))
    if settings.centred:
        change = _uncentre(change, state)
        state = _follow_means(state, seen.data.statistics, activity, shares)

    model = model.with_parameters(optax.apply_updates(model.parameters, change))
    if state.average is not None:  # Update n counts in proportion to n^power.
        newest = (_AVERAGE_POWER + 1) / (_AVERAGE_POWER + 1 + state.count.astype(model.dtype))
        average = optax.incremental_update(model.parameters, state.average, newest)
        state = state.replace(average=average)
    state = state.replace(
        model=model, optimizer_state=optimizer_state, particles=particles, count=state.count + 1
    )
    return devices.whole((state, Info(activity.mean(), optax.tree.norm(gradient))))


def _optimizer(settings: Settings, rate: Any, terms: Terms) -> optax.GradientTransformation:
    return penalized(settings.optimizer(rate), l1=terms.l1, l2=terms.l2)


def _add_penalty(
    gradient: Parameters, part: Regularizer, model: RBM, v: Array, shares: Array
) -> Parameters:
    if not part.has_penalty:
        return gradient
    extra = jax.grad(lambda p: part.penalty(model.with_parameters(p), v, shares))(model.parameters)
    return jax.tree.map(jnp.add, gradient, extra)


def _centre(gradient: Parameters, state: State) -> Parameters:
    """The gradient in the coordinates where the energy couples t - offset with h - offset."""
    shift = jnp.outer(state.visible_offset, gradient.hidden_bias)
    shift += jnp.outer(gradient.visible_bias, state.hidden_offset)
    return gradient._replace(weights=gradient.weights - gated(shift, state.model.keep.weights))


def _uncentre(change: Parameters, state: State) -> Parameters:
    """A change in those coordinates, as a change of the model's own parameters."""
    weights = gated(change.weights, state.model.keep.weights)
    return change._replace(
        visible_bias=change.visible_bias
        - matmul(weights, state.sampler.gain * state.hidden_offset),
        hidden_bias=change.hidden_bias - matmul(state.visible_offset, weights),
    )


def _follow_means(state: State, t: Array, activity: Array, shares: Array) -> State:
    size = matmul(shares, state.model.units.size(t))
    visible = matmul(shares, gated(t, state.model.keep.visible)) / jnp.maximum(size, 1)
    rate = like(size, _OFFSET_RATE) * shares.sum()
    return state.replace(
        visible_offset=state.visible_offset + rate * (visible - state.visible_offset),
        hidden_offset=state.hidden_offset + rate * (activity - state.hidden_offset),
    )
