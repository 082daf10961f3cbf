"""Host-side checks for the front doors. Each error names the argument, the value and the cure."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any

import jax
import numpy as np
from scipy import sparse

type Rows = np.ndarray | sparse.csr_array


def is_key(value: Any) -> bool:
    """Whether it is an array of typed keys."""
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def as_key(key: Any) -> jax.Array:
    """A typed key, from an integer seed, a legacy key or a typed key."""
    if is_key(key):
        if key.shape == ():
            return key
    elif isinstance(key, numbers.Integral | np.ndarray | jax.Array):
        data = np.asarray(key)
        if data.shape == () and data.dtype.kind in "iu":
            return jax.random.key(int(data))
        if data.shape == (2,) and data.dtype == np.uint32:
            return jax.random.wrap_key_data(jax.device_put(data))
    got = f"an array of shape {key.shape}" if hasattr(key, "shape") else type(key).__name__
    raise TypeError(f"key must be an integer seed or one JAX random key, got {got}; try 0.")


def as_array(name: str, value: Any, *ranks: int, allow_nan: bool = False) -> np.ndarray:
    """A non-empty, finite NumPy array of one of the given ranks, in the user's numeric type."""
    if np.ma.is_masked(value):
        value = value.astype(float).filled(np.nan)
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufcSUMm":  # Mixed pandas columns, and bfloat16.
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a rectangular array of numbers: {error}") from None
    _check_layout(name, array, ranks)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        bad = np.isinf(array) if allow_nan else ~np.isfinite(array)
        if bad.any():
            index = np.unravel_index(bad.argmax(), array.shape)
            raise _not_finite(name, array[index], index)
    return array


def as_rows(name: str, value: Any, n_columns: int | None = None) -> Rows:
    """A checked table: a NumPy array, or a canonical float CSR copy of sparse input."""
    if sparse.issparse(value):
        _check_layout(name, value, (2,))
        # Cast the entries first: duplicates are summed, and would overflow in a small integer type.
        entries = value.copy() if value.format == "csr" else sparse.coo_array(value)
        entries.data = entries.data.astype(np.promote_types(float_type(value), value.dtype))
        rows = sparse.csr_array(entries)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        if (bad := np.flatnonzero(~np.isfinite(rows.data))).size:
            row = np.searchsorted(rows.indptr, bad[0], side="right") - 1
            raise _not_finite(name, rows.data[bad[0]], (row, rows.indices[bad[0]]))
    else:
        rows = as_array(name, value, 2)
    if n_columns is not None:
        check_columns(name, rows, n_columns)
    return rows


def check_columns(name: str, rows: Rows, n_columns: int) -> None:
    """Refuse a table that is not as wide as the training data."""
    if rows.shape[1] != n_columns:
        raise ValueError(
            f"{name} has {rows.shape[1]} columns, but the fit had {n_columns}; "
            "pass the same columns in the same order."
        )


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One non-negative float64 weight for each row; all 1 for None."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_array("sample_weight", sample_weight, 1).astype(float)
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight has {len(weights)} entries; give one a row ({n_rows}).")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"sample_weight runs from {weights.min():g} to {weights.max():g}; "
            "weights must be at least 0, and not all zero."
        )
    return weights


def as_count(name: str, value: Any, minimum: int = 1) -> int:
    """A Python integer of at least `minimum`."""
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    if value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value}.")
    return int(value)


def as_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite Python float in [low, high], or in (low, high] with `above`."""
    allowed = f"{'(' if above else '['}{low:g}, {high:g}{']' if high < math.inf else ')'}"
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be one number in {allowed}, got {value!r}.")
    if not (math.isfinite(value) and low <= value <= high) or (above and value == low):
        raise ValueError(f"{name} must be in {allowed}, got {value}.")
    return float(value)


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    """Refuse a value that is not one of the named options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")


def check_fields(settings: Any, names: Iterable[str]) -> None:
    """Refuse options that are not fields of a dataclass of settings."""
    known = [field.name for field in dataclasses.fields(settings) if field.repr]
    for name in names:
        if name not in known:
            raise TypeError(f"There is no option {name!r}; the settings are {', '.join(known)}.")


def float_type(array: Any) -> np.dtype:
    """The type to compute in: float32 for data that is no wider, else JAX's default float."""
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return jax.dtypes.canonicalize_dtype(np.float32 if narrow else np.float64)


def _check_layout(name: str, array: Any, ranks: tuple[int, ...]) -> None:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} has type {array.dtype}; encode it as real numbers first.")
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} has shape {array.shape}; reshape it to {wanted} dimensions.")
    if 0 in array.shape:
        raise ValueError(f"{name} is empty, with shape {array.shape}; pass some data.")


def _not_finite(name: str, value: Any, index: tuple[Any, ...]) -> ValueError:
    axes = ("row", "column", "channel")
    place = ", ".join(f"{axis} {i}" for axis, i in zip(axes, index, strict=False))
    what = "NaN" if np.isnan(value) else "infinity"
    return ValueError(f"{name} has {what} at {place}; drop or fill such entries.")
