"""The host side of the front doors: check what a user passes, and put it on the device."""

import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxunsup.core.checks import (
    Rows,
    as_array,
    as_key,
    as_rows,
    as_weights,
    check_memory,
    float_type,
)
from jaxunsup.core.padding import pad_rows, padded_size
from jaxunsup.rbm.data import Dataset, SparseRows
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.settings import as_units
from jaxunsup.rbm.units import Units

_BLOCK_ENTRIES = 2**22
_FEW_ROWS = 8
_CHECKED: weakref.WeakValueDictionary[int, jax.Array] = weakref.WeakValueDictionary()
"""Parameters on the device that are known to be finite, by id. They cannot change."""
_probe = jax.jit(lambda: 0)
"""Inside `jit`, even this gives a tracer."""


def is_traced(*values: Any) -> bool:
    """Whether a transformation such as `jit` or `vmap` is at work, so that values are unknown."""
    leaves = [leaf for value in values for leaf in _leaves(value)]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in (*leaves, _probe()))


def _leaves(value: Any) -> list[Any]:
    return [value] if isinstance(value, list) else jax.tree.leaves(value)


def key_for(key: Any, traced: bool) -> jax.Array:
    """A key from a key or a seed, either of which may be traced."""
    if not traced:
        return as_key(key)
    is_key = isinstance(key, jax.Array) and not (
        key.shape == () and jnp.issubdtype(key.dtype, jnp.integer)
    )
    return key if is_key else jax.random.key(key)


def as_model(name: str, model: Any) -> RBM:
    """A model whose parameters are finite, and agree in shape and type."""
    if not isinstance(model, RBM):
        hint = "its .model" if hasattr(model, "model") else "one from rbm.fit(...).model"
        raise TypeError(f"{name} must be an rbm.RBM, got a {type(model).__name__}; pass {hint}.")
    weights = _parameter(f"{name}.weights", model.weights, 2)
    arrays = {"weights": weights}
    for field, size in zip(("visible_bias", "hidden_bias"), weights.shape, strict=True):
        arrays[field] = _parameter(f"{name}.{field}", getattr(model, field), 1)
        if len(arrays[field]) != size:
            raise ValueError(
                f"{name}.{field} has {len(arrays[field])} entries, but the weights have shape "
                f"{weights.shape}; give them as (n_visible, n_hidden)."
            )
    dtype = float_type(weights)
    moved = {
        field: jax.device_put(np.asarray(array, dtype))
        for field, array in arrays.items()
        if not (isinstance(array, jax.Array) and array.dtype == dtype)
    }
    return model.replace(**moved) if moved else model


def _parameter(name: str, value: Any, rank: int) -> Any:
    """A checked array. One on the device is read only once, however many calls it serves."""
    if _CHECKED.get(id(value)) is value and value is not None and value.ndim == rank:
        return value
    array = as_array(name, value, rank)
    if not isinstance(value, jax.Array) or value.weak_type or value.committed:
        return array
    _CHECKED[id(value)] = value
    return value


def rows_for(name: str, x: Any, model: RBM) -> Rows:
    """Rows that suit a given model."""
    rows = as_rows(name, x, model.units.n_columns(model.n_visible))
    model.units.checked(name, rows)
    return rows


def row_weights(name: str, rows: Rows, units: Units, sample_weight: Any) -> np.ndarray:
    """The weight of each row, which is 0 for an empty document."""
    weights = as_weights(sample_weight, rows.shape[0])
    if units.replicated:
        weights = weights * (rows.sum(1, dtype=float) > 0)
        if not weights.any():
            raise ValueError(f"{name} has only empty documents; pass some words.")
    return weights


def dataset_for(
    name: str, x: Any, model: RBM, sample_weight: Any = None, traced: bool = False
) -> Dataset:
    """Data that suits a given model. When traced, its values go unchecked."""
    if traced:
        return Dataset.of(x, sample_weight)
    return as_dataset(name, rows_for(name, x, model), model.units, sample_weight, model.dtype)


def validation_data(x: Any, data: Dataset, units: Units) -> Dataset | None:
    """Rows, if any, that suit the model that is to be trained on `data`."""
    if x is None:
        return None
    rows = as_rows("validation", x, data.rows.shape[1])
    units.checked("validation", rows)
    return as_dataset("validation", rows, units, None, data.dtype)


