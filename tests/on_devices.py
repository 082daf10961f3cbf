"""A script that does jobs on a mesh, and saves the results. JAX counts its devices only once.

python -m tests.on_devices OUTPUT N_DEVICES [PROCESS_ID PORT]
"""

import sys

import jax
import numpy as np
from scipy import sparse

import jaxunsup
from jaxunsup import affinity, deep, ncut, rbm

RNG = np.random.default_rng(0)
POINTS = np.float32(RNG.normal(size=(1536, 2)) + 4 * (np.arange(1536) % 2)[:, None])
BITS = RNG.random((100, 6)) < 0.3


def spin(key, x, scale):
    return {"loss": scale * jax.random.normal(key) + x.sum()}


def shares(array):
    """The largest share of an array that one device holds."""
    return max(shard.data.size for shard in array.addressable_shards) / array.size


def jobs(mesh, checkpoint=None):
    key, kernel, labels = jax.random.key(0), affinity.Gaussian(1.0), np.arange(1536) % 2
    grid = {"scale": [1.0, 2.0, 3.0], "shift": [0.0, 0.5]}
    options = {"data": BITS, "setup": lambda x, shift: x + shift, "mesh": mesh, "chunk_size": 2}
    results = {"sweep": jaxunsup.sweep(0, spin, grid, 7, **options).scores}
    with jaxunsup.sharded(mesh):
        dense, low_rank = affinity.dense(POINTS, kernel), affinity.low_rank(POINTS, kernel, 128)
        graph = affinity.from_neighbors(POINTS)
        blocked = affinity.blocked(POINTS[:-1], kernel)
        results["ncuts"] = [ncut.value(aff, labels[: aff.size], 2) for aff in (low_rank, blocked)]
        run = ncut.wkkm.run(key, dense, 2)
        results["restart"] = run.ncut, np.bincount(run.labels)
        results["cut"] = ncut.fit(0, graph, 2, effort="fast").ncut
        options = {"epochs": 3, "batch_size": 50, "regularizer": rbm.Dropout()}
        trained = rbm.fit(0, BITS, 4, sampler=rbm.Persistent(), checkpoint=checkpoint, **options)
        results["rbm"] = trained.model.weights
        tuned = deep.finetune(0, trained.model, sparse.csr_array(BITS), BITS[:, 0], epochs=2)
        results["classifier"] = deep.predict_proba(tuned, BITS)
        held = [shares(x) for x in (dense.matrix, low_rank.factor, graph.core.first.values)]
        solver = ncut.solve.lower(key, dense, 2, "fast").compile().memory_analysis()
    held.append(solver.temp_size_in_bytes / dense.matrix.nbytes)
    return jax.device_get(results), held


if __name__ == "__main__":
    output, n_devices, *process = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(n_devices))
    if process:
        address = f"127.0.0.1:{process[1]}"
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=int(process[0]),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    mesh = jax.make_mesh((2, jax.device_count() // 2), ("a", "b"))
    jaxunsup.save(f"{output}{jax.process_index()}", jobs(mesh, f"{output}.checkpoint"))
