"""The front doors that have no peer: on one row, and at a size and ten times that size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks.harness import Report, Target, compare, unscored
from experiments.benchmarks.synthetic import bits, blobs, repeated

Call = Callable[[], Any]
QUIET = {"progress": False}


def _cut(n_rows: int) -> Call:
    from jaxunsup import affinity, ncut

    x = blobs(n_rows, 2, 5)[0]
    return lambda: ncut.fit(0, affinity.from_kernel(x, affinity.Gaussian(1.0)), 5, **QUIET).labels


def _segment(n_pixels: int) -> Call:
    from PIL import Image
    from skimage import data

    from jaxunsup import ncut

    image = np.asarray(Image.fromarray(data.coffee()).resize([int(n_pixels**0.5)] * 2))
    return lambda: ncut.segment(0, image, 6).labels


def _assign(n_rows: int) -> Call:
    from jaxunsup import ncut

    x = blobs(5000 + n_rows, 5, 5)[0]
    return repeated(partial(ncut.predict, ncut.fit(0, x[:5000], 5, **QUIET)), x[5000:])


def _fit(kind: str, x: np.ndarray) -> Any:
    import jax

    from jaxunsup import deep, rbm

    fit, size = (rbm.fit, 128) if kind == "rbm" else (getattr(deep, kind).fit, (128, 64))
    return jax.block_until_ready(fit(0, x, size, epochs=2, **QUIET).model)


def _train(kind: str, n_rows: int) -> Call:
    return partial(_fit, kind, bits(n_rows, 100, 10)[0])


def _model(kind: str) -> Any:
    return _fit(kind, bits(1000, 100, 10)[0])


def _finetune(n_rows: int) -> Call:
    from jaxunsup import deep

    model, data = _model("dbn"), bits(n_rows, 100, 10)
    return lambda: deep.finetune(0, model, *data, epochs=2, **QUIET).history


def _features(kind: str, n_rows: int) -> Call:
    from jaxunsup import deep, rbm

    features = rbm.features if kind == "rbm" else deep.features
    return repeated(partial(features, _model(kind)), bits(n_rows, 100, 10)[0])


def _sample(kind: str, n_rows: int) -> Call:
    from jaxunsup import deep, rbm

    sample, model = (rbm if kind == "rbm" else getattr(deep, kind)).sample, _model(kind)
    return lambda: np.asarray(sample(0, model, n_rows, n_steps=100, **QUIET))


def _score(n_rows: int) -> Call:
    from jaxunsup import rbm

    model, x = _model("rbm"), bits(n_rows, 100, 10)[0]
    return lambda: float(rbm.log_likelihood(0, model, x, n_temperatures=1000, **QUIET).value)


def _sized(door: Callable[[int], Call], size: int, _: None) -> Call:
    return door(size)


def _table(doors: dict[str, tuple[Callable[[int], Call], int]], one_row: bool = False) -> Report:
    runs, targets = {}, []
    for name, (door, size) in doors.items():
        sizes = [1] * one_row + [size, 10 * size]
        entrants = {f"{name}, {n:,}": partial(_sized, door, n) for n in sizes}
        *_, small, large = (found := compare(type(None), entrants, unscored)).values()
        runs |= found
        targets.append(Target(f"{name}, growth of time", large.warm / small.warm, at_most=13))
        targets.append(Target(f"{name}, growth of memory", large.peak / small.peak, at_most=10))
    return Report(runs, targets)


def bench_fitting() -> Report:
    """Each number is a count of rows or pixels. Every job is linear in it.

    Cuts have 2 columns, 5 clusters and a Gaussian kernel. Models have 100 columns, 128 units, a
    second layer of 64 if they are deep, and 2 epochs.
    """
    fits = {"rbm": "`rbm.fit`", "dbn": "`dbn.fit`", "dbm": "`dbm.fit`"}
    return _table(
        {"`ncut.fit`": (_cut, 20_000), "`segment`": (_segment, 300_000)}
        | {name: (partial(_train, kind), 20_000) for kind, name in fits.items()}
        | {"`finetune`": (_finetune, 20_000), "`log_likelihood`": (_score, 20_000)}
    )


def bench_using() -> Report:
    """The same models, and a default cut of 5,000 rows, on new rows.

    The time of one row is that of 1,000 calls, except for `sample`, which runs 100 Gibbs steps.
    """
    return _table(
        {
            "`ncut.predict`": (_assign, 20_000),
            "`rbm.features`": (partial(_features, "rbm"), 20_000),
            "`deep.features` of a DBM": (partial(_features, "dbm"), 20_000),
            "`rbm.sample`": (partial(_sample, "rbm"), 1000),
            "`dbn.sample`": (partial(_sample, "dbn"), 1000),
            "`dbm.sample`": (partial(_sample, "dbm"), 1000),
        },
        one_row=True,
    )
