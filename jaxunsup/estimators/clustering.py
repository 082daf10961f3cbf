"""Normalized cut and kernel k-means as scikit-learn clusterers."""

from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.metrics.pairwise import (
    PAIRWISE_KERNEL_FUNCTIONS,
    euclidean_distances,
    pairwise_kernels,
)
from sklearn.utils import check_symmetric

from jaxunsup import affinity, ncut
from jaxunsup.affinity.tables import spread
from jaxunsup.core.checks import as_count, as_number, as_weights, check_option
from jaxunsup.core.memory import check_host_memory
from jaxunsup.estimators.base import Estimator, all_or_nothing


class _Clusterer(ClusterMixin, Estimator):
    """Turns a kernel, given as scikit-learn takes it, into an affinity."""

    gamma: Any
    kernel_params: Any
    _option: str
    """The name of the parameter that holds the kernel."""

    def _build(self, X: Any, kernel: Any, gamma: Any, sample_weight: Any = None) -> Any:
        self._rows, self._gamma = None, gamma
        if isinstance(kernel, affinity.Kernel):
            return affinity.from_kernel(X, kernel, sample_weight=sample_weight)
        if kernel == "rbf":
            sigma = (2 * as_number("gamma", gamma, above=True)) ** -0.5
            try:
                return affinity.from_kernel(
                    X, affinity.Gaussian(sigma), sample_weight=sample_weight
                )
            except ValueError as error:
                raise ValueError(f"{error} Here gamma = 1 / (2 sigma^2) = {gamma:g}.") from None
        if kernel != "precomputed":
            self._rows = X.copy()
        matrix = check_symmetric(self._affinities(X), tol=1e-5)
        return affinity.from_matrix(matrix, symmetrize=True, sample_weight=sample_weight)

    def _affinities(self, X: Any) -> Any:
        """The rows, or their affinities to the training rows under a kernel of scikit-learn's."""
        if self._rows is None:
            return X
        n_bytes = 3 * X.dtype.itemsize * X.shape[0] * self._rows.shape[0]
        check_host_memory("This kernel's matrix", n_bytes, 'use "rbf", or fewer rows')
        kernel = getattr(self, self._option)
        options = {} if self._gamma is None or callable(kernel) else {"gamma": self._gamma}
        options |= self.kernel_params or {}
        return pairwise_kernels(X, self._rows, kernel, filter_params=True, **options)

    def _check_kernel(self, *own: str) -> Any:
        kernel = getattr(self, self._option)
        if not (isinstance(kernel, affinity.Kernel) or callable(kernel)):
            check_option(self._option, kernel, (*own, "precomputed", *PAIRWISE_KERNEL_FUNCTIONS))
        return kernel

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, self._option) == "precomputed"
        return tags


