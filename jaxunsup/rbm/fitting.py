"""The front door to training."""

from typing import Any

from jaxunsup.core.checkpoints import journal_for
from jaxunsup.core.checks import as_count, as_key
from jaxunsup.rbm import inputs, updates
from jaxunsup.rbm.driving import Trainer, check_size
from jaxunsup.rbm.settings import Settings, rmsprop
from jaxunsup.rbm.training import Metrics, Trained


def fit(
    key: Any,
    x: Any,
    n_hidden: Any,
    *,
    visible: Any = None,
    regularizer: Any = None,
    epochs: Any = None,
    batch_size: Any = 100,
    learning_rate: Any = None,
    decay: Any = 1.0,
    optimizer: Any = rmsprop,
    sampler: Any = None,
    centred: bool = True,
    averaged: bool = True,
    sample_weight: Any = None,
    validation: Any = None,
    start: Any = None,
    first_fit: Any = None,
    metrics: Metrics | None = None,
    checkpoint: Any = None,
    progress: bool = True,
) -> Trained:
    """Train an RBM with `n_hidden` units on x (rows, columns), dense or SciPy sparse.

    `visible` is "bernoulli" (the default), "gaussian", "replicated_softmax", "categorical" or a
    `Units` object. `Settings` describes `regularizer` to `averaged`, and `train` describes `start`,
    `first_fit` and `metrics`.

    With `validation` rows, the history has their log-likelihood at up to 25 points. A stage stops
    once that has clearly fallen, and hands on its last model from before the fall.

    With a path as `checkpoint`, the same call takes up where an earlier one was stopped or killed.

    A learning rate that diverges raises `DivergedError`, and Ctrl-C raises KeyboardInterrupt. Both
    carry the work so far as `result`: in a notebook, `sys.last_value.result`.

    >>> import numpy as np
    >>> trained = fit(0, np.eye(6), 4, epochs=3)
    >>> trained.model.weights.shape, trained.history["epoch"].tolist()
    ((6, 4), [1.0, 2.0, 3.0])
    """
    key, n_hidden = as_key(key), as_count("n_hidden", n_hidden)
    settings = Settings.checked(
        regularizer=regularizer,
        learning_rate=learning_rate,
        decay=decay,
        sampler=sampler,
        optimizer=optimizer,
        epochs=epochs,
        batch_size=batch_size,
        centred=centred,
        averaged=averaged,
    )
    if start is not None and first_fit is not None:
        raise ValueError("start and first_fit were both given; pass one, as each is the start.")
    given = None
    if start is not None or first_fit is not None:
        given = inputs.as_model("first_fit" if start is None else "start", start or first_fit)
    data, units, n_visible = inputs.training_data(x, visible, given, sample_weight)
    check_size("n_hidden", n_visible, n_hidden, settings, data)
    model = updates.first_model(key, data, n_hidden, units, given)
    held_out, is_first_fit = inputs.validation_data(validation, data, units), first_fit is not None
    job = key, data, n_hidden, units, given, is_first_fit, settings, held_out
    with journal_for(checkpoint, "rbm", *job) as journal:
        trainer = Trainer(journal, held_out, metrics, progress)
        return trainer(key, data, model, settings, is_first_fit)
