"""The Ncut in float64, by code that shares nothing with the library."""

import numpy as np
from scipy.spatial.distance import cdist


def matrix_ncut(matrix: np.ndarray, labels: np.ndarray) -> float:
    """The Ncut of a dense or SciPy sparse matrix."""
    members = _members(labels)
    return _ncut(matrix.astype(float) @ members, members)


def gaussian_ncut(x: np.ndarray, sigma: float, labels: np.ndarray) -> float:
    """The Ncut under a Gaussian kernel, a few rows at a time."""
    x, members = x.astype(float) / sigma, _members(labels)
    x -= x.mean(0)
    norms = (x**2).sum(1)

    def links(rows: np.ndarray) -> np.ndarray:
        if x.shape[1] < 8:
            return np.exp(-cdist(rows, x, "sqeuclidean") / 2) @ members
        return np.exp(rows @ x.T - norms[None] / 2 - (rows**2).sum(1)[:, None] / 2) @ members

    return _ncut(np.vstack([links(rows) for rows in np.array_split(x, 1 + len(x) // 500)]), members)


def _members(labels: np.ndarray) -> np.ndarray:
    return (np.asarray(labels)[:, None] == np.unique(labels)[None]).astype(float)


def _ncut(links: np.ndarray, members: np.ndarray) -> float:
    return float((((1 - members) * links).sum(0) / links.sum(0)).sum())
