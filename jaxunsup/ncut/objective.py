"""The normalized cut of hard and of soft labels."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxunsup.affinity import Affinity
from jaxunsup.core.tracing import has_tracers


def value(aff: Affinity, labels: Any, n_clusters: int) -> Float[Array, ""]:
    """Ncut = sum_m cut_m / volume_m, with no factor 1/2, for labels in [0, n_clusters).

    A cluster of no volume counts 1, which keeps Theorem 7's identity, and keeps a run that lost a
    cluster from looking best. A label outside the range gives NaN.

    >>> from jaxunsup import affinity
    >>> path = affinity.from_matrix([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]])
    >>> print(f"{value(path, [0, 0, 1, 1], 2):.4f}")
    0.6667
    """
    return _value(aff.unscaled(), check_labels("labels", labels, aff), n_clusters)


@partial(jax.jit, static_argnames="n_clusters")
def _value(aff: Affinity, labels: Array, n_clusters: int) -> Array:
    members = jax.nn.one_hot(labels, n_clusters, dtype=aff.degrees.dtype)
    valid = ((labels >= 0) & (labels < n_clusters)) | (aff.degrees == 0)
    return jnp.where(valid.all(), soft_value(aff, members), jnp.nan)


@jax.jit
def soft_value(aff: Affinity, memberships: Any) -> Float[Array, ""]:
    """sum_m u_m' K (1 - u_m) / u_m' d, for rows of probabilities: a loss to differentiate.

    It equals `value` at one-hot rows. With `dense` or `blocked` inside the function that is
    differentiated, gradients also reach the points and sigma.

    >>> from jaxunsup import affinity
    >>> x, u = jnp.array([[0.0], [1], [4]]), jnp.array([[0.9, 0.1], [0.9, 0.1], [0.2, 0.8]])
    >>> print(jax.grad(lambda s: soft_value(affinity.dense(x, affinity.Gaussian(s)), u))(2.0) > 0)
    True
    """
    return cut_ratios(*cuts_and_volumes(aff, jnp.asarray(memberships))).sum()


def cuts_and_volumes(
    aff: Affinity, members: Float[Array, "n m"]
) -> tuple[Float[Array, " m"], Float[Array, " m"]]:
    """Summing what leaves a cluster avoids volume - association, which cancels for a small cut."""
    cuts = ((1 - members) * aff.multiply(members)).sum(0)
    return cuts, (members * aff.degrees[:, None]).sum(0)


def cut_ratios(cuts: Float[Array, " m"], volumes: Float[Array, " m"]) -> Float[Array, " m"]:
    """cut / volume, or 1 with no volume. A low-rank cut can round below 0."""
    return jnp.where(volumes > 0, jnp.maximum(cuts, 0) / jnp.where(volumes > 0, volumes, 1), 1)


def check_n_clusters(n_clusters: int, aff: Affinity) -> None:
    """Refuse more clusters than rows."""
    if not 1 <= n_clusters <= aff.size:
        raise ValueError(f"n_clusters must be from 1 to the {aff.size} rows, got {n_clusters}.")


def check_labels(name: str, labels: Any, aff: Affinity) -> Int[Array, " n"]:
    """One integer for each row of the affinity."""
    array = (
        jnp.asarray(labels)
        if isinstance(labels, jax.Array) or has_tracers(labels)
        else np.asarray(labels)
    )
    if array.shape != (aff.size,) or array.dtype.kind not in "biu":
        raise ValueError(
            f"{name} has shape {array.shape} and type {array.dtype}; "
            f"give one integer for each of the {aff.size} rows."
        )
    return jnp.asarray(array.astype(np.int32))


def sizes(labels: Any) -> str:
    """The rows in each cluster, to print."""
    return f"sizes={np.array2string(np.bincount(labels), threshold=12, separator=', ')}"
