"""The front door to training."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxunsup.core import loop
from jaxunsup.core.checks import as_count, as_key, as_rows, check_memory, float_type
from jaxunsup.rbm import inputs, likelihood, training, updates
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.settings import Settings, as_units, rmsprop
from jaxunsup.rbm.training import Trained

_PATIENCE = 4
_VALIDATION_BUDGET = likelihood.Budget(n_chains=64, n_temperatures=500, progress=False)


class DivergedError(FloatingPointError):
    """Training blew up. `result` holds the last sound model, and the history up to it."""

    result: Trained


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
    metrics: Callable[[RBM], dict[str, Any]] | None = None,
    progress: bool = True,
) -> Trained:
    """Train an RBM with `n_hidden` units on x (rows, columns), dense or SciPy sparse.

    `visible` is "bernoulli" (the default), "gaussian", "replicated_softmax", "categorical" or a
    `Units` object. `Settings` describes `regularizer` to `averaged`, and `train` describes `start`,
    `first_fit` and `metrics`.

    With `validation` rows, the history has their log-likelihood at up to 25 points. A stage stops
    once that has clearly fallen, and hands on its best model.

    A learning rate that diverges raises `DivergedError`, and Ctrl-C raises KeyboardInterrupt. Both
    carry the work so far as `result`: in a notebook, `sys.last_value.result`.

    >>> trained = fit(0, np.eye(6), 4, epochs=3)
    >>> trained.model.weights.shape, trained.history["epoch"].tolist()
    ((6, 4), [1.0, 2.0, 3.0])
    """
    key, n_hidden = as_key(key), as_count("n_hidden", n_hidden)
    settings = Settings(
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
    settings.check()
    if start is not None and first_fit is not None:
        raise ValueError("start and first_fit were both given; pass one, as each is the start.")
    given = None
    if start is not None or first_fit is not None:
        given = inputs.as_model("first_fit" if start is None else "start", start or first_fit)
    data, units = _prepare(x, visible, given, sample_weight, n_hidden, batch_size)
    model = updates.first_model(key, data, n_hidden, units, given)
    if validation is not None:
        rows = inputs.rows_for("validation", validation, model)
        validation = inputs.as_dataset("validation", rows, model.units, None, model.dtype)
    monitor = _Monitor(key, validation, metrics, progress, math.ceil(data.n_rows / batch_size))
    most = training.MOST_RECORDS if validation is None else training.DEFAULT_RECORDS
    training.run_stages(
        key, data, model, settings, first_fit is not None, monitor.metrics, monitor.run, most
    )
    return training.summarize(monitor.outcomes)


def _prepare(
    x: Any, visible: Any, given: RBM | None, sample_weight: Any, n_hidden: int, batch_size: int
) -> tuple[Dataset, Any]:
    units = as_units("bernoulli" if visible is None else visible)
    if given is None:
        rows = as_rows("x", x)
        units, dtype = units.checked("x", rows), float_type(rows)
    elif visible is not None and type(units) is not type(given.units):
        raise ValueError(
            f"visible is {visible!r}, but the given model has {type(given.units).__name__} units; "
            "leave visible out."
        )
    else:
        rows, units, dtype = inputs.rows_for("x", x, given), given.units, given.dtype
    n_visible = jax.eval_shape(units.encode, jax.ShapeDtypeStruct(rows.shape[1:], dtype)).size
    # Two states of an optimizer with their gradients, and the layers of tempered chains.
    entries = 14 * n_visible * n_hidden + 30 * batch_size * (n_visible + n_hidden)
    job = f"Training {n_visible:,} by {n_hidden:,} weights in batches of {batch_size:,}"
    check_memory(job, entries * np.dtype(dtype).itemsize, "lower n_hidden or batch_size")
    return inputs.as_dataset("x", rows, units, sample_weight, dtype), units


@dataclasses.dataclass
class _Monitor:
    """Drives each stage from the host: scores validation data, stops early, and reports failure."""

    key: jax.Array
    validation: Dataset | None
    own_metrics: Any
    progress: bool
    updates_an_epoch: int
    outcomes: list[loop.Outcome] = dataclasses.field(default_factory=list)
    best: tuple[Any, Any] | None = None
    margin: float = 0.0
    falls: int = 0

    def metrics(self, model: RBM) -> dict[str, Any]:
        values = dict(self.own_metrics(model)) if self.own_metrics else {}
        if self.validation is not None:
            estimate, _ = likelihood.measure(
                self.key, model, self.validation, _VALIDATION_BUDGET, exact_cost=2**25
            )
            # AIS flatters at a small budget, by about half its lead over reverse AIS.
            bias = np.fmax(float(estimate.value) - float(estimate.reverse), 0) / 2
            values["validation"] = float(estimate.value) - bias
            self.margin = float(estimate.stderr) + bias
        return values

    def should_stop(self, state: Any, record: dict[str, Any]) -> bool:
        if self.validation is None:
            return False
        if self.best is None or record["validation"] >= self.best[0]:
            self.best = record["validation"], state
        self.falls = self.falls + 1 if record["validation"] < self.best[0] - self.margin else 0
        return self.falls >= _PATIENCE

    def run(self, step: loop.Step, key: jax.Array, *arguments: Any, **options: Any) -> loop.Outcome:
        self.best, self.falls = None, 0
        options |= {"should_stop": self.should_stop, "progress": self.progress, "label": "Training"}
        try:
            outcome = loop.drive(step, key, *arguments, **options)
        except KeyboardInterrupt as interrupt:
            if "outcome" in vars(interrupt):
                self._attach(interrupt, vars(interrupt)["outcome"])
            raise
        if outcome.status == loop.Status.DIVERGED:
            raise self._diverged(outcome)
        self.outcomes.append(outcome if self.best is None else outcome.replace(state=self.best[1]))
        return self.outcomes[-1]

    def _attach(self, error: BaseException, outcome: loop.Outcome) -> None:
        vars(error)["result"] = training.summarize([*self.outcomes, outcome])
        error.add_note("The work so far is this exception's .result (sys.last_value.result).")

    def _diverged(self, outcome: loop.Outcome) -> DivergedError:
        count = sum(done.count for done in (*self.outcomes, outcome))
        error = DivergedError(
            f"Training diverged in or just after epoch "
            f"{count // self.updates_an_epoch + 1}; "
            f"lower learning_rate, which was {float(outcome.state.learning_rate):g}."
        )
        self._attach(error, outcome)
        return error
