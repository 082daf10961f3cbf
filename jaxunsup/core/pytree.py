"""The base class of every model, operator, state and result."""

import dataclasses
from typing import Any

from flax import struct


class Pytree(struct.PyTreeNode, kw_only=True):
    """A frozen dataclass that JAX can trace, and that prints shapes in place of arrays.

    Fields are leaves, unless declared with `struct.field(pytree_node=False)`.
    """

    # JAX builds these with placeholders for leaves, which a runtime checker would refuse.
    __no_type_check__ = True

    # To JAX, dataclasses with the same fields have equal structure, so now and then `jit` would run
    # the program of one for another: a Gaussian kernel for a Laplacian, or L2 for L1.
    _class: Any = struct.field(pytree_node=False, default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_class", type(self))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(repr=False, **options)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, and nothing that was cached."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __repr__(self) -> str:
        try:
            parts = self._summary()
        except AttributeError, LookupError, TypeError, ValueError:  # Leaves may be placeholders.
            parts = Pytree._summary(self)
        return f"{type(self).__name__}({', '.join(part for part in parts if part)})"

    def _summary(self) -> list[str]:
        """What to print: by default, the fields that are set."""
        return self._named(*(field.name for field in dataclasses.fields(self) if field.repr))

    def _named(self, *names: str) -> list[str]:
        values = ((name, getattr(self, name)) for name in names)
        return [f"{name}={brief(value)}" for name, value in values if value is not None]


def brief(value: Any) -> str:
    """A number to six digits, and an array by its type and shape."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {brief(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        more = f", ... {len(value)} in all" if len(value) > 12 else ""
        return "(" + ", ".join(map(brief, value[:12])) + more + ")"
    if getattr(value, "shape", None) and hasattr(value, "dtype"):
        return f"{value.dtype}{list(value.shape)}"
    try:
        number = value.item() if hasattr(value, "item") else value
    except TypeError, NotImplementedError:  # A tracer or a key.
        return str(value)
    return f"{number:.6g}" if isinstance(number, float) else repr(number)
