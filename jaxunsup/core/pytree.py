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

    def __repr__(self) -> str:
        names = (field.name for field in dataclasses.fields(self) if field.repr)
        fields = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({fields})"


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_brief(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_brief, value)) + ")"
    if isinstance(value, Pytree) or not hasattr(value, "dtype"):
        return repr(value)
    return f"{value.dtype}{list(value.shape)}" if value.shape else str(value)
