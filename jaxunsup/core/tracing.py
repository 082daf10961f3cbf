"""Whether values can be read on the host, or a transformation such as `jit` hides them."""

from typing import Any

import jax

_probe = jax.jit(lambda: 0)
"""Inside `jit`, even this gives a tracer."""


def has_tracers(*values: Any) -> bool:
    """Whether any of these pytrees holds a value that is unknown."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def is_traced(*values: Any) -> bool:
    """Whether work on these would give unknown results, as under `jit` it does on constants too."""
    # A list may be a large table, so its first item speaks for it.
    return has_tracers(_probe(), *(x[:1] if isinstance(x, list) else x for x in values))
