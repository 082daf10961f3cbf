"""Objects as a JSON tree and a table of arrays, and back.

A file can name only what is already loaded: the library's dataclasses, its and optax's named
tuples, the functions marked `storable`, and what the user passes to `load`. The library's classes
go by their subpackage and name, such as "rbm.RBM", so that they can move between modules.
"""

import dataclasses
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxunsup.core.checks import is_key
from jaxunsup.core.devices import to_host
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import Status

_FUNCTIONS: dict[str, Any] = {"call": operator.call}


def storable[T](function: T) -> T:
    """Mark a function that is a default of the library, so that users need not pass it at load."""
    _FUNCTIONS[_own_name(function)] = function
    return function


def fields_of(value: Any) -> dict[str, Any] | None:
    """What a named tuple or a dataclass was made from; None for anything else."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    names = (field.name for field in dataclasses.fields(value) if field.init)
    return {name: getattr(value, name) for name in names if name != "_class"}


def library_name(cls: type) -> str | None:
    """The name in files of a class of the library or of optax; None for any other."""
    package, *modules = cls.__module__.split(".")
    if package == "jaxunsup":
        return f"{modules[0]}.{cls.__name__}"
    return f"optax.{cls.__name__}" if package == "optax" else None


@dataclasses.dataclass
class Encoder:
    """Turns an object into a JSON tree, and collects its `arrays` and the user's `own` objects."""

    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    own: list[Any] = dataclasses.field(default_factory=list)

    @property
    def own_names(self) -> list[str]:
        return [_own_name(value) for value in self.own]

    def __call__(self, value: Any, place: str = "the object") -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(value, place)
        if isinstance(value, Status):
            return {"status": value.name}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, np.dtype):
            return {"dtype": value.name}
        if isinstance(value, Partial):
            return {"partial": self([value.func, value.args, value.keywords], place)}
        is_open = isinstance(value, Pytree | tuple) or not library_name(type(value))
        if is_open and (fields := fields_of(value)) is not None:
            cls = library_name(type(value)) or self._reference(type(value))
            return {"class": cls, "fields": {n: self(x, f"{place}.{n}") for n, x in fields.items()}}
        if type(value) in (tuple, list):
            return {type(value).__name__: [self(x, f"{place}[{i}]") for i, x in enumerate(value)]}
        if isinstance(value, dict):
            return {"dict": [[self(k), self(x, f"{place}[{k!r}]")] for k, x in value.items()]}
        if is_open and callable(value):
            known = _FUNCTIONS.get(_own_name(value)) is value
            return {"function": _own_name(value) if known else self._reference(value)}
        raise TypeError(
            f"{place} is a {type(value).__name__}, which cannot be saved; convert it to arrays, "
            "numbers and strings, in tuples, lists, dictionaries or dataclasses."
        )

    def _array(self, value: Any, place: str) -> Any:
        if is_key(value):
            return {
                "key": self(jax.random.key_data(value)),
                "impl": str(jax.random.key_impl(value)),
            }
        array = to_host(value)
        if array.dtype.kind == "U":
            return {"strings": array.tolist()}
        if array.dtype.kind not in "biuf" and array.dtype != jnp.bfloat16:
            raise TypeError(f"{place} has type {array.dtype}, which cannot be saved.")
        kind = "scalar" if isinstance(value, np.generic) else "numpy"
        if isinstance(value, jax.Array):
            kind = "weak" if value.weak_type else "jax"
        name = str(len(self.arrays))
        self.arrays[name] = np.asarray(array, order="C")  # safetensors ignores strides.
        return {"array": name, "kind": kind}

    def _reference(self, value: Any) -> int:
        if not any(value is seen for seen in self.own):
            self.own.append(value)
        return next(number for number, seen in enumerate(self.own) if seen is value)


def match_own(names: Sequence[str], given: Sequence[Any]) -> list[Any]:
    """The user's objects that a file names. Those of one name, such as lambdas, go in order."""
    if missing := Counter(names) - Counter(map(_own_name, given)):
        raise ValueError(
            f"The file was saved with your own {', '.join(missing.elements())}, and holds no code; "
            "pass each again after the path, as in load(path, my_function, MyClass)."
        )
    by_name: dict[str, list[Any]] = {}
    for value in given:
        by_name.setdefault(_own_name(value), []).append(value)
    return [by_name[name].pop(0) for name in names]


def decode(tree: Any, arrays: dict[str, np.ndarray], own: Sequence[Any]) -> Any:
    """The inverse of `Encoder`."""
    classes: dict[Any, list[Any]] = {number: [value] for number, value in enumerate(own)}
    for cls in (*_subclasses(Pytree), *tuple.__subclasses__()):
        classes.setdefault(library_name(cls) or "", []).append(cls)

    def build(node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"array": name, "kind": kind}:
                return _restored(arrays[name], kind)
            case {"key": data, "impl": impl}:
                return jax.random.wrap_key_data(build(data), impl=impl)
            case {"strings": strings}:
                return np.array(strings, str)
            case {"status": name}:
                return Status[name]
            case {"bytes": digits}:
                return bytes.fromhex(digits)
            case {"dtype": name}:
                return np.dtype(name)
            case {"partial": parts}:
                function, args, keywords = build(parts)
                return Partial(function, *args, **keywords)
            case {"class": name, "fields": fields} if name != "":
                # optax has a few states of one name.
                fitting = [
                    c for c in classes[name] if {*getattr(c, "_fields", fields)} == {*fields}
                ]
                return fitting[0](**{field: build(value) for field, value in fields.items()})
            case {"dict": pairs}:
                return {build(key): build(value) for key, value in pairs}
            case {"function": name}:
                return own[name] if isinstance(name, int) else _FUNCTIONS[name]
            case {"tuple": items}:
                return tuple(map(build, items))
            case {"list": items}:
                return list(map(build, items))
        raise LookupError(node)

    return build(tree)


def _restored(array: np.ndarray, kind: str) -> Any:
    if kind == "scalar":
        return array[()]
    # Without x64, JAX would round a 64-bit array, so it stays on the host.
    if kind == "numpy" or jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        return array
    if kind == "weak":  # It came from a Python number, and must not widen what it meets.
        return jnp.full(array.shape, array.dtype.type(0).item()).at[...].set(array)
    return jax.device_put(array)


def _own_name(value: Any) -> str:
    if isinstance(value, partial):
        return f"partial({_own_name(value.func)})"
    return getattr(value, "__name__", type(value).__name__)


def _subclasses(cls: Any) -> Iterator[type]:
    for child in cls.__subclasses__():
        yield child
        yield from _subclasses(child)
