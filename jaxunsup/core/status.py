"""How a run ended."""

import enum


class Status(enum.IntEnum):
    """How a loop, or a run of a sweep, ended. One that was never started counts as interrupted."""

    FINISHED = 0
    DIVERGED = 1
    STOPPED = 2
    INTERRUPTED = 3
