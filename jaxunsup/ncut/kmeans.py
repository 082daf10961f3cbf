"""The front door to plain kernel k-means, which is the paper's iteration with every degree 1."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxunsup.affinity import Affinity
from jaxunsup.affinity.sources import Source, required
from jaxunsup.core.checks import as_count, as_key
from jaxunsup.core.memory import check_memory
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut import wkkm
from jaxunsup.ncut.fitting import as_prepared
from jaxunsup.ncut.objective import sizes
from jaxunsup.ncut.results import label_rest, renumber


class KMeans(Pytree):
    """The best restart of kernel k-means.

    Attributes:
        labels: the cluster of each row.
        inertia: the weighted sum of squared distances to the centres, in feature space.
        n_steps: the steps that the restart took.
        converged: whether the last of them changed no label.
        source: the training points.
        centers: each centre's coefficients on the points' weighted features, (points, clusters).
        norms: each centre's squared norm.
    """

    labels: Any
    inertia: Any
    n_steps: Any
    converged: Any
    source: Source
    centers: Any
    norms: Any

    def _summary(self) -> list[str]:
        return [*self._named("inertia", "converged"), sizes(self.labels)]


def fit(
    key: Any, aff: Affinity, n_clusters: Any, n_restarts: Any = 10, max_steps: Any = 300
) -> KMeans:
    """K-means in the feature space of a positive semi-definite kernel, from k-means++ starts.

    >>> from jaxunsup import affinity
    >>> result = fit(0, affinity.from_kernel([[0], [1], [8], [9]], affinity.Gaussian(2.0)), 2)
    >>> print(result.labels, predict(result, [[7]]))
    [0 0 1 1] [1]
    """
    if not isinstance(aff, Affinity):
        raise TypeError(f"aff is a {type(aff).__name__}; pass affinity.from_kernel(x, kernel).")
    key, n_clusters = as_key(key), as_count("n_clusters", n_clusters)
    aff, n_restarts = as_prepared(aff, None, n_clusters), as_count("n_restarts", n_restarts)
    core, source = aff.core, required(aff.source)
    check_memory("These restarts", 24 * core.size * n_clusters * n_restarts, "ask for fewer")
    job = key, core, n_clusters, n_restarts, as_count("max_steps", max_steps)
    run, found = jax.device_get(_best_restart(*job))

    labels, order = renumber(aff, run.labels)
    unit = np.sum(aff.weights, dtype=float) / np.sum(core.weights)
    centers = (run.labels[: len(source.weights), None] == order[None]) / found.volumes[order][None]
    norms = (found.associations / found.volumes**2)[order] * aff.scale / unit**2
    inertia = max(float(run.objective), 0.0) * float(aff.scale / unit)
    centers = centers.astype(core.degrees.dtype)
    result = KMeans(None, inertia, int(run.n_steps), bool(run.converged), source, centers, norms)
    return result.replace(labels=label_rest(aff, labels, partial(_nearest, result)))


def predict(result: KMeans, x: Any) -> np.ndarray:
    """The nearest centre to each new point. For `from_matrix`, x holds the kernel's values."""
    return _nearest(result, result.source.check(x))


def _nearest(result: KMeans, rows: Any) -> np.ndarray:
    log_sums, shares = result.source.extend(rows, np.asarray(result.centers))
    products = np.exp(log_sums)[:, None] * shares
    return (np.asarray(result.norms)[None] - 2 * products).argmin(1).astype(np.int32)


@partial(jax.jit, static_argnames=("n_clusters", "n_restarts"))
def _best_restart(
    key: jax.Array, aff: Affinity, n_clusters: int, n_restarts: int, max_steps: Any
) -> tuple[wkkm.Run, wkkm.Centers]:
    ones = jnp.ones_like(aff.degrees)
    restart = partial(wkkm.run, aff=aff, n_clusters=n_clusters, max_steps=max_steps, weights=ones)
    runs = jax.vmap(restart)(jax.random.split(key, n_restarts))
    best = jax.tree.map(lambda x: x[runs.objective.argmin()], runs)
    return best, wkkm.update(aff, best.labels, n_clusters, ones)
