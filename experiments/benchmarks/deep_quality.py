"""The bound of a DBM, and the test errors of fine-tuned networks.

Every setting here was chosen on validation rows.
"""

from functools import partial
from typing import Any

from experiments.benchmarks import rbm_judges as judges
from experiments.benchmarks.harness import Report, Target, compare
from experiments.benchmarks.rbm_contenders import Call, Data, dataset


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
    """The variational bound of a 784-500-1000 DBM on binarized MNIST."""
    runs = compare(partial(dataset, "binary/binarized_mnist"), {"jaxunsup": _dbm}, _bounds, 0)
    run = runs["jaxunsup"]
    bound = Target("Test bound", min(run.scores["test"], run.scores["AIS"]), -86)
    return Report(runs, [bound, Target("Minutes", run.cold / 60, at_most=45)])
