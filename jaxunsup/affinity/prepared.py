"""The operator that front doors return: the user's rows, over a padded core of distinct rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxunsup.affinity.operators import Affinity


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
    """

    core: Affinity
    index: Any
    share: Any
    scale: Any
    fingerprints: Any
    components: Any

    @property
    def cost(self) -> int:
        return self.core.cost

    @property
    def trusted(self) -> Any:
        return self.core.trusted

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

    def from_core(self, labels: Int[Array, " core"]) -> Int[Array, " n"]:
        """A label for each of the user's rows."""
        return labels[self.index]
