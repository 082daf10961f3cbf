"""Visible units that choose among symbols: word counts, and categorical columns."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float
from scipy import sparse

from jaxunsup.core.checks import Rows, as_count, as_number
from jaxunsup.core.memory import check_memory
from jaxunsup.core.precision import matmul
from jaxunsup.rbm import noise
from jaxunsup.rbm.arrays import like, ragged_table
from jaxunsup.rbm.units import Layer, PerRow, Units, dense_row

_MAX_WORDS = 10**7


class ReplicatedSoftmax(Units):
    """Word counts: a document of C words is Multinomial(C, softmax(b + W h)).

    The hidden bias is multiplied by C, and each length has its own Z. Probabilities are those of
    the word sequence, with no multinomial coefficient.

    Training adds an L2 penalty of `shrinkage` * hidden units * words in the mean document. Without
    it, long documents get modes that no training chain visits, and the likelihood collapses.
    """

    shrinkage: Any = 8e-7

    replicated = True
    tempered_up_to = 0

    def log_normalizer(self, field: Layer) -> PerRow:
        return jax.nn.logsumexp(field, -1)

    def sample(self, key: Array, field: Layer, size: PerRow) -> Layer:
        table = field.reshape(-1, field.shape[-1])
        cumulative = _running_sum(jnp.exp(table - table.max(-1, keepdims=True)))

        def words(number: Array, rows: Array, _: Array) -> tuple[Array, int]:
            share = noise.uniform(noise.stream(key, number), rows.shape, field.dtype)
            return _search(cumulative, rows, share * cumulative[rows, -1]), 1

        lengths = jnp.round(size).astype(int).ravel()
        return ragged_table(lengths, jnp.zeros_like(table), words).reshape(field.shape)

    def base_bias(self, mean: Float[Array, " visible"], count: Any) -> Float[Array, " visible"]:
        smoothed = mean + 0.5 / count
        return jnp.log(smoothed / smoothed.sum())

    def built_in_l2(self, size: Any, n_hidden: int) -> Any:
        return self.shrinkage * n_hidden * size

    def checked(self, name: str, x: Rows) -> Units:
        as_number("shrinkage", self.shrinkage)
        _check_whole(name, x, "word counts", "round the values")
        if (longest := x.sum(1, dtype=float).max()) > _MAX_WORDS:
            raise ValueError(
                f"{name} has a row of {longest:,.0f} words, and the limit is {_MAX_WORDS:,}; "
                "split it, or use round(log(1 + counts))."
            )
        return self


class Categorical(Units):
    """Columns of integer codes 0, 1, ..., each with one softmax (a Potts model).

    `n_categories` has one count for each column. `fit` also takes a single count for all, or reads
    them from the data. The weights have one row for each category of each column, in that order.
    """

    n_categories: Any = struct.field(pytree_node=False, default=None)

    def log_normalizer(self, field: Layer) -> PerRow:
        return jax.nn.logsumexp(self._by_column(field), -1).sum(-1)

    def sample(self, key: Array, field: Layer, size: PerRow) -> Layer:
        gumbel = -jnp.log(-jnp.log(noise.uniform(key, field.shape, field.dtype)))
        return self.encode(self.decode(field + gumbel))

    def base_bias(self, mean: Float[Array, " visible"], count: Any) -> Float[Array, " visible"]:
        return jnp.log(mean + 0.5 / count)

    def encode(self, v: Float[Array, "*batch columns"]) -> Layer:
        counts = self._counts()
        codes = v[..., np.repeat(np.arange(len(counts)), counts)]
        return (codes == like(codes, np.concatenate([*map(np.arange, counts)]))).astype(v.dtype)

    def decode(self, t: Layer) -> Float[Array, "*batch columns"]:
        return self._by_column(t).argmax(-1).astype(t.dtype)

    def squared_error(self, t: Layer, estimate: Layer) -> PerRow:
        return ((t - estimate) ** 2).sum(-1) / len(self._counts())

    def n_columns(self, n_visible: int) -> int:
        return len(self._counts())

    def checked(self, name: str, x: Rows) -> Units:
        _check_whole(name, x, "category codes", "number each column's categories from 0")
        needed = dense_row(x.max(axis=0)).astype(float) + 1
        counts = needed if self.n_categories is None else self._given_counts(len(needed))
        if (unknown := needed > counts).any():
            column = unknown.argmax()
            raise ValueError(
                f"{name} has code {needed[column] - 1:.0f} in column {column}, which has "
                f"{counts[column]} categories; fit with visible=Categorical(n_categories=...)."
            )
        check_memory(
            f"One-hot coding of {name}, whose codes reach {counts.max() - 1:.0f},",
            4096 * len(counts) * counts.max(),
            "number each column's categories from 0, without gaps",
        )
        return dataclasses.replace(self, n_categories=tuple(map(int, counts)))

    def _given_counts(self, n_columns: int) -> np.ndarray:
        counts = [as_count("n_categories", count) for count in np.ravel(self.n_categories)]
        if len(counts) not in (1, n_columns):
            raise ValueError(f"n_categories has {len(counts)} counts; give 1 or {n_columns}.")
        return np.broadcast_to(counts, n_columns)

    def _counts(self) -> np.ndarray:
        if not isinstance(self.n_categories, tuple):
            raise TypeError(
                f"n_categories is {self.n_categories!r}; outside `fit` it must be a tuple with "
                "one count for each column."
            )
        return np.array(self.n_categories)

    def _by_column(self, x: Layer) -> Float[Array, "*batch columns categories"]:
        """One row for each column of the data, filled out with -inf."""
        counts = self._counts()
        if counts.min() == counts.max():
            return x.reshape(*x.shape[:-1], len(counts), -1)
        codes = np.arange(counts.max())
        table = x[..., (np.cumsum(counts) - counts)[:, None] + codes % counts[:, None]]
        return table + like(table, np.where(codes < counts[:, None], 0, -np.inf))


def _running_sum(x: Float[Array, "rows columns"], width: int = 32) -> Float[Array, "rows columns"]:
    """`cumsum` along rows, as products with a triangle: several times as fast on a CPU."""
    n_rows, n_columns = x.shape
    if n_columns <= 4 * width:
        return matmul(x, jnp.triu(jnp.ones((n_columns, n_columns), x.dtype)))
    blocks = jnp.pad(x, ((0, 0), (0, -n_columns % width))).reshape(-1, width)
    within = _running_sum(blocks).reshape(n_rows, -1, width)
    before = _running_sum(within[..., -1]) - within[..., -1]
    return (within + before[..., None]).reshape(n_rows, -1)[:, :n_columns]


def _search(cumulative: Float[Array, "rows columns"], rows: Array, targets: Array) -> Array:
    """For each target, the first column of its row whose running sum reaches it."""
    last = cumulative.shape[1] - 1
    n_halvings = last.bit_length()

    def halve(level: Array, column: Array) -> Array:
        ahead = jnp.minimum(column + (2**n_halvings >> (level + 1)), last)
        return jnp.where(cumulative[rows, ahead - 1] < targets, ahead, column)

    return jax.lax.fori_loop(0, n_halvings, halve, jnp.zeros(rows.shape, int))


def _check_whole(name: str, x: Any, what: str, cure: str) -> None:
    values = x.data if sparse.issparse(x) else x
    if values.dtype.kind in "if" and (bad := (values < 0) | (values != np.floor(values))).any():
        raise ValueError(
            f"{name} holds {values[bad][0]:g}, but {what} are whole numbers of at least 0; {cure}."
        )
