"""The front door to fine-tuning."""

import numbers
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxunsup.core import loop
from jaxunsup.core.checkpoints import journal_for
from jaxunsup.core.checks import Rows, as_key, as_number, check_fields
from jaxunsup.core.failures import diverged, salvage
from jaxunsup.core.memory import check_memory
from jaxunsup.core.padding import pad_rows
from jaxunsup.deep.classifier import Settings, run_epochs
from jaxunsup.deep.prediction import Classifier, probabilities
from jaxunsup.deep.stack import Stack, as_stack
from jaxunsup.rbm import inputs
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.model import RBM

PATIENCE = 8


def finetune(
    key: Any,
    model: Any,
    x: Any,
    y: Any,
    *,
    validation: Any = 0.1,
    sample_weight: Any = None,
    checkpoint: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Classifier:
    """Train a classifier of rows x with labels y, starting from an RBM, DBN or DBM.

    Labels are any integers or strings, and the rows need not be those of pre-training. `settings`
    are the fields of `classifier.Settings`, such as `epochs` and `freeze`. `sample_weight` and
    `checkpoint` are as in `rbm.fit`.

    `validation` is a share of each class to hold out, a pair (x, y), or None. Training stops once
    its accuracy has clearly fallen, and returns the last network from before the fall.

    >>> from jaxunsup.deep import predict
    >>> model, x = RBM(np.eye(2), np.zeros(2), np.zeros(2)), np.eye(2)
    >>> predict(finetune(0, model, x, ["left", "right"]), x).tolist()
    ['left', 'right']
    """
    key, model = as_key(key), as_stack("model", model, Stack)
    check_fields(Settings, settings)
    chosen, bottom = Settings(**settings), model.layers[0]
    chosen.check()
    rows = inputs.rows_for("x", x, bottom)
    weights = inputs.row_weights("x", rows, bottom.units, sample_weight)
    classes, codes = _classes(_as_labels("y", y, len(weights)), weights)
    n_weights = sum(layer.weights.size for layer in model.layers) + model.sizes[-1] * len(classes)
    entries = 14 * n_weights + 8 * chosen.batch_size * (bottom.n_visible + sum(model.sizes))
    check_memory(
        "Fine-tuning", bottom.dtype.itemsize * entries, "lower batch_size, or use a smaller model"
    )

    weights, held_out = _split(key, validation, bottom, rows, weights, classes, codes)
    data, labels = _labelled("x", rows, codes, weights, bottom)
    score: Any = partial(_score, model, *held_out) if held_out else lambda params: {}
    patience = PATIENCE if held_out else None
    run = partial(loop.drive, patience=patience, progress=progress, label="Fine-tuning")

    def result(outcome: Any) -> Any:
        return outcome and Classifier(
            model, outcome.state.params, outcome.history, outcome.status, tuple(classes.tolist())
        )

    job = key, model, data, labels, classes, chosen, held_out
    with salvage(result), journal_for(checkpoint, "finetune", *job) as journal:
        run = partial(run, journal=journal)
        outcome = run_epochs(key, model, data, labels, len(classes), chosen, run, score)
        if outcome.status == loop.Status.DIVERGED:
            raise diverged(outcome.count, data.n_rows, int(chosen.batch_size), chosen.rate, outcome)
    return result(outcome)


def _as_labels(name: str, y: Any, n_rows: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {labels.shape}, but layer 0 gets {n_rows} rows; give a label a row."
        )
    if labels.dtype.kind in "OU":  # NumPy would turn a NaN or a number among strings into text.
        values = np.asarray(y, object).ravel().tolist()
        kind = str if isinstance(values[0], str) else numbers.Real
        bad = np.array([not isinstance(value, kind) for value in values])
        labels = np.array(values, object if bad.any() else None)
    if labels.dtype.kind != "O":
        labels = labels.ravel()
        bad = labels % 1 != 0 if labels.dtype.kind == "f" else np.zeros(n_rows, bool)
    if bad.any():
        raise ValueError(
            f"{name} has {labels[bad].tolist()[0]!r} at row {bad.argmax()}; labels must be all "
            "integers or all strings, so drop the rows that have none."
        )
    return labels


def _classes(labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes = np.unique(labels[weights > 0])
    if len(classes) < 2:
        raise ValueError(
            f"y has only the class {classes.tolist()[0]!r}, but the last layer needs at least 2."
        )
    return classes, np.searchsorted(classes, labels)


def _split(
    key: jax.Array,
    validation: Any,
    bottom: RBM,
    rows: Rows,
    weights: np.ndarray,
    classes: np.ndarray,
    codes: np.ndarray,
) -> tuple[np.ndarray, tuple[Dataset, jax.Array] | None]:
    """The weights of the rows to train on, and any validation data."""
    if isinstance(validation, tuple | list) and len(validation) == 2:
        rows = inputs.rows_for("validation", validation[0], bottom)
        labels = _as_labels("validation[1]", validation[1], rows.shape[0])
        if not (known := np.isin(labels, classes)).all():
            raise ValueError(
                f"validation has the label {labels[~known].tolist()[0]!r}, which y lacks; "
                "the last layer has an output only for each class of y."
            )
        own = inputs.row_weights("validation", rows, bottom.units, None)
        return weights, _labelled("validation", rows, np.searchsorted(classes, labels), own, bottom)
    if not isinstance(validation, numbers.Real | None):
        raise TypeError("validation must be a share such as 0.1, a pair (x, y), or None.")
    share = as_number("validation", validation or 0, high=0.9)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    order = rng.permutation(np.flatnonzero(weights))
    order = order[np.argsort(codes[order], kind="stable")]
    counts = np.bincount(codes[order])
    rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    held = np.zeros(len(weights), bool)
    held[order] = rank < np.repeat(np.floor(share * counts), counts)
    if not held.any():
        return weights, None
    return weights * ~held, _labelled("validation", rows, codes, weights * held, bottom)


def _labelled(
    name: str, rows: Rows, codes: np.ndarray, weights: np.ndarray, bottom: RBM
) -> tuple[Dataset, jax.Array]:
    data = inputs.as_dataset(name, rows, bottom.units, weights, bottom.dtype)
    return data, jax.device_put(pad_rows(codes[weights > 0].astype(np.int32), data.rows.shape[0]))


@jax.jit
def _score(model: Stack, data: Dataset, labels: jax.Array, params: Any) -> dict[str, jax.Array]:
    """The accuracy, with a standard error that is at least one row's worth."""
    right = data.map(lambda v: probabilities(model, params, v).argmax(-1)) == labels
    accuracy, one_row = (data.shares * right).sum(), (data.shares**2).sum()
    error = (one_row * (abs(accuracy * (1 - accuracy)) + one_row)) ** 0.5
    return {"validation": accuracy, "validation_error": error}
