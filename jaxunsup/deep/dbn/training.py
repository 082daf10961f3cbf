"""Greedy training: each layer is an RBM on the mask-averaged means of the one below (eq. 22)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jaxtyping import Array

from jaxunsup.core.checkpoints import journal_for
from jaxunsup.core.checks import as_key
from jaxunsup.core.failures import salvage
from jaxunsup.core.status import overall
from jaxunsup.deep import options
from jaxunsup.deep.dbn.model import DBN, mirrored, through
from jaxunsup.deep.stack import as_stack
from jaxunsup.rbm import inputs, noise, updates
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.driving import Trainer
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.settings import Settings, as_units
from jaxunsup.rbm.training import Metrics, Trained, from_model
from jaxunsup.rbm.units import Bernoulli, Units

LayerTrainer = Callable[[Sequence[RBM]], Callable[[Array, Dataset, RBM, Settings], Trained]]
"""Given the layers below, a function that trains the next one."""


def fit(
    key: Any,
    x: Any,
    sizes: Any,
    *,
    visible: Any = None,
    sample_weight: Any = None,
    validation: Any = None,
    start: Any = None,
    metrics: Metrics | None = None,
    checkpoint: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Trained:
    """Train a DBN on x (rows, columns), with `sizes` units in its hidden layers from the bottom up.

    The options are those of `rbm.fit`. Each of the `settings` (`regularizer`, `epochs`, and the
    other fields of `rbm.Settings`) is one value for all layers, or a dictionary by layer number.

    The layers of `start`, an RBM or DBN, stay as they are, and new ones are trained above them.
    One from `add_layer` is trained too, from its mirrored weights.

    The result's `history`, `sampler` and `learning_rate` have an entry for each layer trained.

    >>> import numpy as np
    >>> fit(0, np.eye(6), (4, 4), epochs={0: 3, 1: 2}).history[1]["epoch"].tolist()
    [1.0, 2.0]
    """
    key, sizes = as_key(key), options.as_sizes(sizes)
    each = options.checked_settings(settings, len(sizes))
    start = None if start is None else as_stack("start", start, DBN)
    given = start.layers[0] if start else None
    data, units, n_visible = inputs.training_data(x, visible, given, sample_weight)
    options.check_sizes((n_visible, *sizes), each, data)
    held_out = inputs.validation_data(validation, data, units)

    def trainer(below: Sequence[RBM]) -> Trainer:
        rows = held_out and through(below, held_out)
        return Trainer(journal, rows, metrics, progress, f"Layer {len(below)}")

    job = key, data, sizes, units, start, each, held_out
    with journal_for(checkpoint, "dbn", *job) as journal:
        return greedy(key, data, sizes, each, units, start, trainer)


def train(
    key: Array,
    x: Any,
    sizes: Sequence[int],
    settings: Any = None,
    *,
    visible: Any = "bernoulli",
    sample_weight: Any = None,
    start: Any = None,
    metrics: Metrics | None = None,
) -> Trained:
    """`fit` as a pure function, with one `rbm.Settings` or a dictionary of them by layer number.

    It vmaps over keys, sample weights, and every number in the settings.

    >>> run = lambda key: train(key, jax.numpy.eye(6), (4, 3), Settings(epochs=2)).model
    >>> jax.vmap(run)(jax.random.split(jax.random.key(0), 5)).layers[1].weights.shape
    (5, 4, 3)
    """
    sizes = options.as_sizes(sizes)
    start = None if start is None else as_stack("start", start, DBN, traced=True)
    data, each = Dataset.of(x, sample_weight), options.layer_settings(settings, len(sizes))
    return _train(key, data, sizes, each, as_units(visible), start, metrics)


@partial(jax.jit, static_argnums=(2, 6))
def _train(
    key: Array,
    data: Dataset,
    sizes: tuple[int, ...],
    settings: Sequence[Settings],
    units: Units,
    start: DBN | None,
    metrics: Metrics | None,
) -> Trained:
    trainer = partial(from_model, metrics=metrics)
    return greedy(key, data, sizes, settings, units, start, lambda below: trainer)


def greedy(
    key: Array,
    data: Dataset,
    sizes: tuple[int, ...],
    settings: Sequence[Settings],
    units: Units,
    start: DBN | None,
    trainer: LayerTrainer,
) -> Trained:
    """Train each layer above those that `start` has settled."""
    settled = () if start is None else _settled_layers(start, sizes)
    fits: list[Trained] = []

    def joined(last: Trained | None = None) -> Any:
        begun = [*fits, last] if last else fits
        if not begun:
            return None
        models, histories, statuses, samplers, rates = zip(
            *((f.model, f.history, f.status, f.sampler, f.learning_rate) for f in begun),
            strict=True,
        )
        return Trained(DBN((*settled, *models)), histories, overall(statuses), samplers, rates)

    for number in range(len(settled), len(sizes)):
        with salvage(joined), options.naming(number):
            below = (*settled, *(done.model for done in fits))
            layer_key, rows = noise.stream(key, number), through(below, data)
            mirror = mirrored(below[-1]) if start and number < len(start.layers) else None
            own = Bernoulli() if number else units
            model = updates.first_model(layer_key, rows, sizes[number], own, mirror)
            fits.append(trainer(below)(layer_key, rows, model, settings[number]))
    return joined()


def _settled_layers(start: DBN, sizes: tuple[int, ...]) -> Sequence[RBM]:
    if len(sizes) <= start.n_trained:
        raise ValueError(
            f"sizes is {sizes}, but start already has {start.sizes[: start.n_trained]}; "
            "list those, and then the layers to add."
        )
    least = list(start.sizes)
    for number, size in enumerate(sizes[: len(least)]):
        is_settled = number < start.n_trained
        if not is_settled and number > 1:  # It mirrors a layer whose inputs may have been widened.
            least[number] = sizes[number - 2]
        if size < least[number] or (is_settled and size > least[number]):
            raise ValueError(
                f"Layer {number} has {size} units in sizes, but {least[number]} in start; "
                + ("they must agree." if is_settled else "ask for at least as many.")
            )
    return start.layers[: start.n_trained]
