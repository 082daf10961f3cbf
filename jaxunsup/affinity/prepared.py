"""The operator that front doors return: the user's rows, over a padded core of distinct rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxunsup.affinity.distinct import Distinct
from jaxunsup.affinity.graphs import graph_operator
from jaxunsup.affinity.operators import Affinity
from jaxunsup.affinity.sources import Source
from jaxunsup.affinity.tables import pack
from jaxunsup.core.checks import Rows


class Prepared(Affinity):
    """K_ij = scale share_i share_j C[index_i, index_j], for a core operator C.

    Equal rows are merged in the core, so a solver cannot part them, and the core is padded to a
    standard size and scaled to suit float32. `source` describes the core's rows.

    Attributes:
        core: C.
        index: the core row of each of the user's rows.
        share: each row's part of its core row's weight.
        scale: the factor that the core leaves out.
        fingerprints: a hash of each of the user's rows, by which `predict` knows them again.
        components: the connected component of each core row, for a graph.
        aside: the input rows that have no degree, which `fit` labels as new points.
        blur: the mean squared distance, over sigma^2, by which merging near points moved them.
    """

    core: Affinity
    index: Any
    share: Any
    scale: Any
    fingerprints: Any
    components: Any
    aside: Any
    blur: Any = 0.0

    def _summary(self) -> list[str]:
        return [*super()._summary(), f"core={type(self.core).__name__}"]

    @classmethod
    def of(cls, aff: Affinity) -> "Prepared":
        """A pure builder's operator, as its own core."""
        index, share = np.arange(aff.size), (np.asarray(aff.weights) > 0).astype(aff.degrees.dtype)
        head = (aff.weights, aff.degrees, aff.floor, aff.source)
        return cls(*head, aff.unscaled(), index, share, 1.0, None, None, None)

    @property
    def cost(self) -> int:
        return self.core.cost

    @property
    def trusted(self) -> Any:
        return self.core.trusted

    def unscaled(self) -> "Prepared":
        degrees = self.share * self.core.degrees[self.index]
        unused = dict.fromkeys(("source", "fingerprints", "components", "aside"))
        return self.replace(degrees=degrees, scale=1.0, **unused)

    def multiply(self, block: Float[Array, "n k"]) -> Float[Array, "n k"]:
        product = self.core.multiply(self.pool(block))
        return (self.scale * self.share)[:, None] * product[self.index]

    def diagonal(self) -> Float[Array, " n"]:
        return self.scale * self.share**2 * self.core.diagonal()[self.index]

    def rows(self, indices: Int[Array, " m"]) -> Float[Array, "m n"]:
        rows = self.core.rows(jnp.asarray(self.index)[indices])[:, self.index]
        return self.scale * jnp.asarray(self.share)[indices, None] * self.share[None] * rows

    def pool(self, block: Float[Array, "n k"]) -> Float[Array, "core k"]:
        """For each core row, the weighted mean of `block` over the rows that it merges."""
        return jax.ops.segment_sum(self.share[:, None] * block, self.index, self.core.size)

    def to_core(self, labels: Int[Array, " n"]) -> Int[Array, " core"]:
        """A label for each core row, from one of its rows that has weight."""
        labels = jnp.where(self.share > 0, labels, 0)
        return jnp.zeros(self.core.size, labels.dtype).at[self.index].max(labels)


def prepare(
    core: Affinity,
    source: Source,
    distinct: Distinct,
    rows: Rows,
    prints: np.ndarray,
    largest: float = 1.0,
) -> Prepared:
    """Wrap the operator of the distinct `rows`, whose entries were divided by `largest`."""
    index, share, scale = distinct.index, distinct.share, largest * distinct.unit**2
    degrees = np.asarray(core.degrees)[index]
    return Prepared(
        weights=(distinct.unit * share * distinct.weights[index]).astype(degrees.dtype),
        degrees=(scale * share * degrees).astype(degrees.dtype),
        floor=core.floor,
        source=source,
        core=core.replace(source=None),
        index=index,
        share=share.astype(degrees.dtype),
        scale=scale,
        fingerprints=prints.view(np.uint32).reshape(-1, 2),  # JAX would drop half of a uint64.
        components=None,
        aside=pack(rows[np.flatnonzero((share == 0) | (degrees == 0))]),
    )


def prepare_graph(
    graph: sparse.csr_array,
    source: Source,
    distinct: Distinct,
    rows: Rows,
    prints: np.ndarray,
    largest: float = 1.0,
    floor: int = -1,
) -> Prepared:
    """`prepare`, for a symmetric CSR matrix that already includes its weights."""
    # The device flushes subnormal numbers to 0, and products of tiny degrees would get there.
    graph.data[graph.data < np.finfo(graph.dtype).tiny ** 0.75] = 0
    graph.eliminate_zeros()
    core = graph_operator(graph, distinct.weights, floor)
    aff = prepare(core, source, distinct, rows, prints, largest)
    # In a symmetric graph the strong components are the components, and need no transpose.
    return aff.replace(components=connected_components(graph, connection="strong")[1])
