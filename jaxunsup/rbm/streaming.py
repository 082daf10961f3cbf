"""Training on rows as they arrive: one update for each full batch, however they are split."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy import sparse

from jaxunsup.core import loop
from jaxunsup.core.checks import Rows
from jaxunsup.core.failures import diverged
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import inputs, noise, training, updates
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.driving import check_size
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.settings import Settings, as_units
from jaxunsup.rbm.softmax import Categorical
from jaxunsup.rbm.units import Gaussian, Units
from jaxunsup.rbm.updates import Info, State


class Stream(Pytree):
    """Any model to `start` from, the settings, the rows that wait for a batch, and the state."""

    key: Any
    start: RBM | None
    settings: Settings
    waiting: Any = None
    state: State | None = None

    @property
    def model(self) -> RBM:
        return training.fitted(self.state)


def feed(stream: Stream, x: Rows, n_hidden: int, visible: Any, settings: Settings) -> Stream:
    """The stream after rows x. Until a batch is full, its model only has the biases of the rows.

    New settings, other than a new learning rate, begin a new stage from the model so far.
    """
    if stream.state is not None and stream.state.count and _differ(settings, stream.settings):
        stream = Stream(noise.stream(stream.key, 4), stream.model, settings, stream.waiting)
    state, size = stream.state, settings.batch_size
    if stream.waiting is not None and stream.waiting.shape[0]:
        is_sparse = sparse.issparse(x) or sparse.issparse(stream.waiting)
        parts = [stream.waiting, x]
        x = sparse.vstack([*map(sparse.csr_array, parts)]) if is_sparse else np.vstack(parts)
    if state is None or not state.count:
        state = _begin(stream, x, n_hidden, as_units(visible), settings)
    if state.model.n_hidden != n_hidden:
        raise ValueError(
            f"The stream began with {state.model.n_hidden} hidden units, not {n_hidden}; "
            "call fit, or start a new estimator."
        )
    rows = inputs.rows_for("x", x, state.model)
    if state.model.units.replicated:
        rows = rows[np.flatnonzero(rows.sum(1))]
    n_batches, first = rows.shape[0] // size, int(state.count)
    if n_batches:
        data = inputs.as_dataset(
            "x", rows[: n_batches * size], state.model.units, None, state.model.dtype
        )
        key, args = noise.stream(stream.key, 3), (data, first, settings)
        state = loop.advance(_update, key, state, first, first + n_batches, args)
        if not training.is_sound(state):
            rate = settings.learning_rate or state.learning_rate
            raise diverged(0, size, size, rate, stream.model if first else None)
    return stream.replace(waiting=rows[n_batches * size :].copy(), state=state, settings=settings)


def _begin(stream: Stream, x: Rows, n_hidden: int, units: Units, settings: Settings) -> State:
    """Units that take their scales or categories from the data get all the rows there are."""
    seen = x if isinstance(units, Gaussian | Categorical) else x[: settings.batch_size]
    data, units, n_visible = inputs.training_data(seen, units, stream.start, None)
    check_size("n_components", n_visible, n_hidden, settings, data)
    model = updates.first_model(stream.key, data, n_hidden, units, stream.start)
    if stream.start is None and isinstance(model.units, Gaussian):
        # A column that has not varied yet may do so later, most likely on the scale of the others.
        spread, varies = np.asarray(model.units.spread), (seen.max(0) != seen.min(0))
        varies = np.ravel(varies.toarray() if sparse.issparse(varies) else varies)
        spread = np.where(varies, spread, np.median(spread[varies]) if varies.any() else spread)
        model = model.replace(units=model.units.replace(spread=spread))
    return updates.init(stream.key, data, n_hidden, settings, start=model)


def _differ(a: Settings, b: Settings) -> bool:
    one: Any
    first, one = jax.tree.flatten(a.replace(learning_rate=None))
    second, other = jax.tree.flatten(b.replace(learning_rate=None))
    return one != other or not all(map(np.array_equal, first, second, strict=True))


def _update(
    key: jax.Array, state: State, data: Dataset, first: Array, settings: Settings
) -> tuple[State, Info]:
    index = (state.count - first) * settings.batch_size + jnp.arange(settings.batch_size)
    return updates.step(key, state, data.take(index), settings)
