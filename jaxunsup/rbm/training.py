"""Whole runs of training, through every stage of a regularizer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxunsup.core import loop
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import ending, overall
from jaxunsup.rbm import noise, updates
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.regularizers import Regularizer, Terms, combine, members
from jaxunsup.rbm.scores import squared_errors
from jaxunsup.rbm.settings import Settings, as_units, n_updates
from jaxunsup.rbm.updates import State

Metrics = Callable[[Any], dict[str, Any]]

DEFAULT_RECORDS = 25
MOST_RECORDS = 500
_LARGEST_WEIGHT = 100.0


class Trained(Pytree):
    """The end of training.

    `history` has an entry for each epoch, or evenly spaced ones for the default budget and beyond
    500 epochs: "epoch", "stage", the "reconstruction_error" of a fixed batch, and any metrics.
    `status` is a `Status`. A run that diverged holds its last sound state.
    """

    model: Any
    history: Any
    status: Any
    sampler: Any
    learning_rate: Any

    def _summary(self) -> list[str]:
        last = self.history[-1] if isinstance(self.history, tuple) else self.history
        return [repr(self.model), *ending(self.status, last)]


def train(
    key: Array,
    x: Any,
    n_hidden: int,
    settings: Settings | None = None,
    *,
    visible: Any = "bernoulli",
    sample_weight: Any = None,
    start: RBM | None = None,
    first_fit: RBM | None = None,
    metrics: Metrics | None = None,
) -> Trained:
    """Train on x (rows, columns) through every stage, as a pure function.

    It vmaps over keys, sample weights, and every number in the settings. Training goes on from
    `start`, if given. A `first_fit` does the same, and takes the place of the unregularized stage.
    `metrics(model)` returns values for the history.

    >>> def run(rate):
    ...     return train(jax.random.key(0), jnp.eye(6), 4, Settings(learning_rate=rate, epochs=5))
    >>> jax.vmap(run)(jnp.array([0.01, 0.1])).model.weights.shape
    (2, 6, 4)
    """
    data, units = Dataset.of(x, sample_weight), as_units(visible)
    return _train(key, data, n_hidden, settings or Settings(), units, start, first_fit, metrics)


@partial(jax.jit, static_argnums=(2, 7))
def _train(
    key: Array,
    data: Dataset,
    n_hidden: int,
    settings: Settings,
    units: Any,
    start: RBM | None,
    first_fit: RBM | None,
    metrics: Metrics | None,
) -> Trained:
    model = updates.first_model(key, data, n_hidden, units, first_fit or start)
    return from_model(key, data, model, settings, first_fit is not None, metrics)


def from_model(
    key: Array,
    data: Dataset,
    model: RBM,
    settings: Settings,
    is_first_fit: bool = False,
    metrics: Metrics | None = None,
) -> Trained:
    """`train`, given the model to begin with."""
    return summarize(run_stages(key, data, model, settings, is_first_fit, metrics))


def run_stages(
    key: Array,
    data: Dataset,
    model: RBM,
    settings: Settings,
    is_first_fit: bool,
    metrics: Metrics | None,
    run: Callable[..., loop.Outcome] = loop.run,
    most_records: int = MOST_RECORDS,
    clustered: bool = False,
) -> list[loop.Outcome]:
    """Train each stage from the one before, with `run` as the loop. The stages share the budget."""
    parts = members(settings.regularizer)
    n_refits = max((part.n_refits for part in parts), default=0)
    # None is the first, unregularized fit.
    stages = [None] * (n_refits > 0 and not is_first_fit) + list(range(max(n_refits, 1)))
    total = n_updates(settings, data.n_rows, model)
    relative = total / n_updates(settings.replace(epochs=None), data.n_rows, model)
    length = -(-total // len(stages))
    n_records = -(-min(settings.epochs or DEFAULT_RECORDS, most_records) // len(stages))
    stops = loop.even_stops(length, n_records)

    outcomes: list[loop.Outcome] = []
    terms: dict[int, Terms] = {}
    for number, stage in enumerate(stages):
        for index, part in enumerate(parts):
            if stage is not None and stage < max(part.n_refits, 1):
                terms[index] = _terms(part, model, stage)
        now = settings.replace(epochs=None, regularizer=None if stage is None else parts)
        begin_key, batch_key, step_key = (noise.stream(key, 3 * number + i) for i in (1, 2, 3))
        combined = combine(*terms.values())
        state = updates.begin(begin_key, data, model, combined, now, relative, clustered)

        def observe(state: State, number: int = number) -> dict[str, Any]:
            record = _record(key, state, data, number, length, settings.batch_size)
            return record | (metrics(fitted(state)) if metrics else {})

        args = batch_key, data, now, length
        outcomes.append(
            run(_update, step_key, state, stops, args, observe=observe, is_sound=is_sound)
        )
        model = fitted(outcomes[-1].state)
    return outcomes


def summarize(outcomes: list[loop.Outcome]) -> Trained:
    """Join the stages. On the host their records are NumPy arrays, and stay so."""
    state = outcomes[-1].state
    xp: Any = np if isinstance(outcomes[-1].status, int) else jnp
    histories = [outcome.history for outcome in outcomes if outcome.history] or [{}]
    history = jax.tree.map(lambda *parts: xp.concatenate(parts), *histories)
    status = overall([outcome.status for outcome in outcomes])
    return Trained(fitted(state), history, status, state.sampler, state.learning_rate)


@jax.jit
def fitted(state: State) -> RBM:
    return state.fitted


@partial(jax.jit, static_argnums=2)
def _terms(part: Regularizer, model: RBM, stage: int) -> Terms:
    return part.terms(model, stage)


def _update(
    key: Array, state: State, batch_key: Array, data: Dataset, settings: Settings, length: Any
) -> tuple[State, updates.Info]:
    done, terms = state.count.astype(state.model.dtype) / length, state.terms
    rate = state.learning_rate * jnp.minimum(1, (1 - done) / settings.decay).astype(done.dtype)
    if terms.l1 is not None:  # W = 0 is a local optimum under any L1, and small weights fall in.
        state = state.replace(terms=terms.replace(l1=terms.l1 * jnp.minimum(1, 4 * done) ** 3))
    batch = data.batch(batch_key, state.count, settings.batch_size)
    state, info = updates.step(key, state, batch, settings.replace(learning_rate=rate))
    return state.replace(terms=terms), info


@jax.jit
def is_sound(state: State) -> Array:
    """Bounded gradients seldom reach infinity, so weights that saturate every unit count too."""
    weights, *others = jax.tree.leaves(state.model.parameters)
    return jnp.isfinite(sum(map(jnp.sum, others))) & (jnp.mean(weights**2) < _LARGEST_WEIGHT**2)


@jax.jit
def _record(
    key: Array, state: State, data: Dataset, stage: Any, length: Any, batch_size: Any
) -> dict[str, Array]:
    return {
        "epoch": (stage * length + state.count) / -(-data.n_rows // batch_size),
        "stage": stage,
        "reconstruction_error": squared_errors(state.fitted, data.batch(key, 0, 128)).mean(),
    }
