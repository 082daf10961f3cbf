"""The sparse operator, in memory proportional to the edges."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from jaxunsup.affinity.operators import Affinity, Dense
from jaxunsup.core.devices import gathered, put_split, to_host, whole
from jaxunsup.core.padding import SMALL, pad_rows, padded_size
from jaxunsup.core.pytree import Pytree


class Slots(Pytree):
    """Rows of a fixed number of edges: each one's column and value, of shape (slots, rows)."""

    neighbors: Any
    values: Any

    def gather(self, table: Array) -> list[Array]:
        """`table` at the neighbours in each slot. Unlike one 3-d gather, these fuse on a CPU."""
        table = whole(jnp.asarray(table))
        return [
            table.at[slot].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for slot in self.neighbors
        ]

    def total(self, table: Array, term: Callable[[Array, Array], Array]) -> Any:
        """The sum over each row's edges of `term(value, table[neighbour])`."""
        return gathered(sum(map(term, self.values, self.gather(table), strict=True)))


class Sparse(Affinity):
    """K as its edges. A node with more edges than slots continues in extra rows, so a hub costs
    only its own edges.

    Attributes:
        first: one row of slots for each node.
        extra: the rows that continue them.
        owners: the node that each extra row continues, in ascending order.
        loops: the diagonal.
    """

    first: Slots
    extra: Slots
    owners: Any
    loops: Any

    @property
    def cost(self) -> int:
        return self.first.values.shape[-2] * (self.size + self.owners.shape[-1])

    def multiply(self, block: Float[Array, "n k"]) -> Float[Array, "n k"]:
        def term(values: Array, rows: Array) -> Array:
            return values[:, None] * rows

        product = self.first.total(block, term) + self.loops[:, None] * block
        return self._add_extra(product, self.extra.total(block, term))

    def diagonal(self) -> Float[Array, " n"]:
        return jnp.asarray(self.loops)

    def contract(self, groups: Int[Array, " n"], n_groups: int) -> Float[Array, "g g"]:
        groups = whole(groups)
        rows = whole(jnp.concatenate([groups, groups[self.owners]]))
        neighbors, values = jax.tree.leaves(self._all_rows(jnp))
        matrix = jnp.diag(jax.ops.segment_sum(self.loops, groups, n_groups))
        return whole(matrix.at[rows[None], groups[neighbors]].add(values))

    def edge_totals(
        self, labels: Int[Array, " n"], clusters: Int[Array, " n"], test: Callable[..., Array]
    ) -> Float[Array, " n"]:
        """For each node i, the weight of its edges to the j with `test(labels_j, clusters_i)`."""

        def total(slots: Slots, own: Array) -> Array:
            return slots.total(labels, lambda values, found: jnp.where(test(found, own), values, 0))

        return self._add_extra(
            total(self.first, clusters), total(self.extra, clusters[self.owners])
        )

    def to_scipy(self) -> sparse.csr_array:
        """K as a SciPy matrix."""
        rows = np.concatenate([np.arange(self.size, dtype=np.int32), self.owners])
        neighbors, values = (table.T for table in jax.tree.leaves(self._all_rows(np)))
        used = values > 0
        edges = (values[used], (np.repeat(rows, used.sum(1)), neighbors[used]))
        shape = (self.size, self.size)
        return sparse.csr_array(edges, shape=shape) + sparse.diags_array(np.asarray(self.loops))

    def _all_rows(self, xp: Any) -> Slots:
        read = to_host if xp is np else jnp.asarray
        return jax.tree.map(
            lambda *tables: xp.concatenate([*map(read, tables)], axis=1), self.first, self.extra
        )

    def _add_extra(self, first: Array, extra: Array) -> Array:
        return first.at[self.owners].add(
            extra, indices_are_sorted=True, mode="promise_in_bounds", wrap_negative_indices=False
        )


def dense_operator(matrix: np.ndarray, weights: np.ndarray, floor: int = -1) -> Dense:
    """The operator of a padded matrix that already includes its weights, on the device."""
    weights = pad_rows(weights, len(matrix)).astype(matrix.dtype)
    head = Dense.of(matrix).replace(weights=weights, floor=matrix.dtype.type(floor), matrix=None)
    return jax.device_put(head).replace(matrix=put_split(matrix))


def graph_operator(graph: sparse.csr_array, weights: np.ndarray, floor: int = -1) -> Affinity:
    """The padded operator of a symmetric CSR matrix that already includes its weights.

    Small graphs are stored dense, so that all small jobs of one size share a compiled solver.
    """
    size, dtype = padded_size(graph.shape[0]), graph.dtype
    if size <= SMALL:
        matrix = np.pad(graph.toarray(), (0, size - graph.shape[0]))
        return dense_operator(matrix, weights, floor)
    weights = pad_rows(weights, size).astype(dtype)
    degrees, loops = pad_rows(graph.sum(1), size), pad_rows(graph.diagonal(), size)
    if loops.any():
        graph = graph - sparse.diags_array(graph.diagonal())
    first, extra, owners = _slots(graph, size)
    head = Sparse(weights, degrees, dtype.type(floor), None, extra, extra, owners, loops)
    return jax.device_put(head).replace(first=put_split(first, axis=1))


def _slots(graph: sparse.csr_array, size: int) -> tuple[Slots, Slots, np.ndarray]:
    counts = pad_rows(np.diff(graph.indptr), size)
    histogram = np.bincount(counts)

    def n_extra(width: int) -> int:
        return int(histogram @ (np.maximum(np.arange(len(histogram)) - 1, 0) // width))

    # Adding an extra row to its owner costs about as much as eight gathers.
    width = min((4, 6, 8, 12, 16, 24), key=lambda w: size * w + n_extra(w) * (w + 8))
    spans = np.maximum(counts - 1, 0) // width
    owners = np.repeat(np.arange(size, dtype=np.int32), spans)
    offsets = width * (1 + np.arange(len(owners)) - (np.cumsum(spans) - spans)[owners])
    height = -(-len(owners) // (size // 8)) * (size // 8)

    def lay_out(nodes: np.ndarray, offsets: Any, height: int) -> Slots:
        starts, ends = graph.indptr[nodes] + offsets, graph.indptr[nodes + 1]
        slots = Slots(np.zeros((width, height), np.int32), np.zeros((width, height), graph.dtype))
        for slot in range(width if graph.nnz else 0):
            used = starts + slot < ends
            found = graph.indices.take(starts + slot, mode="clip")
            slots.neighbors[slot, : len(nodes)] = np.where(used, found, nodes)
            slots.values[slot, : len(nodes)] = graph.data.take(starts + slot, mode="clip") * used
        return slots

    return (
        lay_out(np.arange(graph.shape[0]), 0, size),
        lay_out(owners, offsets, height),
        np.pad(owners, (0, height - len(owners)), constant_values=size - 1),
    )
