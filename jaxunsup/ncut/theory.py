"""The population quantities of Terada and Yamamoto, estimated on new samples."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxunsup import affinity
from jaxunsup.affinity.sources import HostPoints, Points, extend
from jaxunsup.affinity.tables import densify
from jaxunsup.ncut.objective import check_labels, cut_ratios, cuts_and_volumes
from jaxunsup.ncut.prediction import as_predictor


def population_value(
    kernel: Any, x: Any, labels: Any, reference: Any, n_clusters: int
) -> Float[Array, ""]:
    """The Monte-Carlo population Ncut of a rule that gave `labels` to the fresh sample x. Pure.

    As in section E of the paper's supplement, cuts are summed within x, and volumes between x and
    `reference`, a second independent sample. Memory is linear in their sizes.

    >>> x = jax.random.uniform(jax.random.key(0), (2, 2000, 1))
    >>> print(f"{population_value(affinity.Gaussian(1e3), x[0], x[0, :, 0] > 0.5, x[1], 2):.2f}")
    1.00
    """
    aff = affinity.blocked(x, kernel)
    members = jax.nn.one_hot(
        check_labels("labels", labels, aff), n_clusters, dtype=aff.degrees.dtype
    )
    cuts = cuts_and_volumes(aff, members)[0] / aff.size
    degrees = affinity.empirical_degree(affinity.blocked(reference, kernel), x)
    return cut_ratios(cuts, (members * degrees[:, None]).sum(0)).sum()


def risk(result: Any, x: Any, degrees: Any = None) -> Float[Array, ""]:
    """The mean of d(x) min_m |psi(x) - mu_m|^2 over new points x, for a fitted codebook mu.

    psi(x) = k(x, .) / (d(x) d(.)). d is the training sample's empirical degree, unless `degrees`
    gives its values at x, such as the true ones. `result` comes from `fit` or `predictor`.

    >>> from jaxunsup import ncut
    >>> x, labels = jnp.array([[0.0], [1], [8], [9]]), [0, 0, 1, 1]
    >>> aff = affinity.dense(x, affinity.Gaussian(1.0))
    >>> print(f"{risk(ncut.predictor(aff, labels, 2), x):.3f}")
    0.490
    """
    fitted = as_predictor(result)
    source = fitted.source
    if not isinstance(source, Points | HostPoints):
        raise TypeError("result was fitted on a graph, which has no codebook; use a kernel.")
    log_sums, shares = extend(source, x, fitted.members)
    total = source.weights.sum()
    empirical = jnp.exp(log_sums) / total
    degrees = empirical if degrees is None else jnp.asarray(degrees)
    if degrees.shape != empirical.shape:
        raise ValueError(f"degrees has shape {degrees.shape}; give one a row ({len(empirical)}).")
    # With mu = total sum_j w_j k(X_j, .) / v, |mu|^2 = total^2 a / v^2.
    scores = fitted.scores(shares * jnp.where(degrees > 0, empirical / degrees, 1)[:, None])
    nearest = total**2 * jnp.where((fitted.volumes > 0)[None], scores, jnp.inf).min(1)
    points = x if isinstance(x, jax.Array) else densify(source.check(x))
    return (
        source.kernel.diagonal(jnp.asarray(points, degrees.dtype)) / degrees + degrees * nearest
    ).mean()
