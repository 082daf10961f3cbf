"""A hash of a job's data, settings and code, by which a checkpoint knows its own job."""

import contextlib
import dis
import hashlib
import logging
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from jaxunsup.core.checks import is_key
from jaxunsup.core.devices import to_host
from jaxunsup.core.encoding import fields_of, library_name

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def fingerprint(value: Any) -> str:
    """A hash that is the same in every process.

    A user's function counts by its code and by the variables that it reads. That of an installed
    package counts by its name, and by what it was made from.

    >>> scaled = lambda factor: lambda x: factor * x
    >>> [fingerprint(scaled(factor)) == fingerprint(scaled(2)) for factor in (2, 3)]
    [True, False]
    """
    known: dict[int, tuple[Any, bytes]] = {}  # Holding each value keeps its id from being reused.

    def digest(value: Any) -> bytes:
        if value is None or isinstance(value, str | bytes | int | float | complex | np.dtype):
            return f"{value!r};".encode()
        if id(value) not in known:
            known[id(value)], total = (value, b"itself"), hashlib.sha256()
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                total.update(f"{value.dtype}{value.shape}".encode())
                total.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            else:
                total.update(b"".join(map(digest, _parts(value))))
            known[id(value)] = value, total.digest()
        return known[id(value)][1]

    return digest([value]).hex()


def _parts(value: Any) -> Iterator[Any]:
    """What tells a value from others."""
    if isinstance(value, np.generic):
        yield np.asarray(value)
    elif isinstance(value, np.ndarray):
        yield value.tolist()
    elif isinstance(value, jax.Array):
        yield to_host(jax.random.key_data(value) if is_key(value) else value)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, os.PathLike | logging.Logger | range | slice):
        yield str(value)
    elif isinstance(value, type):
        yield from _class_parts(value)
    elif _is_installed_name(value):
        yield value.__name__
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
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
    elif isinstance(value, tuple | list):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif hasattr(type(value), "tocoo"):
        entries = value.tocoo()
        yield from (entries.shape, entries.coords, entries.data)
    elif hasattr(type(value), "__array__"):
        yield np.asarray(value)
    elif isinstance(value, property):
        yield value.fget
    elif callable(value) and hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    else:
        yield from (type(value), getattr(value, "__dict__", None))


def _class_parts(cls: type) -> Iterator[Any]:
    yield library_name(cls) or cls.__name__
    if _is_own(cls.__module__):
        own = vars(cls).items()
        yield {name: x for name, x in own if name == "__call__" or not name.startswith("__")}
        yield cls.__bases__


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from (function.__code__.co_name, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable is not bound yet.
            yield cell.cell_contents
    if not _is_own(function.__globals__.get("__name__")):
        return
    yield function.__code__
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    attributes = [step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    for name in (step.argval for step in steps if step.opname == "LOAD_GLOBAL"):
        yield from _with_attributes(function.__globals__.get(name), attributes)


def _with_attributes(value: Any, names: list[str]) -> Iterator[Any]:
    """A value and, if it is a module of the user's, those of these attributes that it has."""
    yield value
    if isinstance(value, ModuleType) and _is_own(value.__name__):
        for name in (name for name in names if name in vars(value)):
            yield from _with_attributes(vars(value)[name], [n for n in names if n != name])


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _is_installed_name(value: Any) -> bool:
    """Whether it is a function at the top of an installed module."""
    if not callable(value):
        return False
    module, name = (str(getattr(value, part, "")) for part in ("__module__", "__name__"))
    return not _is_own(module) and getattr(sys.modules.get(module), name, None) is value


def _is_own(module: Any) -> bool:
    package = str(module).partition(".")[0]
    if package == "__main__":
        return True
    if package == "jaxunsup" or package in sys.stdlib_module_names:
        return False
    return not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_INSTALLED)
