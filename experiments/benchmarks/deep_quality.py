"""The bound of a DBM, and the test errors of fine-tuned networks.

Every setting here was chosen on validation rows.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np

from experiments import data as files
from experiments.benchmarks import rbm_judges as judges
from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.rbm_contenders import Call, Data, dataset


def _mnist() -> Data:
    data = files.load("images/mnist")
    return data | {split: np.float32(data[split]) / 255 for split in ("x_train", "x_test")}


def _errors(data: Data, predictions: list[np.ndarray]) -> dict[str, float]:
    errors = [100 * np.mean(labels != data["y_test"]) for labels in predictions]
    spread = {"deviation": np.std(errors, ddof=1), "worst": max(errors)} if errors[1:] else {}
    return {"test error, %": np.mean(errors)} | spread


def _pretrained(x: np.ndarray, sizes: tuple[int, ...], epochs: Any) -> Any:
    from jaxunsup import deep, rbm

    options = {"centred": False, "regularizer": rbm.L2(strength=5e-5), "progress": False}
    return deep.dbn.fit(0, x, sizes, epochs=epochs, **options).model


def _untrained(seed: int, widths: tuple[int, ...]) -> Any:
    """Glorot's weights for sigmoid units, with biases that centre each upper layer's input."""
    from jaxunsup import deep, rbm

    rng, layers = np.random.default_rng(seed), []
    for n, m in itertools.pairwise(widths):
        weights = np.float32(4 * np.sqrt(6 / (n + m)) * rng.uniform(-1, 1, (n, m)))
        layers.append(rbm.RBM(weights, np.zeros(n), -weights.sum(0) / 2 * bool(layers)))
    return deep.DBN(layers)


def _few_labels(pretrained: bool, data: Data) -> Call:
    from jaxunsup import deep

    def call() -> list[np.ndarray]:
        x, y, predictions = data["x_train"], data["y_train"], []
        shared = _pretrained(x, (500, 500), {0: 10, 1: 5}) if pretrained else None
        for seed in range(5):
            rows = np.random.default_rng(seed).choice(len(x), 1000, replace=False)
            model = shared or _untrained(seed, (784, 500, 500))
            fitted = deep.finetune(seed, model, x[rows], y[rows], progress=False)
            predictions.append(deep.predict(fitted, data["x_test"]))
        return predictions

    return call


def bench_few_labels() -> Report:
    """The default `finetune` of a 784-500-500 network on five draws of 1,000 MNIST labels.

    The draws share one DBN, which was pre-trained on all the images.
    """
    entrants = {"pre-trained": partial(_few_labels, True), "not": partial(_few_labels, False)}
    runs = compare(_mnist, entrants, _errors, 0)
    ours, plain = (run.scores for run in runs.values())
    noise = np.hypot(ours["deviation"], plain["deviation"]) / np.sqrt(5)
    lead = (plain["test error, %"] - ours["test error, %"]) / noise
    return Report(runs, [Target("Lead, in standard errors", lead, 3)])


def _gaussian_classifier(data: Data) -> Call:
    from jaxunsup import deep, rbm

    def predictions(seed: int) -> np.ndarray:
        x, y = data["x_train"], data["y_train"]
        model = rbm.fit(seed, x, 500, visible="gaussian", progress=False).model
        return deep.predict(deep.finetune(seed, model, x, y, progress=False), data["x_test"])

    return lambda: [predictions(seed) for seed in range(5)]


def _logistic_regression(data: Data) -> Call:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    search = GridSearchCV(LogisticRegression(max_iter=1000), {"alpha": [30, 10, 3, 1, 0.3]}, cv=4)
    return lambda: [search.fit(data["x_train"], data["y_train"]).predict(data["x_test"])]


def bench_isolet() -> Report:
    """A Gaussian RBM of 500 units and `finetune`, with their defaults, over five seeds.

    The data is ISOLET. The logistic regression has its penalty by cross-validation.
    """
    entrants = {"jaxunsup": _gaussian_classifier, "logistic regression": _logistic_regression}
    runs = compare(partial(files.load, "real/isolet"), entrants, _errors, 0)
    ours, peer = (run.scores["test error, %"] for run in runs.values())
    return Report(runs, [Target("Test error, %", ours, at_most=peer)])


def _dbn_classifier(data: Data) -> Call:
    from jaxunsup import deep

    options = {"epochs": 130, "learning_rate": 0.005, "keep_rate": 0.65, "visible_keep_rate": 0.75}
    options |= {"validation": None, "progress": False}

    def call() -> list[np.ndarray]:
        model = _pretrained(data["x_train"], (1000, 1000), {0: 20, 1: 10})
        fitted = deep.finetune(0, model, data["x_train"], data["y_train"], **options)
        return [deep.predict(fitted, data["x_test"])]

    return call


def bench_mnist() -> Report:
    """A 784-1000-1000 DBN, fine-tuned on all of MNIST with no augmentation.

    The recipe pre-trains with `centred=False` and L2 of 5e-5 for 20 and 10 epochs. It fine-tunes on
    every training row for 130 epochs, at a rate of 0.005 and keep rates of 0.75 for inputs and 0.65
    for hidden units. Sampling alone gives the test error a standard error of 0.11. The published
    DBM has 0.95%.
    """
    runs = compare(_mnist, {"jaxunsup": _dbn_classifier}, _errors, 0)
    run = runs["jaxunsup"]
    error = Target("Test error, %", run.scores["test error, %"], at_most=1.1)
    return Report(runs, [error, Target("Minutes", run.cold / 60, at_most=45)])


def _dbm(data: Data) -> Call:
    import jax

    from jaxunsup import deep, rbm

    options = {
        "regularizer": {
            0: (rbm.L1(strength=8e-5), rbm.L2(strength=1e-5)),
            1: rbm.L2(strength=5e-4),
        },
        "pretraining": {"epochs": {0: 6, 1: 3}, "learning_rate": None},
        "epochs": 150,
        "learning_rate": 0.008,
        "sampler": rbm.Persistent(n_steps=3),
        "n_iterations": 2,
        "progress": False,
    }
    return lambda: jax.device_get(deep.dbm.fit(0, data["x_train"], (500, 1000), **options).model)


def _bounds(data: Data, model: Any) -> dict[str, float]:
    from jaxunsup import deep

    model, x = model.replace(n_iterations=10), data["x_test"]
    estimate = deep.dbm.lower_bound(0, model, x, n_temperatures=20_000, progress=False)
    own = {"AIS": estimate.value, "its error": estimate.stderr, "reverse AIS": estimate.reverse}
    layers = [layer.parameters[:3] for layer in model.layers]
    return (
        judges.dbm_bound(data, layers)
        | own
        | {"top deviation": deep.features(model, x).std(0).mean()}
    )


def bench_dbm() -> Report:
    """The variational bound of a 784-500-1000 DBM on binarized MNIST.

    The recipe pre-trains for 6 and 3 epochs. It then trains jointly for 150, with
    `learning_rate=0.008`, `n_iterations=2` and `rbm.Persistent(n_steps=3)`. Layer 0 has L1 of 8e-5
    and L2 of 1e-5, and layer 1 has L2 of 5e-4. The bound has 10 iterations of mean field, and the
    library's AIS has 20,000 temperatures. The published bound is -84.62. The top deviation is that
    of a top unit's mean over the test rows: a small one means that the layer adds little.
    """
    runs = compare(partial(dataset, "binary/binarized_mnist"), {"jaxunsup": _dbm}, _bounds, 0)
    run = runs["jaxunsup"]
    bound = Target("Test bound", min(run.scores["test"], run.scores["AIS"]), -86)
    return Report(runs, [bound, Target("Minutes", run.cold / 60, at_most=45)])
