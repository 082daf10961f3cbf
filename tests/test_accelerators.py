"""What can be checked without an accelerator: the core's programs are fit for one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from jaxunsup import affinity, deep, ncut, rbm
from jaxunsup.core.precision import matmul

ONE_EPOCH = rbm.Settings(epochs=1, batch_size=20)
GRAPH = affinity.from_matrix(sparse.eye_array(1400, k=1) + sparse.eye_array(1400, k=-1))


def cuts(key, x):
    kernel = affinity.Gaussian(1.0)
    dense, low_rank = affinity.dense(x, kernel), affinity.low_rank(x, kernel, 8)
    found = ncut.solve(key, dense, 3), ncut.solve(key, GRAPH, 3)
    runs = [ncut.wkkm.run(key, aff, 3) for aff in (low_rank, affinity.blocked(x, kernel))]
    predictor = ncut.predictor(dense, found[0].labels, 3)
    return (
        found,
        runs,
        ncut.predict(predictor, x),
        ncut.spectral.predict(ncut.spectral.cluster(key, dense, 3), x),
    )


def machines(key, x):
    regularizer = rbm.AdaptiveL1(), rbm.PartialDropConnect(n_masks=2), rbm.Dropout()
    masked = rbm.train(key, x, 4, ONE_EPOCH.replace(regularizer=regularizer)).model
    words = rbm.train(key, x, 4, ONE_EPOCH, visible="replicated_softmax").model
    codes = rbm.train(key, x, 4, ONE_EPOCH, visible=rbm.Categorical((2,) * 20)).model
    scores = [rbm.log_likelihood(key, model, x, method="ais") for model in (masked, words)]
    return (
        scores,
        rbm.sample(key, codes, 2),
        rbm.exact_gradient(codes, x),
        rbm.pseudo_likelihood(masked, x),
    )


def stacks(key, x):
    start = deep.dbm.pretrain(key, x, (4, 3), ONE_EPOCH, visible="gaussian")
    dbm = deep.dbm.train(key, x, start, ONE_EPOCH).model
    dbn = deep.DBN(start.layers)
    fitted = deep.classifier.train(key, dbm, x, jnp.zeros(len(x), int), 2)
    bounds = deep.dbm.lower_bound(key, dbm, x), deep.dbn.lower_bound(key, dbn, x)
    return bounds, deep.predict(fitted, x), deep.dbn.sample(key, dbn, 2)


@pytest.mark.parametrize("job", [cuts, machines, stacks])
def test_it_lowers_for_cuda_and_tpu_in_full_precision_with_no_call_to_the_host(job):
    arguments = jax.random.key(0), np.zeros((1400, 20), "float32")
    function = jax.jit(lambda key, x: jax.tree.leaves(job(key, x)))
    assert not function.trace(*arguments).jaxpr.effects
    program = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments).mlir_module()
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    assert len(products) > 20
    assert [line for line in products if "[HIGHEST, HIGHEST]" not in line] == []
    assert "callback" not in program


def test_a_cpu_is_not_asked_for_a_precision_that_would_only_slow_it():
    traced = jax.jit(matmul).trace(np.ones((3, 3), "float32"), np.ones(3, "float32"))
    assert "HIGHEST" not in traced.lower(lowering_platforms=("cpu",)).as_text()
