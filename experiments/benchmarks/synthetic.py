"""Labelled tables of any shape, which no default was tuned on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

Data = tuple[Any, np.ndarray]


def blobs(n_rows: int, n_columns: int, n_clusters: int) -> Data:
    """Overlapping blobs, so that a neighbour graph is connected and needs a search."""
    rng = np.random.default_rng(0)
    y, rank = rng.integers(n_clusters, size=n_rows), min(n_columns, 8)
    centres = rng.uniform(0, 5 * n_clusters ** (1 / rank), (n_clusters, rank))
    x = (centres[y] + rng.normal(size=(n_rows, rank))) @ np.linalg.qr(
        rng.normal(size=(n_columns, rank))
    )[0].T
    return (x + 0.01 * rng.normal(size=x.shape)).astype(np.float32), y


def bits(n_rows: int, n_columns: int, n_clusters: int, density: float = 0.3) -> Data:
    """A mixture of independent bits. Under a density of 5% it is sparse."""
    rng = np.random.default_rng(0)
    y, rates = rng.integers(n_clusters, size=n_rows), rng.beta(0.5, 0.5, (n_clusters, n_columns))
    x = (rng.random((n_rows, n_columns), np.float32) < 2 * density * rates[y]).astype(np.float32)
    return sparse.csr_array(x) if density < 0.05 else x, y


def repeated(function: Callable[[Any], Any], x: Any) -> Callable[[], Any]:
    """A call of `function` on x. One row is too quick to time, so it gets a thousand."""
    return lambda: [np.asarray(function(x)) for _ in range(1000 if x.shape[0] == 1 else 1)][-1]
