"""Rows on the device, dense or sparse: shuffled batches, and passes in bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int
from scipy import sparse

from jaxunsup.core.padding import pad_rows, padded_size
from jaxunsup.core.precision import einsum
from jaxunsup.core.pytree import Pytree
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import ragged_table

_SHUFFLE_ROUNDS = 16


class SparseRows(Pytree):
    """A CSR table that the pure functions take in place of an array. Only a batch is ever dense.

    >>> SparseRows.from_scipy(sparse.eye_array(3))[jnp.array([2])].tolist()
    [[0.0, 0.0, 1.0]]
    """

    values: Array
    columns: Array
    starts: Array
    n_columns: int = struct.field(pytree_node=False)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseRows":
        """From any SciPy sparse matrix or array."""
        rows = sparse.csr_array(matrix.astype(np.promote_types(matrix.dtype, np.float32)))
        size = padded_size(rows.nnz)
        arrays = pad_rows(rows.data, size), pad_rows(rows.indices, size), rows.indptr
        return cls(*jax.device_put(arrays), n_columns=rows.shape[1])  # type: ignore[misc]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.n_columns

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __getitem__(self, index: Int[Array, " rows"]) -> Array:
        first = self.starts[index]

        def entries(_: Array, rows: Array, positions: Array) -> tuple[Array, Array]:
            places = first[rows] + positions
            return self.columns[places], self.values[places]

        empty = jnp.zeros((len(index), self.n_columns), self.dtype)
        return ragged_table(self.starts[index + 1] - first, empty, entries)


class Dataset(Pytree):
    """A table of which `n_rows` rows are present: the first ones, or those of positive weight.

    Rows are stored as given, often in bytes, and come out as `dtype`. `ends` is the running sum of
    the weights. `transform` is a callable pytree that rows pass through on their way out, so that
    its results are never stored.
    """

    rows: Any
    n_rows: Any
    dtype: Any = struct.field(pytree_node=False)
    weights: Any = None
    ends: Any = None
    transform: Any = None

    @classmethod
    def of(cls, x: Any, sample_weight: Any = None) -> "Dataset":
        """From an array or `SparseRows`, checking shapes only."""
        if isinstance(x, cls):
            return x
        if sparse.issparse(x):
            x = SparseRows.from_scipy(x)
        elif not isinstance(x, SparseRows):
            x = jnp.asarray(x)
        if len(x.shape) != 2 or 0 in x.shape:
            raise ValueError(f"x has shape {x.shape}; it must be a table of rows and columns.")
        dtype = np.promote_types(jnp.result_type(x.dtype, float), np.float32)
        if sample_weight is None:
            return cls(x, x.shape[0], dtype)
        weights = jnp.asarray(sample_weight, dtype)
        if weights.shape != x.shape[:1]:
            raise ValueError(f"sample_weight has shape {weights.shape}; it must be {x.shape[:1]}.")
        return cls(x, (weights > 0).sum(), dtype, weights, jnp.cumsum(weights))

    @property
    def shares(self) -> Array:
        """The weight of each stored row, summing to 1."""
        if self.weights is None:
            return (jnp.arange(self.rows.shape[0]) < self.n_rows).astype(self.dtype) / self.n_rows
        return self.weights / self.weights.sum()

    def batch(self, key: Array, number: Any, size: int) -> Array:
        """The rows at `indices`."""
        return self.take(self.indices(key, number, size))

    def indices(self, key: Array, number: Any, size: int) -> Array:
        """Batch `number` of an endless run of shuffled epochs, of ceil(n_rows / size) batches each.

        An epoch holds each row once, and its last batch is filled with its first rows again.
        Weighted rows come up in proportion to their weights instead, by stratified sampling.
        """
        epoch, within = jnp.divmod(number, -(-self.n_rows // size))
        places = (within * size + jnp.arange(size)) % self.n_rows
        index = _shuffle(noise.stream(key, 2 * epoch), places, self.n_rows)
        if self.weights is not None:
            total = self.ends[-1]
            offsets = noise.uniform(noise.stream(key, 2 * number + 1), (size,), self.dtype)
            targets = jnp.minimum((index + offsets) * (total / self.n_rows), total)
            index = jnp.searchsorted(self.ends, targets)
        return index

    def take(self, index: Array, present: Array | None = None) -> Array:
        """The rows with these numbers. Any that are not `present` are read as zeros."""
        rows = self.rows[index].astype(self.dtype)
        rows = rows if present is None else jnp.where(present[:, None], rows, 0)
        return rows if self.transform is None else self.transform(rows)

    def map(self, function: Callable[..., Array], key: Array | None = None) -> Array:
        """Apply a function of rows to all, block by block. Absent rows give 0.

        Given a key, the function takes a new one for each block as its first argument.
        """

        def part(block: tuple[Array, Array]) -> Array:
            keys = () if key is None else (noise.stream(key, block[0][0]),)
            return self._apply(partial(function, *keys), *block)

        blocks, shares = self._blocks()
        values = jax.lax.map(part, (blocks, shares))
        return values.reshape(blocks.size, *values.shape[2:])[: self.rows.shape[0]]

    def average(self, function: Callable[[Array], Array]) -> Array:
        """The weighted mean of a function of rows, without storing its values."""

        def part(block: tuple[Array, Array]) -> Array:
            return einsum("r,r...->...", block[1], self._apply(function, *block))

        return jax.lax.map(part, self._blocks()).sum(0)

    def _blocks(self) -> tuple[Array, Array]:
        n_rows, n_columns = self.rows.shape
        size = min(n_rows, 256 if n_columns < 10_000 else 64)
        index = jnp.arange(-(-n_rows // size) * size).reshape(-1, size)
        return jnp.minimum(index, n_rows - 1), self.shares.at[index].get(mode="fill", fill_value=0)

    def _apply(self, function: Callable[[Array], Array], index: Array, shares: Array) -> Array:
        present = shares > 0
        values = function(self.take(index, present))
        return jnp.where(present.reshape(-1, *[1] * (values.ndim - 1)), values, 0)


def _shuffle(key: Array, places: Array, n: Any) -> Array:
    """The images of `places` under a random permutation of range(n), by swap-or-not.

    It needs no sort and no state, and n may be traced.
    """
    n = jnp.asarray(n).astype(np.uint32)

    def swap(x: Array, word: Array) -> tuple[Array, None]:
        pivot = word % n
        partner = jnp.where(pivot >= x, pivot - x, pivot + n - x)
        return jnp.where(noise.scramble(jnp.maximum(x, partner) ^ word) & 1, partner, x), None

    words = noise.bits(key, (_SHUFFLE_ROUNDS,))
    return jax.lax.scan(swap, places.astype(np.uint32), words)[0].astype(int)
