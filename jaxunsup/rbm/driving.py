"""Training driven from the host: with progress, early stopping, checkpoints and errors."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxunsup.core import loop
from jaxunsup.core.checkpoints import Journal
from jaxunsup.core.failures import diverged, salvage
from jaxunsup.core.memory import check_memory
from jaxunsup.rbm import likelihood, training
from jaxunsup.rbm.clumps import needs_tempering
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.settings import Settings
from jaxunsup.rbm.training import Metrics, Trained

PATIENCE = 4
_VALIDATION_BUDGET = likelihood.Budget(n_chains=64, n_temperatures=500, progress=False)


def check_size(name: str, n_visible: int, n_hidden: int, settings: Settings, data: Dataset) -> None:
    """Refuse a model that is too large to train. `name` is the argument that sets its size."""
    # Two states of an optimizer with their gradients, and the layers of tempered chains.
    entries = 14 * n_visible * n_hidden + 30 * settings.batch_size * (n_visible + n_hidden)
    job = f"Training {n_visible:,} by {n_hidden:,} weights in batches of {settings.batch_size:,}"
    check_memory(job, entries * np.dtype(data.dtype).itemsize, f"lower {name} or batch_size")


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The host's counterpart of `training.from_model`, for checked arguments."""

    journal: Journal
    validation: Dataset | None = None
    metrics: Metrics | None = None
    progress: bool = True
    label: str = "Training"

    def __call__(
        self,
        key: jax.Array,
        data: Dataset,
        model: RBM,
        settings: Settings,
        is_first_fit: bool = False,
    ) -> Trained:
        stages: list[loop.Outcome] = []
        patience = None if self.validation is None else PATIENCE

        def run(*arguments: Any, **options: Any) -> loop.Outcome:
            options |= {"journal": self.journal, "progress": self.progress, "label": self.label}
            outcome = loop.drive(*arguments, **options, patience=patience)
            if outcome.status == loop.Status.DIVERGED:
                count = sum(stage.count for stage in (*stages, outcome))
                rate = outcome.state.learning_rate
                raise diverged(count, data.n_rows, int(settings.batch_size), rate, outcome)
            stages.append(outcome)
            return outcome

        def metrics(model: RBM) -> dict[str, Any]:
            return (dict(self.metrics(model)) if self.metrics else {}) | self._score(key, model)

        def so_far(last: loop.Outcome | None) -> Trained | None:
            begun = [*stages, last] if last else stages
            return training.summarize(begun) if begun else None

        most = training.DEFAULT_RECORDS if patience else training.MOST_RECORDS
        clustered = settings.sampler is None and needs_tempering(data, model)
        with salvage(so_far):
            options = metrics, run, most, clustered
            training.run_stages(key, data, model, settings, is_first_fit, *options)
            return training.summarize(stages)

    def _score(self, key: jax.Array, model: RBM) -> dict[str, float]:
        if self.validation is None:
            return {}
        estimate, _ = likelihood.measure(
            key, model, self.validation, _VALIDATION_BUDGET, exact_cost=2**25
        )
        # AIS flatters at a small budget, by about half its lead over reverse AIS.
        bias = np.fmax(float(estimate.value) - float(estimate.reverse), 0) / 2
        error = float(estimate.stderr) + bias
        return {"validation": float(estimate.value) - bias, "validation_error": error}
