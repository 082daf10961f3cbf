"""How runs went: training curves, the spread of restarts, and the grid of a sweep."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxunsup.core.checks import check_option
from jaxunsup.core.sweeps import Sweep
from jaxunsup.plot.results import unwrapped

_LABELLED_CELLS = 100


def history(result: Any, name: str | None = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """A part of the history of training or fine-tuning, against the epoch.

    By default it is the "validation" score if there is one, and else the "loss" or the
    "reconstruction_error". A DBN has a curve for each layer, a vmapped result has one for each run,
    and a dotted line marks each new stage. `style` goes to `ax.plot`, as in `label="Dropout"`.
    """
    if not hasattr(result := unwrapped(result), "history"):
        raise TypeError(
            f"{type(result).__name__} has no history; pass the whole result of rbm.fit."
        )
    layers = result.history if isinstance(result.history, tuple) else (result.history,)
    usual = "validation", "loss", "reconstruction_error"
    name = name or next((name for name in usual if name in layers[0]), usual[-1])
    check_option("name", name, layers[0])
    ax = ax or plt.subplots()[1]
    for number, records in enumerate(layers):
        epochs, stages = np.atleast_2d(records["epoch"], records.get("stage", 0))
        values = np.reshape(records[name], (len(epochs), epochs.shape[1], -1))
        label: Any = {"label": f"Layer {number}"} if len(layers) > 1 else {}
        for run, own in zip(epochs, values, strict=True):
            color = ax.plot(run, own, **label | style)[0].get_color()
        for last in np.flatnonzero(np.diff(stages[0])):
            ax.axvline(epochs[0, last], color=color, linestyle=":", linewidth=0.8)
    ax.set(xlabel="Epoch", ylabel=_words(name))
    return _with_legend(ax)


def restarts(result: Any, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The score of each restart, from the best to the worst. A long flat start is an easy problem.

    `result` is a cut, a vmapped `wkkm.run`, a sweep, which has a curve for each grid point, or the
    scores themselves, where lower is better. `style` goes to `ax.plot`.
    """
    result, name, sign = unwrapped(result), "Score", 1
    labels: list[Any] = [None]
    scores: Any
    if isinstance(result, Sweep):
        result.require_score()
        scores, sign, summary = result.scores, result.sign, result.summary()
        points = zip(*(summary[axis] for axis in result.grid), strict=True)
        labels = [_point(result.grid, point) for point in points] or labels
    elif hasattr(result, "restart_ncuts"):
        name, scores = "Ncut", result.restart_ncuts if len(result.restart_ncuts) else [result.ncut]
    else:
        scores = getattr(result, "loss", result)
    scores = np.atleast_2d(np.asarray(scores, float))
    scores = scores.reshape(-1, scores.shape[-1])
    ax = ax or plt.subplots()[1]
    for own, label in zip(scores, labels * (len(scores) // len(labels)), strict=True):
        ranked = sign * np.sort(sign * own[np.isfinite(own)])
        usual: Any = {"label": label, "marker": "o" if len(ranked) <= 50 else ""}
        ax.plot(np.arange(len(ranked)) + 1, ranked, **usual | style)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="Restarts, from best to worst", ylabel=name)
    return _with_legend(ax)


def heatmap(sweep: Sweep, statistic: str = "best_score", *, ax: Axes | None = None) -> Axes:
    """A column of `sweep.summary()` over a grid of one or two varying axes. Brighter is better."""
    summary = sweep.summary()
    check_option("statistic", statistic, [name for name in summary if name not in sweep.grid])
    axes = {name: values for name, values in sweep.grid.items() if len(values) > 1}
    if len(axes) not in (1, 2):
        raise ValueError(
            f"The sweep varies along {len(axes)} axes, but a heat map shows one or two; "
            "slice pandas.DataFrame(sweep.summary()) instead."
        )
    table = summary[statistic].reshape(-1, len([*axes.values()][-1]))
    is_score = statistic in ("best_score", "mean_score")
    higher_is_better = sweep.sign < 0 if is_score else statistic == "n_finished"
    ax = ax or plt.subplots()[1]
    image = ax.imshow(table, cmap="viridis" if higher_is_better else "viridis_r", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=_words(statistic))
    ax.set_yticks([])
    for axis, (name, values) in zip((ax.xaxis, ax.yaxis), reversed(axes.items()), strict=False):
        step = -(-len(values) // 12)
        axis.set_ticks(range(0, len(values), step), [_text(value) for value in values[::step]])
        axis.set_label_text(name)
    if table.size <= _LABELLED_CELLS:
        for (row, column), value in np.ndenumerate(table):
            is_dark = np.isfinite(value) and image.cmap(image.norm(value))[1] < 0.6
            color = "white" if is_dark else "black"
            ax.text(column, row, _text(value), color=color, ha="center", va="center", size="small")
    return ax


def _with_legend(ax: Axes) -> Axes:
    if 0 < len(ax.get_legend_handles_labels()[1]) <= 12:
        ax.legend()
    return ax


def _point(names: Any, values: Any) -> str:
    return ", ".join(f"{name} = {_text(value)}" for name, value in zip(names, values, strict=True))


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    return getattr(value, "__name__", str(value))


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
