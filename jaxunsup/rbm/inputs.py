"""The host side of the front doors: check what a user passes, and put it on the device."""

import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxunsup.core.checks import Rows, as_array, as_count, as_key, as_rows, as_weights, float_type
from jaxunsup.core.memory import check_memory
from jaxunsup.core.padding import pad_rows, padded_size
from jaxunsup.rbm.data import Dataset, SparseRows
from jaxunsup.rbm.model import RBM
from jaxunsup.rbm.settings import as_units
from jaxunsup.rbm.units import Units

_CHECKED: weakref.WeakValueDictionary[int, jax.Array] = weakref.WeakValueDictionary()
"""Parameters on the device that are known to be finite, by id. They cannot change."""
_encode = jax.jit(lambda units, v: units.encode(v))


def key_for(key: Any, traced: bool) -> jax.Array:
    """A key from a key or a seed, either of which may be traced."""
    if not traced:
        return as_key(key)
    is_key = isinstance(key, jax.Array) and not (
        key.shape == () and jnp.issubdtype(key.dtype, jnp.integer)
    )
    return key if is_key else jax.random.key(key)


def as_model(name: str, model: Any, traced: bool = False) -> RBM:
    """A model whose parameters are finite, and agree in shape and type, unless it is traced."""
    if traced:
        return model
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


def length_for(model: RBM, length: Any, traced: bool) -> Any:
    """The number of draws in a row: a document's length, and else 1."""
    if model.units.replicated == (length is None):
        raise ValueError(f"length is {length}; pass it for word counts, and only for them.")
    return 1 if length is None else length if traced else as_count("length", length)


def rows_for(name: str, x: Any, model: RBM) -> Rows:
    """Rows that suit a given model."""
    rows = as_rows(name, x, model.n_columns)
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
        n_visible = _encode.eval_shape(units, jax.ShapeDtypeStruct(rows.shape[1:], dtype)).size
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
