"""One small object of each kind that users save, and what each must still answer once loaded.

`python -m tests.saved` writes the files of a new format. Those of older formats never change.
"""

from pathlib import Path

import jax
import numpy as np
import optax
from scipy import sparse

import jaxunsup
from jaxunsup import affinity, deep, ncut, rbm
from jaxunsup.core.storage import FORMAT

FOLDER = Path(__file__).parent / "formats"
KEY = jax.random.key(0)
_ANGLES = np.arange(24)[:, None] * np.array([1.0, 2.3, 3.7, 5.1])
POINTS = np.float32(np.sin(_ANGLES) + 3 * (np.arange(24) % 2)[:, None])
BITS = np.float32(np.sin(_ANGLES) > 0)
LABELS = np.array(["even", "odd"])[np.arange(24) % 2]
SETTINGS = rbm.Settings(batch_size=24, regularizer=rbm.L1(), sampler=rbm.Persistent())
ADAM = SETTINGS.replace(optimizer=optax.adam)


def cauchy(x, y):
    return 1 / (1 + ((x - y) ** 2).sum())


def parabola(key, centre, power):
    return (jax.random.uniform(key) - centre) ** power


def fit_with(checkpoint):
    return rbm.fit(0, BITS, 2, epochs=4, sampler=rbm.Persistent(), checkpoint=checkpoint)


def make():
    short = {"epochs": 2, "sampler": rbm.Persistent()}
    masks = (rbm.Pruning(), rbm.Dropout(), rbm.DropConnect())
    dbm = deep.dbm.fit(0, BITS, (3, 2), **short)
    model, gaussian = dbm.model.layers[0], affinity.Gaussian(1.0)
    wide = sparse.csr_array(np.tile(POINTS, 9) * (np.tile(POINTS, 9) > 0.9) + np.eye(24, 36))
    return {
        "cut_neighbors": ncut.fit(0, POINTS, 2),
        "cut_kernel": ncut.fit(0, affinity.from_kernel(POINTS, gaussian), 2),
        "cut_function": ncut.fit(0, affinity.from_kernel(POINTS, cauchy), 2),
        "cut_matrix": ncut.fit(0, affinity.from_matrix(np.exp(POINTS @ POINTS.T / 30)), 2),
        "affinities": [
            affinity.blocked(POINTS, gaussian),
            affinity.low_rank(POINTS, gaussian, 4),
            affinity.from_neighbors(wide),
        ],
        "segmentation": ncut.segment(0, np.tri(6), 2),
        "restart": ncut.wkkm.run(KEY, affinity.dense(POINTS, gaussian), 2),
        "rbm_masked": rbm.fit(0, BITS, 3, regularizer=masks, **short),
        "rbm_gaussian": rbm.fit(0, POINTS, 3, visible="gaussian", **short),
        "rbm_words": rbm.fit(0, BITS, 3, visible="replicated_softmax", **short),
        "rbm_categorical": rbm.fit(0, BITS, 3, visible="categorical", **short),
        "estimate": rbm.log_likelihood(0, model, BITS),
        "dbn": deep.dbn.fit(0, BITS, (3, 2), **short),
        "dbm": dbm,
        "classifier": deep.finetune(0, dbm.model, BITS, LABELS, epochs=2),
        "state_rbm": (rbm.step(KEY, rbm.init(KEY, BITS, 2, ADAM), BITS, ADAM)[0], ADAM),
        "state_dbm": (deep.dbm.init(KEY, BITS, dbm.model, SETTINGS), SETTINGS),
        "state_classifier": (deep.classifier.init(model, 2), model),
        "sweep": jaxunsup.sweep(0, parabola, {"centre": [0.2, 0.9], "power": [2, 4]}, 3),
    }


def answer(name, obj):
    """What the object says about the data."""
    match name.split("_"):
        case ["cut", "matrix"]:
            return obj.labels, ncut.predict(obj, np.exp((POINTS + 0.1) @ POINTS.T / 30))
        case ["cut", _]:
            return obj.ncut, ncut.predict(obj, POINTS), ncut.predict(obj, POINTS + 0.1)
        case ["affinities"]:
            return [ncut.value(aff, np.arange(24) % 2, 2) for aff in obj]
        case ["segmentation" | "restart"]:
            return obj.labels
        case ["rbm", "masked"]:
            return rbm.features(obj.model, BITS), rbm.sample(0, obj.model, 4, n_steps=2)
        case ["rbm", _]:
            return rbm.features(obj.model, BITS), obj.history
        case ["estimate"]:
            return obj.value
        case ["dbn" | "dbm"]:
            return deep.features(obj.model, BITS)
        case ["classifier"]:
            return deep.predict_proba(obj, BITS), obj.classes == "odd"
        case ["state", "classifier"]:
            return deep.classifier.step(KEY, *obj, BITS, np.arange(24) % 2)[0].params
        case ["state", kind]:
            step = rbm.step if kind == "rbm" else deep.dbm.step
            return step(KEY, obj[0], BITS, obj[1])[0].fitted.parameters
        case ["sweep"]:
            return obj.best(), obj.table()["score"], jax.random.uniform(obj.key_of(1))
    raise AssertionError(name)


if __name__ == "__main__":
    folder = FOLDER / str(FORMAT)
    folder.mkdir(parents=True)
    for name, obj in make().items():
        jaxunsup.save(folder / f"{name}.safetensors", (obj, jax.tree.leaves(answer(name, obj))))
    fit_with(folder / "checkpoint")