class NormalizedCut(_Clusterer):
    """`ncut.fit`, in the place of `sklearn.cluster.SpectralClustering`. It also has `predict`.

    Args:
        n_clusters: the number of clusters.
        affinity: "nearest_neighbors", "rbf", "precomputed", an `affinity.Kernel`, or any other
            non-negative `metric` of `pairwise_kernels`. "auto" is "rbf" if `gamma` is given, and
            else "nearest_neighbors".
        gamma: in the kernel exp(-gamma |x - y|^2). None is 1.
        n_neighbors: for "nearest_neighbors".
        kernel_params: further arguments of `pairwise_kernels`.
        effort: "fast", "default" or "thorough".
        random_state: None, a seed or a `RandomState`.
        verbose: whether a long search shows a bar.

    Attributes:
        labels_: the cluster of each training row.
        ncut_: their Ncut.
        result_: the result of `ncut.fit`.

    >>> NormalizedCut(2).fit_predict([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """

    _option = "affinity"

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        affinity: Any = "auto",
        gamma: Any = None,
        n_neighbors: Any = 15,
        kernel_params: Any = None,
        effort: Any = "default",
        random_state: Any = None,
        verbose: Any = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.affinity = affinity
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.kernel_params = kernel_params
        self.effort = effort
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> "NormalizedCut":
        """Cluster the rows of X, or the nodes of a precomputed affinity."""
        X, kernel = self._checked(X, reset=True), self._check_kernel("auto", "nearest_neighbors")
        if kernel == "auto":
            kernel = "nearest_neighbors" if self.gamma is None else "rbf"
        if kernel == "nearest_neighbors":
            self._rows, aff = None, affinity.from_neighbors(X, self.n_neighbors)
        else:
            aff = self._build(X, kernel, 1.0 if self.gamma is None else self.gamma)
        options = {"effort": self.effort, "progress": bool(self.verbose)}
        self.result_ = ncut.fit(self._key(), aff, self.n_clusters, **options)
        self.labels_, self.ncut_ = self.result_.labels, self.result_.ncut
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each new row. For "precomputed", X holds affinities to the old rows."""
        X = self._checked(X)
        return np.asarray(ncut.predict(self.result_, self._affinities(X)))


class KernelKMeans(_Clusterer):
    """`ncut.kmeans.fit`: k-means in the feature space of a positive semi-definite kernel.

    Args:
        n_clusters: the number of clusters.
        kernel: "rbf", "precomputed", an `affinity.Kernel`, or any other `metric` of
            `pairwise_kernels`.
        gamma: in the kernel exp(-gamma |x - y|^2). None is about 1 over the median squared
            distance between rows.
        kernel_params: further arguments of `pairwise_kernels`.
        n_init: the restarts from k-means++, of which the best is kept.
        max_iter: the most steps of a restart.
        random_state: None, a seed or a `RandomState`.

    Attributes:
        labels_: the cluster of each training row.
        inertia_: the weighted sum of squared distances to the centres, in feature space.
        n_iter_: the steps of the best restart.
        result_: the result of `ncut.kmeans.fit`.

    >>> KernelKMeans(2).fit([[0], [1], [8], [9]]).predict([[2], [7]])
    array([0, 1], dtype=int32)
    """

    _option = "kernel"

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        kernel: Any = "rbf",
        gamma: Any = None,
        kernel_params: Any = None,
        n_init: Any = 10,
        max_iter: Any = 300,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.gamma = gamma
        self.kernel_params = kernel_params
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KernelKMeans":
        """Cluster the rows of X, or those of a precomputed kernel."""
        X, kernel, gamma = self._checked(X, reset=True), self._check_kernel(), self.gamma
        if gamma is None and kernel == "rbf":
            present = np.flatnonzero(as_weights(sample_weight, X.shape[0]))
            rows = X[present[spread(len(present), 500)]].astype(float)
            gamma = 1 / _typical_squared_distance(rows, as_count("n_clusters", self.n_clusters))
        aff = self._build(X, kernel, gamma, sample_weight)
        counts = as_count("n_init", self.n_init), as_count("max_iter", self.max_iter)
        self.result_ = ncut.kmeans.fit(self._key(), aff, self.n_clusters, *counts)
        self.labels_, self.inertia_ = self.result_.labels, self.result_.inertia
        self.n_iter_ = self.result_.n_steps
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre to each new row. For "precomputed", X holds the kernel's values."""
        X = self._checked(X)
        return ncut.kmeans.predict(self.result_, self._affinities(X))

    def _affinities(self, X: Any) -> Any:
        """A constant added to a kernel changes no distance, and leaves no negative value."""
        values = super()._affinities(X)
        is_matrix = self._rows is not None or self.kernel == "precomputed"
        if is_matrix and isinstance(values, np.ndarray) and values.min() < 0:
            return values - values.min()
        return values


def _typical_squared_distance(X: Any, n_clusters: int) -> float:
    """The median, unless clusters are so far apart that float32 could not see inside them."""
    squared = euclidean_distances(
        X - np.median(X, 0) if isinstance(X, np.ndarray) else X, squared=True
    )
    if not (squared := squared[squared > 0]).size:
        return 1.0
    return min(np.median(squared), 100 * np.quantile(squared, 0.5 / n_clusters))
