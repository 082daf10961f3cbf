"""Proposition 4 of Wang and Klabjan: the likelihood and its bound as units and layers are added.

The models are small, so that every partition function is exact, and they follow the exact gradient.
All figures are E_m log P on the training rows, of which the proposition speaks. The data (NLTCS,
16 bits), the sizes and the keep rates are ours.
"""

import itertools
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from experiments import data
from experiments.study import Study
from jaxunsup import deep, rbm

REGULARIZERS = {
    "No masks": None,
    "Dropout": rbm.Dropout(keep_rate=0.9, visible_keep_rate=0.9),
    "DropConnect": rbm.DropConnect(keep_rate=0.9),
}
CURVES = "likelihood", "bound", "bound with shared masks"


def add_units(x: np.ndarray, widths: list[int], n_masks: int, **settings: Any) -> dict[str, Any]:
    """The likelihood at each width: as the units are added, and after training."""
    rows, counts = np.unique(x, axis=0, return_counts=True)

    def score(model: rbm.RBM) -> list[float]:
        estimate = rbm.log_likelihood(0, model, rows, sample_weight=counts, n_masks=n_masks)
        return [float(estimate.value), float(estimate.stderr)]

    model = rbm.fit(0, x, widths[0], **settings).model
    points = [[widths[0], *score(model)]]
    for width in widths[1:]:
        wider = rbm.add_hidden_units(model, width - model.n_hidden)
        model = rbm.fit(0, x, width, start=wider, **settings).model
        points += [[width, *score(wider)], [width, *score(model)]]
    return dict(zip(("units", "likelihood", "stderr"), np.transpose(points), strict=True))


def states(n_units: int) -> np.ndarray:
    return np.array([*itertools.product((0, 1), repeat=n_units)], np.float32)


def masked(key: jax.Array, layer: rbm.RBM) -> rbm.RBM:
    return rbm.apply_mask(layer, rbm.draw_mask(key, layer))


@jax.jit
def log_probabilities(key: jax.Array, model: deep.DBN, rows: jax.Array) -> jax.Array:
    """The exact log P(v) of each row, with a mask of its own for each layer."""
    *lower, top = map(masked, jax.random.split(key, len(model.layers)), model.layers, strict=True)
    if not lower:
        return -rbm.free_energy(top, rows) - rbm.log_partition(key, top).value
    above = states(top.n_visible)
    log_p = jax.nn.log_softmax(-rbm.free_energy(top, above))
    for number, layer in reversed([*enumerate(lower)]):
        below = states(layer.n_visible) if number else rows
        field = above @ layer.weights.T + layer.visible_bias[None]
        log_p -= jax.nn.softplus(field).sum(1)
        above, log_p = below, jax.nn.logsumexp(below @ field.T + log_p[None], 1)
    return log_p


@jax.jit
def sample_upward(key: jax.Array, layer: rbm.RBM, x: jax.Array) -> jax.Array:
    """A draw of the hidden units for each row, under a mask of its own: the bound's Q(h | v, m)."""

    def draw(key: jax.Array, v: jax.Array) -> jax.Array:
        mask_key, key = jax.random.split(key)
        return jax.random.bernoulli(key, rbm.features(masked(mask_key, layer), v))

    return jax.vmap(draw)(jax.random.split(key, len(x)), x)


