"""Training and test likelihood over the epochs, for each regularizer of Wang and Klabjan.

Every method gets the same updates, learning rate and sampler. Its setting is the one with the best
validation likelihood at the end. A method that ranks a first fit spends its first stage, which the
figure shades, with no regularizer. Under masks the curves are the paper's E_m log P. That is below
the likelihood of the mixture, so the network of mean weights is chosen and scored at the end too.
The data, the sizes and the settings are ours.
"""

import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from experiments import data, methods
from experiments.study import Study
from jaxunsup import rbm

Splits = dict[str, np.ndarray]


def load(name: str) -> Splits:
    if name == "digits":
        return dict(
            zip(("train", "valid", "test"), np.split(load_digits().data[:300] > 7, 3), strict=True)
        )
    arrays, rng = data.load(f"binary/{name}"), np.random.default_rng(0)
    limits = {"train": 400, "valid": 1000, "test": 2000}
    return {split: rng.permutation(arrays[f"x_{split}"])[:n] for split, n in limits.items()}


def train(x: np.ndarray, n_hidden: int, epochs: list[int], regularizer: Any) -> list[rbm.RBM]:
    """The running mean of the model after each of `epochs`, at a constant learning rate."""
    models: list[rbm.RBM] = []
    history = rbm.fit(
        0,
        x,
        n_hidden,
        regularizer=regularizer,
        epochs=epochs[-1],
        decay=0.0,
        sampler=rbm.ContrastiveDivergence(n_steps=10),
        metrics=lambda model: models.append(model) or {},
        progress=False,
    ).history
    return [models[abs(history["epoch"] - epoch).argmin()] for epoch in epochs]


def score(model: rbm.RBM, x: np.ndarray, average: str = "expected") -> dict[str, float]:
    """The log-likelihood by AIS at a fixed budget. Its distance to reverse AIS is reported."""
    budget = {"n_temperatures": 1000, "n_chains": 48, "n_masks": 12, "progress": False}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        estimate = rbm.log_likelihood(0, model, x, average=average, **budget)
    return {part: float(getattr(estimate, part)) for part in ("value", "stderr", "reverse")}


def compare(study: Study, splits: Splits, n_hidden: int, epochs: list[int]) -> dict[str, Any]:
    fit, judge, table = study.cached(train), study.cached(score), {}
    for method, settings in methods.candidates(3e-3, study.quick, l2_over_l1=1).items():
        runs = {
            label: fit(splits["train"], n_hidden, epochs, own) for label, own in settings.items()
        }
        validation = {
            label: judge(run[-1], splits["valid"])["value"] for label, run in runs.items()
        }
        chosen = max(validation, key=validation.get)
        table[method] = {"validation": validation, "chosen": chosen}
        for split in ("train", "test"):
            table[method][split] = [judge(model, splits[split]) for model in runs[chosen]]
        if runs[chosen][-1].keep.is_random:
            last = {label: run[-1] for label, run in runs.items()}
            best = max(
                last, key=lambda own: judge(last[own], splits["valid"], "mean_weights")["value"]
            )
            table[method]["mean weights"] = judge(last[best], splits["test"], "mean_weights") | {
                "chosen": best
            }
        parts = np.atleast_1d(settings[chosen] or rbm.L2())
        n_refits = max(part.n_refits for part in parts)
        table[method]["first fit"] = epochs[-1] / (n_refits + 1) if n_refits else 0
        print(method, chosen, validation, flush=True)
    return table


def draw(epochs: list[int], tables: dict[str, dict[str, Any]]) -> Figure:
    figure = plt.figure(figsize=(6 * len(tables), 6), layout="constrained")
    for panel, (name, table) in zip(
        np.ravel(figure.subfigures(1, len(tables))), tables.items(), strict=True
    ):
        axes = panel.subplots(3, 3, sharex=True, sharey=True)
        for ax, (method, row) in zip(axes.flat, table.items(), strict=True):
            for split, colour in {"train": "C0", "test": "C1"}.items():
                for own, style in ((table["None"], ":"), (row, "o-")):
                    values = [point["value"] for point in own[split]]
                    label = split if own is row and style != ":" else f"{split}, no regularizer"
                    ax.semilogx(epochs, values, style, color=colour, ms=2.5, lw=1, label=label)
            if row["first fit"]:
                ax.axvspan(epochs[0], row["first fit"], color="0.93")
            ax.set_title(f"{method}\n{row['chosen']}", size=9)
        panel.suptitle(name)
        axes[-1, 1].set_xlabel("Epoch")
        axes[1, 0].set_ylabel("Log-likelihood, nats a row")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    study = Study.from_command_line(__doc__)
    names, n_hidden, epochs = ("binarized_mnist", "nips"), 50, [6, 15, 30, 60, 120, 240, 360, 480]
    if study.quick:
        names, n_hidden, epochs = ("digits",), 4, [4, 8]
    tables = {name: compare(study, load(name), n_hidden, epochs) for name in names}
    study.report("overfitting", {"epochs": epochs, **tables}, draw(epochs, tables))


if __name__ == "__main__":
    main()
