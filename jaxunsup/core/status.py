"""How a run ended."""

import enum
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp


class Status(enum.IntEnum):
    """How a loop, or a run of a sweep, ended. One that was never started counts as interrupted."""

    FINISHED = 0
    DIVERGED = 1
    STOPPED = 2
    INTERRUPTED = 3


def overall(statuses: Sequence[Any]) -> Any:
    """The status of a series of loops. On the host a failure ends it, so there it is the last."""
    return statuses[-1] if isinstance(statuses[-1], int) else jnp.stack(statuses).max()
