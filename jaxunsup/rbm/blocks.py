"""Apply a function of rows to a table of any length, in bounded memory and with few compiles."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxunsup.core.checks import Rows, as_array, as_rows, check_columns
from jaxunsup.core.memory import check_memory
from jaxunsup.core.padding import pad_rows, padded_size
from jaxunsup.rbm.entries import FEW_ROWS, in_order_of_length
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.units import Units

Function = Callable[[Any], jax.Array]

_BLOCK_ENTRIES = 2**22
_THIN = 0.1
"""Below this density, a product over the entries beats a dense one."""


def by_rows(
    function: Function, layers: Sequence[RBM], v: Any, traced: bool, takes_entries: bool = False
) -> jax.Array:
    """`function(v)`: as it is when traced, and else checked and by `in_blocks`. v may be a row."""
    if traced:
        if sparse.issparse(v):
            raise TypeError("v must be dense with a mask or under jit; pass v.toarray().")
        return function(jnp.asarray(v))
    given = as_rows("v", v) if sparse.issparse(v) else as_array("v", v, 1, 2)
    rows = given[None] if given.ndim == 1 else given
    check_columns("v", rows, layers[0].n_columns)
    layers[0].units.checked("v", rows)
    result = in_blocks(function, layers, rows, takes_entries=takes_entries)
    return jax.device_put(result[0] if given.ndim == 1 else result)


def in_blocks(
    function: Function, layers: Sequence[RBM], rows: Rows, *, takes_entries: bool = False
) -> np.ndarray:
    """`function` of checked rows, for a model of these layers. It may also take `Entries`."""
    (n_rows, n_columns), bottom = rows.shape, layers[0]
    thin = (
        takes_entries
        and isinstance(rows, sparse.csr_array)
        and rows.nnz < _THIN * n_rows * n_columns
        and type(bottom.units).encode is Units.encode
        and type(bottom.units).size is Units.size
    )
    width = max(0 if thin else bottom.n_visible, *(layer.n_hidden for layer in layers))
    # Long blocks are a little faster, but leave a short table mostly padding.
    heights = (4096, 1024) if n_rows > 2**15 else (1024,)
    most = next((height for height in heights if height * width <= _BLOCK_ENTRIES), 64)
    size = FEW_ROWS if n_rows <= FEW_ROWS else min(padded_size(n_rows), most)
    blocks = (in_order_of_length if thin else _in_order)(rows, size, bottom.dtype)

    results: Iterator[tuple[Any, jax.Array]] = ((index, function(block)) for index, block in blocks)
    first = next(results)
    if n_rows > size:
        check_memory("The result", 2 * n_rows * first[1].nbytes / size, "pass fewer rows at a time")
    whole = _aligned_empty((n_rows, *first[1].shape[1:]), first[1].dtype)
    # Looking one ahead keeps the device at work on a block while the host copies the last.
    for (index, part), _ in itertools.pairwise(itertools.chain([first], results, [first])):
        whole[index] = np.asarray(part)[: len(index) if thin else n_rows - index.start]
    return whole


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a multiple of 64 bytes, so that JAX's CPU adopts it with no copy."""
    n_bytes = math.prod(shape) * dtype.itemsize
    buffer = np.empty(n_bytes + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:n_bytes].view(dtype).reshape(shape)


def _in_order(rows: Rows, size: int, dtype: np.dtype) -> Iterator[tuple[Any, Any]]:
    for start in range(0, rows.shape[0], size):
        part: Any = rows[index := slice(start, start + size)]
        part = np.asarray(part.toarray() if sparse.issparse(part) else part, dtype)
        yield index, part if len(part) == size else pad_rows(part, size)