def add_layers(
    x: np.ndarray, sizes: list[int], on_samples: bool, n_masks: int, **settings: Any
) -> dict[str, Any]:
    """Each curve at each depth: as the mirrored layer is added, and after it is trained.

    The paper trains a layer on the mask-averaged means of the one below (eq. 22). `on_samples`
    trains it on draws instead, which maximizes the bound itself. Each layer has masks of its own,
    except in the last curve, where a layer that was just added shares those of the one below.
    """
    (rows, counts), key = np.unique(x, axis=0, return_counts=True), jax.random.key(0)

    def bound(model: deep.DBN) -> list[float]:
        options = {"sample_weight": counts, "n_masks": n_masks, "n_draws": 2 if masks else 64}
        estimate = deep.dbn.lower_bound(0, model, rows, **options)
        return [float(estimate.value), float(estimate.stderr)]

    def score(model: deep.DBN) -> list[list[float]]:
        keys = jax.random.split(key, n_masks if masks else 1)
        values = [log_probabilities(key, model, rows) @ counts / len(x) for key in keys]
        exact = [np.mean(values), np.std(values) / np.sqrt(len(keys))]
        own_masks = bound(deep.DBN(model.layers))
        return [exact, own_masks, bound(model) if model.n_mirrored else own_masks]

    masks, below = settings["regularizer"] is not None, x
    model = deep.dbn.fit(0, x, sizes[:1], **settings).model
    depths, points = [1], [score(model)]
    for depth in range(2, len(sizes) + 1):
        grown = deep.dbn.add_layer(model)
        if on_samples:
            below = sample_upward(jax.random.fold_in(key, depth), model.layers[-1], below)
            top = rbm.fit(0, below, sizes[depth - 1], start=grown.layers[-1], **settings).model
            model = deep.DBN((*model.layers, top))
        else:
            model = deep.dbn.fit(0, x, sizes[:depth], start=grown, **settings).model
        depths, points = [*depths, depth, depth], [*points, score(grown), score(model)]
    curves = zip(CURVES, np.transpose(points, (1, 2, 0)), strict=True)
    return {"layers": depths} | {name: {"value": v, "stderr": e} for name, (v, e) in curves}


def draw(results: dict[str, Any]) -> Figure:
    size = 4 * len(results), 6.6
    figure, axes = plt.subplots(2, len(results), figsize=size, squeeze=False, layout="constrained")
    for (wide, tall), (name, result) in zip(axes.T, results.items(), strict=True):
        units = result["units"]
        wide.errorbar(units["units"], units["likelihood"], 2 * units["stderr"], fmt="o-", ms=4)
        wide.set(title=name, xlabel="Hidden units: added, then trained", xticks=units["units"])
        for inputs, colour in {"means": "C0", "samples": "C1"}.items():
            layers = result[f"layers on {inputs}"]
            places = np.arange(len(layers["layers"]))
            for curve, style in zip(CURVES, ("o-", "s--", "x"), strict=True):
                value, error = layers[curve]["value"], 2 * layers[curve]["stderr"]
                at = places[1::2] if "shared" in curve else places
                label = f"Trained on {inputs}: {curve}"
                tall.errorbar(at, value[at], error[at], fmt=style, ms=4, color=colour, label=label)
        steps = itertools.cycle(("trained", "added"))
        tall.set_xticks(places, [f"{depth}\n{next(steps)}" for depth in layers["layers"]])
        tall.set_xlabel("Layers")
    for ax in axes[:, 0]:
        ax.set_ylabel("Nats a row")
    figure.legend(*tall.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def main() -> None:
    study = Study.from_command_line(__doc__)
    if study.quick:
        x, widths, sizes, n_masks = load_digits().data[:500, 26:30] > 7, [1, 2], [2, 4], 8
        regularizers = {"Dropout": REGULARIZERS["Dropout"]}
    else:
        x, widths, sizes, n_masks = (
            data.load("binary/nltcs")["x_train"],
            [1, 2, 4, 8],
            [3, 16, 6],
            1000,
        )
        regularizers = REGULARIZERS
    results = {}
    for name, regularizer in regularizers.items():
        settings = {"regularizer": regularizer, "sampler": rbm.Exact(), "epochs": 20}
        results[name] = {"units": study.cached(add_units)(x, widths, n_masks, **settings)}
        for inputs in ("means", "samples"):
            layers = study.cached(add_layers)(x, sizes, inputs == "samples", n_masks, **settings)
            results[name][f"layers on {inputs}"] = layers
    study.report("growth", results, draw(results))


if __name__ == "__main__":
    main()
