"""The base of pytrees that differ from their siblings only in their methods."""

from typing import Any

from flax import struct

from jaxunsup.core.pytree import Pytree


class Variant(Pytree, kw_only=True):
    """A pytree whose class is part of its structure.

    JAX finds two dataclasses with the same fields equal in structure. So now and then `jit` would
    run the program of one for the other: Bernoulli units for word counts, or L2 for L1.
    """

    _class: Any = struct.field(pytree_node=False, default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_class", type(self))

    def __repr__(self) -> str:
        return super().__repr__().replace(f"_class={self._class!r}", "").replace("(, ", "(", 1)
