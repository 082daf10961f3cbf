"""A hash of a job's data, settings and code, by which a checkpoint knows its own job."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from jaxunsup.core.devices import to_host
from jaxunsup.core.encoding import fields_of, library_name

_LIBRARIES = {"flax", "jax", "jaxunsup", "numpy", "optax", "scipy", *sys.stdlib_module_names}


def fingerprint(value: Any) -> str:
    """A hash that is the same in every process.

    A user's function counts by its code and by the variables that it reads, and a library's by
    its name.

    >>> [fingerprint({"x": np.eye(n)}) == fingerprint({"x": np.eye(2)}) for n in (2, 3)]
    [True, False]
    """
    digest, seen = hashlib.sha256(), {}

    def add(value: Any) -> None:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(f"{value.dtype}{value.shape};".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif value is None or isinstance(value, str | bytes | int | float | complex | np.dtype):
            digest.update(f"{value!r};".encode())
        elif id(value) not in seen:  # Only what encloses it is seen, as functions may recurse.
            seen[id(value)] = value
            for part in (*_parts(value), ")"):
                add(part)
            del seen[id(value)]

    add(value)
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[Any]:
    """What tells a value from others."""
    if isinstance(value, np.generic):
        yield np.asarray(value)
    elif isinstance(value, jax.Array):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        yield to_host(jax.random.key_data(value) if is_key else value)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, type | FunctionType):
        yield from _definition(value)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif (fields := fields_of(value)) is not None:
        yield from (type(value), fields)
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, tuple | list | range):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield value.tolist()
    elif hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    elif hasattr(value, "tocoo"):
        entries = value.tocoo()
        yield from (entries.shape, entries.coords, entries.data)
    elif hasattr(value, "__array__"):
        yield np.asarray(value)
    else:
        yield from (type(value), getattr(value, "__name__", None))
        yield vars(value) if hasattr(value, "__dict__") and _is_own(type(value)) else None


def _definition(value: Any) -> Iterator[Any]:
    yield (isinstance(value, type) and library_name(value)) or value.__name__
    if not _is_own(value):
        return
    if isinstance(value, type):
        methods = (getattr(member, "fget", member) for member in vars(value).values())
        yield [
            method
            for method in methods
            if isinstance(method, FunctionType) and not method.__name__.startswith("__")
        ]
        yield from (vars(value).get("__call__"), value.__bases__)
        return
    yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
    yield [cell.cell_contents for cell in value.__closure__ or ()]
    yield [value.__globals__.get(name) for name in _global_names(value.__code__)]


def _is_own(value: Any) -> bool:
    return (value.__module__ or "").partition(".")[0] not in _LIBRARIES


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
