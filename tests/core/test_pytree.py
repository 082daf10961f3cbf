import jax
import numpy as np

from jaxunsup import Status, deep, rbm
from jaxunsup.affinity import Gaussian, Laplacian


def test_classes_with_the_same_fields_differ_in_structure():
    assert jax.tree.structure(Gaussian(1.0)) != jax.tree.structure(Laplacian(1.0))
    assert jax.tree.structure(Gaussian(1.0)) == jax.tree.structure(Gaussian(2.0))


def test_arrays_print_as_shapes():
    assert repr(Gaussian(np.ones(3))) == "Gaussian(sigma=float64[3])"


def test_results_print_a_short_summary():
    model = rbm.RBM(np.ones((6, 4)), np.zeros(6), np.zeros(4), keep=rbm.Keep(hidden=0.5))
    history = {"epoch": np.arange(1.0, 4), "stage": np.zeros(3), "validation": -np.ones(3) / 3}
    trained = rbm.Trained(deep.DBN((model,)), (history,), Status.FINISHED, None, None)
    assert repr(trained) == (
        "Trained(DBN(6 Bernoulli, 4 hidden), finished, epoch=3, validation=-0.333333)"
    )
    pruned = model.replace(support=np.eye(6, 4) == 0)
    assert repr(pruned) == "RBM(6 Bernoulli, 4 hidden, Keep(hidden=0.5), 17% pruned)"
    runs = rbm.Trained(jax.tree.map(lambda x: np.stack([x] * 3), model), {}, [0, 1, 0], None, None)
    assert repr(runs).startswith("Trained(RBM(3 runs, 6 Bernoulli")
    assert repr(runs).endswith("2 finished, 1 diverged)")


def test_placeholders_and_tracers_print():
    model, seen = rbm.RBM(np.ones((6, 4)), np.zeros(6), np.zeros(4)), []
    assert repr(jax.tree.map(lambda _: 0, model)).startswith("RBM(weights=0, visible_bias=0")
    jax.eval_shape(lambda *parts: seen.extend(map(repr, parts)), model, Gaussian(1.0))
    assert seen[0] == "RBM(6 Bernoulli, 4 hidden)"
    assert seen[1].startswith("Gaussian(sigma=")
    assert "key<fry>" in repr(Gaussian(jax.random.key(0)))