def training_data(
    x: Any, visible: Any, given: RBM | None, sample_weight: Any
) -> tuple[Dataset, Units, int]:
    """Data to train a new model or a `given` one on, its units, and their number."""
    units = as_units("bernoulli" if visible is None else visible)
    if given is None:
        rows = as_rows("x", x)
        units, dtype = units.checked("x", rows), float_type(rows)
        n_visible = jax.eval_shape(units.encode, jax.ShapeDtypeStruct(rows.shape[1:], dtype)).size
        return as_dataset("x", rows, units, sample_weight, dtype), units, n_visible
    if visible is not None and type(units) is not type(given.units):
        raise ValueError(
            f"visible is {visible!r}, but the given model has {type(given.units).__name__} units; "
            "leave visible out."
        )
    return dataset_for("x", x, given, sample_weight), given.units, given.n_visible


def as_dataset(name: str, rows: Rows, units: Units, sample_weight: Any, dtype: Any) -> Dataset:
    """The rows that count, padded to a standard size."""
    weights = row_weights(name, rows, units, sample_weight)
    if not weights.all():
        rows, weights = rows[weights > 0], weights[weights > 0]
    n_rows, size = len(weights), padded_size(len(weights))
    if isinstance(rows, np.ndarray):
        rows = _compact(rows, dtype)
        check_memory(name, 2 * size * rows[0].nbytes, "pass fewer rows, or a SciPy sparse matrix")
        table = jax.device_put(pad_rows(rows, size))
    else:
        rows = rows.astype(dtype)
        rows.resize(size, rows.shape[1])
        table = SparseRows.from_scipy(rows)
    if weights.min() == weights.max():
        return Dataset(table, n_rows, np.dtype(dtype))
    weights = pad_rows(weights / weights.max(), size)
    weights, ends = jax.device_put((weights.astype(dtype), weights.cumsum().astype(dtype)))
    return Dataset(table, n_rows, np.dtype(dtype), weights, ends)


def _compact(rows: np.ndarray, dtype: Any) -> np.ndarray:
    """The rows in bytes if that loses nothing: a quarter of the memory, and faster to gather."""
    for part in (rows[:1], rows):  # One row is enough to turn most real numbers away.
        with np.errstate(invalid="ignore"):
            small = part.astype(np.uint8, copy=False)
        if small is not part and (small != part).any():
            return rows.astype(dtype, copy=False)
    return small


def by_rows(function: Callable[..., jax.Array], model: RBM, v: Any, *args: Any) -> jax.Array:
    """`function(model, v, *args)`: as it is when traced, and else checked and in blocks of rows."""
    if is_traced(model, v, *args) or any(arg is not None for arg in args):
        return function(model, jnp.asarray(v), *args)
    model = as_model("model", model)
    return in_blocks(lambda rows: function(model, rows, *args), v, model, max(model.weights.shape))


def in_blocks(function: Callable[[Any], jax.Array], v: Any, model: RBM, width: int) -> jax.Array:
    """`function` of rows v that suit `model`, where its widest layer has `width` units."""
    if not sparse.issparse(v):
        v = as_array("v", v, 1, 2)
        if v.ndim == 1:
            return jax.device_put(np.asarray(in_blocks(function, v[None], model, width))[0])
    rows = rows_for("v", v, model)
    n_rows = rows.shape[0]
    most, dtype = 1024 if 1024 * width <= _BLOCK_ENTRIES else 64, model.dtype
    size = _FEW_ROWS if n_rows <= _FEW_ROWS else min(padded_size(n_rows), most)

    def block(first: int) -> jax.Array:
        part: Any = rows[first : first + size]
        part = np.asarray(part.toarray() if sparse.issparse(part) else part, dtype)
        return function(part if len(part) == size else pad_rows(part, size))

    pending = block(0)
    if n_rows <= size:
        return jax.device_put(np.asarray(pending)[:n_rows])
    check_memory("The result", 2 * n_rows * pending.nbytes / size, "pass fewer rows at a time")
    result = np.empty((n_rows, *pending.shape[1:]), pending.dtype)
    for first in range(0, n_rows, size):  # The device works on one block while the host copies.
        done, pending = pending, block(first + size) if first + size < n_rows else pending
        result[first : first + size] = np.asarray(done)[: n_rows - first]
    return jax.device_put(result)
