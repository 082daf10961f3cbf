"""The two cheap forms of a radial kernel. Each is tried on a sample first, and is None if unfit."""

import math

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.spatial import KDTree

from jaxunsup.affinity.cholesky import TRUSTED_RESIDUAL, LowRank, Pivots, factorize
from jaxunsup.affinity.kernels import FEW_DIMENSIONS, Radial
from jaxunsup.affinity.search import nearest
from jaxunsup.affinity.sources import HostPoints, Points
from jaxunsup.affinity.tables import densify, shift, spread, squared_norms, unpack
from jaxunsup.core.memory import available_memory
from jaxunsup.core.padding import SMALL, pad_rows

NEGLIGIBLE = 1e-14
"""A narrow kernel becomes a graph by dropping the entries below this."""
MAX_RANK = 2048


def truncated(source: HostPoints) -> sparse.csr_array | None:
    """The kernel as a graph, if each point reaches only a few others."""
    kernel, weights, (n, dimensions) = source.kernel, source.weights, source.x.shape
    if not isinstance(kernel, Radial) or dimensions > FEW_DIMENSIONS or n <= 2 * SMALL:
        return None
    x, radius = densify(shift(source.x, source.origin, kernel.sigma)), kernel.reach(NEGLIGIBLE)
    sample = x[spread(n, 8192)]
    counts = KDTree(sample).query_ball_point(sample[::32], radius, return_length=True)
    reached = (counts.mean() - 1) / len(sample) * n
    if reached > min(n / 32, 2000) or 80 * n * reached > available_memory():
        return None
    left, right = KDTree(x).query_pairs(radius, output_type="ndarray").T.astype(np.int32)
    values = np.exp(kernel.log_profile(squared_norms(x[left] - x[right])))
    upper = sparse.csr_array((weights[left] * weights[right] * values, (left, right)), shape=(n, n))
    return upper + upper.T + sparse.diags_array(weights**2)


def factored(source: HostPoints, points: Points) -> LowRank | None:
    """The kernel as a factor that is trusted and well under the dense size."""
    x = unpack(source.x)
    n, size = x.shape[0], 512
    limit = min(MAX_RANK, n // 5, available_memory() // (2 * n * points.x.dtype.itemsize))
    if not isinstance(source.kernel, Radial) or n <= SMALL:
        return None
    # A sample is large enough once its rank has stopped keeping pace with its size.
    while (pivots := _pivot(source, sample := spread(n, size))).count > 0.65 * size:
        if pivots.count > 0.7 * limit or (pivots.count == size and x.shape[1] > FEW_DIMENSIONS):
            return None
        size *= 2
    # The sample misses the outliers. After those, the factor itself shows what is missing.
    need = nearest(x[sample], x, 4).distances.sum(1)
    for _ in range(3):
        kept, room = pivots.indices[: pivots.count], min(max(2 * size - pivots.count, size), n - 1)
        pivots = _pivot(source, np.union1d(kept, np.argpartition(-need, room)[:room]))
        if pivots.count > limit:
            break
        if (core := factorize(points, pivots)).trusted:
            return core
        need = np.asarray(core.missing)[:n] / source.weights**2
        del core
    return None


def _pivot(source: HostPoints, candidates: np.ndarray) -> Pivots:
    """LAPACK's pivoted Cholesky. Unlike the pure one it is blocked, and has nothing to compile."""
    gram = source.gram(candidates)
    lower, order, count, _ = lapack.dpstrf(gram.T, TRUSTED_RESIDUAL / 8, lower=1, overwrite_a=1)
    rank = 64 * math.ceil(count / 64)
    lower = np.pad(np.tril(lower[:count, :count]), (0, rank - count))
    return Pivots(pad_rows(candidates[order[:count] - 1], rank), lower, count)
