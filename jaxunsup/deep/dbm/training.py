"""Joint training of a DBM: mean field for the data, and the RBM's samplers for the model."""

from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array

from jaxunsup.core.checkpoints import journal_for
from jaxunsup.core.checks import as_count, as_key
from jaxunsup.core.failures import salvage
from jaxunsup.deep import options
from jaxunsup.deep.dbm.layerwise import layerwise
from jaxunsup.deep.dbm.model import DBM, N_ITERATIONS, check_bottom, fold, unfold
from jaxunsup.deep.dbm.pretraining import assemble, doubled
from jaxunsup.deep.dbn.training import greedy
from jaxunsup.deep.stack import as_stack
from jaxunsup.rbm import inputs, noise, training, updates
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.driving import Trainer, check_size
from jaxunsup.rbm.model import RBM, Mask
from jaxunsup.rbm.settings import Settings
from jaxunsup.rbm.training import Metrics, Trained
from jaxunsup.rbm.updates import Info, State


def fit(
    key: Any,
    x: Any,
    sizes: Any,
    *,
    visible: Any = None,
    regularizer: Any = None,
    pretraining: Any = None,
    n_iterations: Any = None,
    sample_weight: Any = None,
    validation: Any = None,
    start: Any = None,
    metrics: Metrics | None = None,
    checkpoint: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Trained:
    """Pre-train a DBM on x (rows, columns) with `sizes` hidden units, and then train it jointly.

    The options are those of `rbm.fit`. `settings` are fields of `rbm.Settings`, such as `epochs`,
    for both phases, and `pretraining` overrides them for the first. `regularizer` is one for all
    layers, or a dictionary by layer number. A DBM as `start` takes the place of pre-training.

    `n_iterations` is the number of mean-field iterations, 5 by default. The history, `metrics` and
    `validation`, which scores the variational bound, are those of joint training.

    >>> import numpy as np
    >>> fit(0, np.eye(6), (4, 3), epochs=2, pretraining={"epochs": 1}).model.sizes
    (4, 3)
    """
    key, sizes = as_key(key), options.as_sizes(sizes, 2)
    joint = Settings.checked(**settings).replace(regularizer=regularizer)
    if not isinstance(pretraining, dict | None):
        raise TypeError(
            f"pretraining must be a dictionary of settings, such as {{'epochs': 5}}, got "
            f"{pretraining!r}; to skip that phase, pass a DBM as start."
        )
    greedy_options = {**settings, "regularizer": regularizer, **(pretraining or {})}
    each = doubled(options.checked_settings(greedy_options, len(sizes)))
    options.checked_settings({"regularizer": regularizer}, len(sizes))
    start = None if start is None else _checked_start(start, sizes)
    if n_iterations is None:
        n_iterations = start.n_iterations if start else N_ITERATIONS
    n_iterations = as_count("n_iterations", n_iterations)
    given = start.layers[0] if start else None
    data, units, n_visible = inputs.training_data(x, visible, given, sample_weight)
    check_bottom(units)
    check_size("sizes", n_visible + sum(sizes[1::2]), sum(sizes[::2]), joint, data)
    held_out = inputs.validation_data(validation, data, units)

    def pretrainer(below: Sequence[RBM]) -> Trainer:
        return Trainer(journal, progress=progress, label=f"Pre-training layer {len(below)}")

    job = key, data, sizes, units, start, each, joint, n_iterations, held_out
    with journal_for(checkpoint, "dbm", *job) as journal:
        pretrained = None
        if start is None:
            pretrained = greedy(noise.stream(key, 0), data, sizes, each, units, None, pretrainer)
        with salvage(lambda trained: _unfolded(trained) if trained else pretrained):
            start = assemble(pretrained.model.layers, n_iterations) if pretrained else start
            folded = fold(start.replace(n_iterations=n_iterations))
            trainer = Trainer(journal, held_out, _on_folded(metrics), progress, "Joint training")
            trained = trainer(noise.stream(key, 1), data, folded, layerwise(joint, folded.widths))
            return _unfolded(trained)


def train(
    key: Array,
    x: Any,
    model: DBM,
    settings: Settings | None = None,
    *,
    sample_weight: Any = None,
    metrics: Metrics | None = None,
) -> Trained:
    """Train `model` jointly on x, as a pure function that vmaps as `rbm.train` does.

    >>> from jaxunsup.deep.dbm import pretrain
    >>> key, x, settings = jax.random.key(0), jax.numpy.eye(6), Settings(epochs=2)
    >>> train(key, x, pretrain(key, x, (4, 3), settings), settings).model.sizes
    (4, 3)
    """
    model, data = as_stack("model", model, DBM, traced=True), Dataset.of(x, sample_weight)
    return _train(key, data, model, settings or Settings(), metrics)


@jax.jit(static_argnums=4)
def _train(
    key: Array, data: Dataset, model: DBM, settings: Settings, metrics: Metrics | None
) -> Trained:
    folded = fold(model)
    settings = layerwise(settings, folded.widths)
    trained = training.from_model(key, data, folded, settings, metrics=_on_folded(metrics))
    return _unfolded(trained)


def init(
    key: Array, x: Any, model: DBM, settings: Settings | None = None, *, sample_weight: Any = None
) -> State:
    """The state before the first `step` of joint training. `unfold(state.fitted)` is its DBM."""
    folded = fold(as_stack("model", model, DBM, traced=True))
    settings = layerwise(settings or Settings(), folded.widths)
    return updates.init(
        key, x, folded.n_hidden, settings, sample_weight=sample_weight, start=folded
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
    """One joint update, as `rbm.step`. One mask serves mean field and the chains.

    >>> layer = RBM(jax.numpy.eye(6), jax.numpy.zeros(6), jax.numpy.zeros(6))
    >>> key, x, settings = jax.random.key(0), jax.numpy.eye(6), Settings(batch_size=6)
    >>> state, info = step(key, init(key, x, DBM((layer, layer)), settings), x, settings)
    >>> unfold(state.fitted).sizes
    (6, 6)
    """
    folded: Any = state.model
    settings = layerwise(settings or Settings(), folded.widths)
    return updates.step(key, state, batch, settings, sample_weight=sample_weight, mask=mask)


def _checked_start(start: Any, sizes: tuple[int, ...]) -> DBM:
    start = as_stack("start", start, DBM)
    if len(sizes) != len(start.sizes):
        raise ValueError(f"sizes has {len(sizes)} layers, but start has {len(start.sizes)}.")
    for number, (size, has) in enumerate(zip(sizes, start.sizes, strict=True)):
        if size != has:
            raise ValueError(
                f"Layer {number} has {size} units in sizes, but {has} in start; they must agree."
            )
    return start


def _on_folded(metrics: Metrics | None) -> Metrics | None:
    return metrics and (lambda folded: metrics(unfold(folded)))


def _unfolded(trained: Trained) -> Trained:
    return trained.replace(model=unfold(trained.model))
