"""How a run ended."""

import enum
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxunsup.core.pytree import brief


class Status(enum.IntEnum):
    """How a loop, or a run of a sweep, ended. One that was never started counts as interrupted."""

    FINISHED = 0
    DIVERGED = 1
    STOPPED = 2
    INTERRUPTED = 3


def overall(statuses: Sequence[Any]) -> Any:
    """The status of a series of loops. On the host a failure ends it, so there it is the last."""
    return statuses[-1] if isinstance(statuses[-1], int) else jnp.stack(statuses).max()


def ending(status: Any, history: dict[str, Any]) -> list[str]:
    """To print: how a run ended, and its last record; or how many of several ended each way."""
    if np.ndim(status):
        counts = zip(*np.unique(status, return_counts=True), strict=True)
        return [f"{count} {Status(code).name.lower()}" for code, count in counts]
    shown = [name for name in history if name not in ("stage", "validation_error")]
    if status == Status.STOPPED:  # Its model is from before the last record.
        return [f"stopped early at epoch {brief(history['epoch'][-1])}"]
    return [Status(int(status)).name.lower(), *(f"{n}={brief(history[n][-1])}" for n in shown)]
