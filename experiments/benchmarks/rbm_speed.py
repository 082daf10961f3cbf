"""The time of an epoch and of AIS, beside the peers."""

from functools import partial
from typing import Any

import numpy as np

from experiments import data as files
from experiments.benchmarks import rbm_contenders as contenders
from experiments.benchmarks.harness import Report, Target, compare, unscored
from experiments.benchmarks.rbm_contenders import Call, Data, dataset
from experiments.benchmarks.rbm_judges import reconstruction

MNIST = partial(dataset, "binary/binarized_mnist", 10_000)
PENALTIES = "L2", "L1", "AdaptiveL1", "Pruning"
MASKS = "Dropout", "PartialDropout", "DropConnect", "PartialDropConnect"


def sgd_epoch(rate: float, sampler: str = "Persistent", **options: Any) -> Data:
    """The peers' algorithm: plain SGD on the uncentred gradient, at a constant rate."""
    import optax

    from jaxunsup import rbm

    options |= {"optimizer": optax.sgd, "learning_rate": rate, "sampler": getattr(rbm, sampler)()}
    return {"epochs": 1, "decay": 0, "centred": False, "averaged": False} | options


def _epoch(
    data: Any,
    n_hidden: int,
    speedup: float,
    batch_size: int = 100,
    visible: str = "bernoulli",
    rate: float = 0.05,
) -> Report:
    ours = partial(sgd_epoch, rate, batch_size=batch_size, visible=visible)
    peers = {
        "plain PyTorch": partial(contenders.plain_pytorch, visible, n_hidden, batch_size, rate),
        "tuned PyTorch": partial(contenders.tuned_pytorch, visible, n_hidden, batch_size, rate),
    }
    if visible == "bernoulli":
        theirs = {"learning_rate": rate, "batch_size": batch_size, "n_iter": 1}
        peers["scikit-learn"] = partial(contenders.scikit_learn, n_hidden, theirs)
    entrants = {"jaxunsup": partial(contenders.jaxunsup, n_hidden, ours)} | peers
    runs = compare(data, entrants, reconstruction, 5)
    ratios = {peer: runs[peer].warm / runs["jaxunsup"].warm for peer in peers}
    return Report(runs, [Target(f"Warm speed-up on {p}", ratios[p], speedup) for p in peers])


def _products(data: Data) -> Call:
    batches = np.split(data["x_train"], 100)
    w, h = np.ones((784, 500), np.float32), np.ones((100, 500), np.float32)
    back, gradient = np.empty_like(batches[0]), np.empty_like(w)

    def call() -> None:
        for v in batches:
            for _ in range(2):
                np.matmul(v.T, np.matmul(v, w, out=h), out=gradient)
            np.matmul(h, w.T, out=back)

    return call


def bench_epoch() -> Report:
    """One epoch of PCD-1 with SGD: 10,000 rows of binarized MNIST, 500 units, batch 100.

    The last row is a floor: the five matrix products of each update in NumPy, and nothing else.
    """
    report = _epoch(MNIST, 500, 2.5)
    floor = compare(MNIST, {"Products alone": _products}, unscored, 5)
    return Report({**report.measurements, **floor}, report.targets)


def bench_small_batch() -> Report:
    """The same epoch with batch 10."""
    return _epoch(MNIST, 500, 1, batch_size=10)


def bench_small_model() -> Report:
    """The same epoch on plants: 17,412 rows of 69 columns, 23 units, batch 100."""
    return _epoch(partial(dataset, "binary/plants"), 23, 1)


def _regularized(name: str | None) -> Data:
    from jaxunsup import rbm

    options = {"epochs": 1, "sampler": rbm.Persistent()}
    if name is None:
        return options
    regularizer = getattr(rbm, name)()
    if regularizer.n_refits:
        options["first_fit"] = rbm.fit(0, MNIST()["x_train"], 500, epochs=1).model
    return options | {"regularizer": regularizer}


def bench_regularizers() -> Report:
    """One epoch of centred PCD-1 with RMSprop under each regularizer: 10,000 rows, 500 units.

    A method that needs a first fit is given one, and its time includes the ranking.
    """
    entrants = {
        name or "Plain": partial(contenders.jaxunsup, 500, partial(_regularized, name))
        for name in (None, *PENALTIES, *MASKS)
    }
    runs = compare(MNIST, entrants, reconstruction, 5)
    targets = [
        Target(
            f"{name}, relative to plain",
            runs[name].warm / runs["Plain"].warm,
            at_most=1.6 if "DropConnect" in name else 1.3,
        )
        for name in PENALTIES + MASKS
    ]
    return Report(runs, targets)


def _masked(name: str) -> Data:
    from jaxunsup import rbm

    return sgd_epoch(0.05, "ContrastiveDivergence", regularizer=getattr(rbm, name)(keep_rate=0.9))


def bench_masks() -> Report:
    """One epoch of CD-1 with SGD at keep rate 0.9, beside learnergy: 10,000 rows, 500 units."""
    names, entrants = ("Dropout", "DropConnect"), {}
    for name in names:
        theirs = {"learning_rate": 0.05, "dropout": 0.1}
        entrants[f"jaxunsup {name}"] = partial(contenders.jaxunsup, 500, partial(_masked, name))
        entrants[f"learnergy {name}"] = partial(contenders.learnergy, f"{name}RBM", 500, theirs)
    runs = compare(MNIST, entrants, reconstruction)
    ratios = {n: runs[f"learnergy {n}"].warm / runs[f"jaxunsup {n}"].warm for n in names}
    return Report(runs, [Target(f"{name}, warm speed-up", ratios[name], 3) for name in names])


def bench_gaussian() -> Report:
    """One epoch of PCD-1 with SGD and learned variances: ISOLET, 500 units, batch 100."""
    return _epoch(partial(dataset, "real/isolet"), 500, 2, visible="gaussian", rate=0.001)


def bench_softmax() -> Report:
    """One epoch of PCD-1 with SGD: 20 Newsgroups as a sparse matrix, 50 units, batch 100."""
    news = partial(dataset, "text/20newsgroups_2000")
    return _epoch(news, 50, 2, visible="replicated_softmax", rate=0.001)


def _our_ais(arrays: Data) -> Call:
    from jaxunsup import rbm

    model = rbm.RBM(**arrays)
    return lambda: float(rbm.log_partition(0, model, n_temperatures=2000, progress=False).value)


def _rbms_ais(device: str, arrays: Data) -> Call:
    import torch

    # rbms still uses this decorator, which PyTorch removed. `torch.compile` is no faster here.
    torch.jit.script = lambda function: function
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.partition_function.ais import compute_partition_function_ais

    names = "weights", "visible_bias", "hidden_bias"
    model = BBRBM(*(torch.from_numpy(np.float32(arrays[name])).to(device) for name in names))
    torch.manual_seed(0)
    return lambda: compute_partition_function_ais(100, 2000, model)


def _log_z_error(arrays: Data, log_z: float) -> dict[str, float]:
    return {"log Z less the published 451.28": log_z - 451.28}


def bench_ais(device: str = "cpu") -> Report:
    """AIS with 100 chains and 2,000 temperatures on Salakhutdinov and Murray's CD-25 model."""
    entrants = {"jaxunsup": _our_ais, "rbms": partial(_rbms_ais, device)}
    runs = compare(partial(files.load, "published/rbm_cd25_500"), entrants, _log_z_error, 1)
    return Report(runs, [Target("Warm speed-up", runs["rbms"].warm / runs["jaxunsup"].warm, 4)])
