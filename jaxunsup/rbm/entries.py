"""Sparse rows as a factor of a product, at a cost that follows their entries."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from jaxunsup.core.memory import check_memory
from jaxunsup.core.padding import pad_rows
from jaxunsup.core.pytree import Pytree

FEW_ROWS = 8
_SLOTS = 8


class Entries(Pytree):
    """Some rows of a CSR table: where each starts, its number of entries, and their sum."""

    values: Array
    columns: Array
    starts: Array
    lengths: Array
    totals: Array

    def __pow__(self, power: int) -> "Entries":
        """The entries' powers. The totals stay, as the rows' sizes."""
        return self.replace(values=self.values**power)

    def __matmul__(self, weights: Float[Array, "columns k"]) -> Float[Array, "rows k"]:
        def term(slot: Array) -> Array:
            places = jnp.minimum(self.starts + slot, len(self.values) - 1)
            values = jnp.where(slot < self.lengths, self.values[places], 0)
            return values[:, None] * weights.at[self.columns[places]].get(mode="promise_in_bounds")

        def add(turn: Array, total: Array) -> Array:  # Unlike one 3-d gather, these fuse on a CPU.
            return sum((term(turn * _SLOTS + slot) for slot in range(_SLOTS)), total)

        zeros = jnp.zeros((len(self.starts), weights.shape[1]), weights.dtype)
        return jax.lax.fori_loop(0, -(-self.lengths.max() // _SLOTS), add, zeros)


def in_order_of_length(
    rows: sparse.csr_array, size: int, dtype: np.dtype
) -> Iterator[tuple[np.ndarray, Entries]]:
    """Blocks of `size` rows, with their numbers.

    A block costs as much as its longest row, so the few very long rows get short blocks.
    """
    lengths, room = np.diff(rows.indptr), 4 ** max(6, (rows.nnz.bit_length() + 1) // 2)
    check_memory("This sparse table", 12 * room, "pass fewer rows at a time")
    order = np.argsort(lengths)
    tables = rows.indptr[:-1], lengths, rows.sum(1).astype(dtype)
    shared = jax.device_put([pad_rows(x, room) for x in (rows.data.astype(dtype), rows.indices)])
    usual = np.count_nonzero(lengths <= 4 * lengths[order[len(order) * 98 // 100]] + 64)
    for part, height in (order[:usual], size), (order[usual:], FEW_ROWS):
        for start in range(0, len(part), height):
            index = part[start : start + height]
            yield index, Entries(*shared, *(pad_rows(table[index], height) for table in tables))
