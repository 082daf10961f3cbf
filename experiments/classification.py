"""Classification error after pre-training under each regularizer of Wang and Klabjan.

Every method gets the same updates and the same sampler, CD-1. Its setting is chosen by the
validation error of seed 0. Five seeds are then scored on the test rows in two ways: by logistic
regression on the model's features, and after `deep.finetune`, whose own dropout is the same for all
methods. All sizes and settings are ours.
"""

import argparse
import dataclasses
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from experiments import data, methods
from experiments.study import Study
from jaxunsup import deep, rbm

Splits = dict[str, tuple[Any, np.ndarray]]
HEADS = "logistic", "fine-tuned"


@dataclasses.dataclass(frozen=True)
class Task:
    """A model, its data, and the size of the job. `l2` is the middle L2 strength to try."""

    data_set: str
    visible: str
    sizes: tuple[int, ...]
    epochs: int
    tuning_epochs: int
    l2: float
    n_rows: int | None = None
    is_dbm: bool = False

    def at(self, size: str) -> "Task":
        depth = len(self.sizes)
        changes = {
            "quick": {"data_set": "digits", "sizes": (16,) * depth, "epochs": 4, "n_rows": 300},
            "large": {"sizes": (1000,) * depth, "epochs": 200, "tuning_epochs": 60, "n_rows": None},
        }
        return dataclasses.replace(self, **changes.get(size, {}))


TASKS = {
    "dbn": Task("images/mnist", "bernoulli", (300, 300), 40, 20, 1e-4, 10_000),
    "dbm": Task("images/mnist", "bernoulli", (300, 300), 12, 10, 1e-4, 10_000, is_dbm=True),
    "newsgroups": Task("text/20newsgroups_2000", "replicated_softmax", (256,), 24, 8, 1e-3),
    "reuters": Task("text/reuters21578_modapte_2000", "replicated_softmax", (256,), 24, 12, 1e-3),
    "isolet": Task("real/isolet", "gaussian", (500,), 72, 40, 1e-3),
}


def load(task: Task) -> Splits:
    """Training, validation and test rows, as the task's visible units take them."""
    if task.data_set == "digits":
        x, y = load_digits(return_X_y=True)
        x, x_test, y, y_test = train_test_split(x, y, random_state=0)
    else:
        arrays = data.load(task.data_set)
        x, x_test, y, y_test = (arrays[name] for name in ("x_train", "x_test", "y_train", "y_test"))
    if y.ndim == 2:  # Reuters: the documents with exactly one topic.
        single, single_test = y.sum(1) == 1, y_test.sum(1) == 1
        x, y = x[single], y[single].argmax(1)
        x_test, y_test = x_test[single_test], y_test[single_test].argmax(1)
    if task.visible == "bernoulli":
        x, x_test = x / np.float32(x.max()), x_test / np.float32(x.max())
    if task.visible == "replicated_softmax":  # A word's tenth use says less than its first.
        x, x_test = (sparse.csr_array(c, dtype=np.float32).log1p().rint() for c in (x, x_test))
    x, x_valid, y, y_valid = train_test_split(x, y, test_size=1 / 6, random_state=0)
    train = x[: task.n_rows], y[: task.n_rows]
    return {"train": train, "valid": (x_valid, y_valid), "test": (x_test, y_test)}


def trial(seed: int, task: Task, splits: Splits, regularizer: Any) -> dict[str, dict[str, float]]:
    """Pre-train one model, and give each head's error in percent on each held-out split."""
    x, y = splits["train"]
    # Word counts have an L2 penalty by default, and here no regularizer must mean none.
    counts = task.visible == "replicated_softmax"
    model = (deep.dbm.fit if task.is_dbm else deep.dbn.fit)(
        seed,
        x,
        task.sizes,
        visible=rbm.ReplicatedSoftmax(shrinkage=0.0) if counts else task.visible,
        regularizer=regularizer,
        epochs=task.epochs,
        sampler=rbm.ContrastiveDivergence(),
        progress=False,
    ).model

    def features(x: Any) -> np.ndarray:
        """A DBM's top layer is nearly idle, so the features are the means of all layers."""
        depths = range(1, len(task.sizes) + 1)
        return np.hstack([deep.features(model, x, depth) for depth in depths])

    # One scale for all features, or masks and penalties would also regularize the regression.
    train = features(x)
    centre, scale = train.mean(0), 4 * np.sqrt(train.var(0).mean())
    logistic = LogisticRegression(max_iter=1000, tol=1e-5).fit((train - centre) / scale, y)
    tuned = deep.finetune(
        seed, model, x, y, epochs=task.tuning_epochs, validation=None, progress=False
    )
    return {
        name: {
            "logistic": 100 * np.mean(logistic.predict((features(x) - centre) / scale) != y),
            "fine-tuned": 100 * np.mean(deep.predict(tuned, x) != y),
        }
        for name, (x, y) in splits.items()
        if name != "train"
    }


def compare(study: Study, task: Task) -> dict[str, Any]:
    """For each method: its settings' validation errors, and the test errors of the best."""
    splits, run, table = load(task), study.cached(trial), {}
    for method, settings in methods.candidates(task.l2, study.quick).items():
        validation = {
            label: np.mean([*run(0, task, splits, regularizer)["valid"].values()])
            for label, regularizer in settings.items()
        }
        chosen = min(validation, key=validation.get)
        seeds = range(2 if study.quick else 5)
        tests = [run(seed, task, splits, settings[chosen])["test"] for seed in seeds]
        table[method] = {"validation": validation, "chosen": chosen}
        for head in HEADS:
            errors = [test[head] for test in tests]
            summary = {"errors": errors, "mean": np.mean(errors), "std": np.std(errors, ddof=1)}
            table[method][head] = summary
        shown = ("{mean:.2f} ± {std:.2f}".format(**table[method][head]) for head in HEADS)
        print(method, chosen, *shown, sep=" | ", flush=True)
    return table


def draw(tables: dict[str, dict[str, Any]]) -> Figure:
    size = 2 + 2.2 * len(tables), 3.6
    figure, axes = plt.subplots(
        1, len(tables), figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for ax, (name, table) in zip(axes[0], tables.items(), strict=True):
        for head, colour, shift in zip(HEADS, ("C0", "C1"), (-0.12, 0.12), strict=True):
            means, stds = ([row[head][part] for row in table.values()] for part in ("mean", "std"))
            places = np.arange(len(table)) + shift
            ax.errorbar(means, places, xerr=stds, fmt="o", ms=4, color=colour, label=head)
            ax.axvline(means[0], color=colour, lw=0.6, ls=":")
        ax.set(title=name, xlabel="Test error, %")
        ax.set_yticks(range(len(table)), table)
    axes[0, 0].invert_yaxis()
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS, help="default: all")
    large = {"action": "store_const", "dest": "size", "const": "large"}
    parser.add_argument("--large", **large, help="all rows, 1,000 units a layer and 200 epochs")
    study = Study.from_command_line(__doc__, parser)
    tables = {name: compare(study, TASKS[name].at(study.size)) for name in study.options.tasks}
    name = "-".join(["classification", *(tables if len(tables) < len(TASKS) else ())])
    study.report(name, tables, draw(tables))


if __name__ == "__main__":
    main()
