"""How far to trust a cut that was found on a low-rank form of a kernel."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxunsup.affinity import LowRank
from jaxunsup.affinity.kernels import FEW_DIMENSIONS
from jaxunsup.affinity.sources import Points
from jaxunsup.core.precision import matmul
from jaxunsup.ncut.moves import Partition
from jaxunsup.ncut.objective import cut_ratios

_TILE = 1024


@partial(jax.jit, static_argnames="n_clusters")
def true_ncut(points: Points, labels: Any, n_clusters: int) -> Float[Array, ""]:
    """The Ncut under the kernel itself, from the tiles on one side of its diagonal."""
    members = jax.nn.one_hot(labels, n_clusters, dtype=points.x.dtype) * points.weights[:, None]
    x, members = (
        jnp.pad(a, [(0, -len(a) % _TILE), (0, 0)]).reshape(-1, _TILE, a.shape[1])
        for a in (points.x, members)
    )

    def add(half: Array, pair: Any) -> tuple[Array, None]:
        i, j = pair
        gram = points.kernel.gram(x[i], x[j])
        if x.shape[2] > FEW_DIMENSIONS:  # The distance from a point to itself has rounding.
            itself = (i == j) & jnp.eye(_TILE, dtype=bool)
            gram = jnp.where(itself, points.kernel.diagonal(x[i])[:, None], gram)
        links = matmul(members[i].T, matmul(gram, members[j]))
        return half + jnp.where(i == j, links / 2, links), None

    half, _ = jax.lax.scan(add, jnp.zeros((n_clusters,) * 2, x.dtype), np.triu_indices(len(x)))
    links = half + half.T
    return cut_ratios(jnp.where(np.eye(n_clusters), 0, links).sum(1), links.sum(1)).sum()


def rank_error(core: LowRank, best: Partition) -> float:
    """A bound: what the factor misses is semi-definite, so |E_ij| <= sqrt(E_ii E_jj)."""
    linked = best.labels >= 0
    roots, volumes = (
        np.bincount(best.labels[linked], np.asarray(terms)[linked])
        for terms in (np.sqrt(core.missing), core.degrees)
    )
    cut_errors, volume_errors = roots * (roots.sum() - roots), roots * roots.sum()
    least = np.maximum(volumes - volume_errors, np.finfo(float).eps * volumes)
    return float(np.minimum((cut_errors + best.ratios * volume_errors) / least, 1).sum())
