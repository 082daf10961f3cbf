"""Checkpoints: a job is a fixed series of loops, and its file holds how far each has come.

A resumed job simply runs again, and each loop takes up its saved progress.
"""

import dataclasses
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import jax

from jaxunsup.core.checks import as_number
from jaxunsup.core.fingerprints import fingerprint
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.storage import load, save

_LARGEST_SHARE = 0.02


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A file to save to every `seconds`. A plain path does the same, with the default interval.

    That is 30 seconds, or longer if saving would take more than 2% of the time.
    """

    path: str | os.PathLike[str]
    seconds: float | None = None


class Saved(Pytree):
    """The content of a checkpoint: its job's fingerprint, and the progress of each loop."""

    job: str
    loops: list[Any]


class Journal:
    """The checkpoint of a running job. With no path, it keeps nothing."""

    def __init__(self, checkpoint: Checkpoint | None = None, job: str = "") -> None:
        self._checkpoint, self._saved = checkpoint, Saved(job, [])
        self._current, self._due, self._unsaved, self._writes = -1, math.inf, False, True
        if checkpoint is not None and Path(checkpoint.path).expanduser().exists():
            self._saved = _load_own(checkpoint.path, job)

    def begin(self, progress: Any, shared: bool = False) -> Any:
        """The saved progress of the job's next loop, or else `progress`, where it starts.

        If the job is `shared` by several processes, the first of them writes.
        """
        if self._checkpoint is None:
            return progress
        self._current, self._writes = self._current + 1, not shared or jax.process_index() == 0
        if self._current == len(self._saved.loops):
            self._saved.loops.append(None)
            self.note(progress)
        if self._due == math.inf:  # A path that cannot be written should fail before any work.
            self._unsaved = True
            self.flush()
        saved = self._saved.loops[self._current]
        rebuilt = partial(jax.tree.unflatten, jax.tree.structure(progress.state))
        return saved.replace(state=rebuilt(saved.state), kept=saved.kept and rebuilt(saved.kept))

    def note(self, progress: Any) -> None:
        """Take the current loop's progress, and save it if that is due.

        States are kept as bare leaves, so that a user's classes and functions never reach the file.
        """
        if self._checkpoint is None:
            return
        state, kept = jax.tree.leaves(progress.state), jax.tree.leaves(progress.kept) or None
        self._saved.loops[self._current] = progress.replace(state=state, kept=kept)
        self._unsaved = True
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        """Save now."""
        if self._checkpoint is None or not self._unsaved:
            return
        began, self._unsaved = time.monotonic(), False
        if self._writes:
            save(self._checkpoint.path, self._saved)
        now, seconds = time.monotonic(), self._checkpoint.seconds
        self._due = now + (max(30, (now - began) / _LARGEST_SHARE) if seconds is None else seconds)


@contextmanager
def journal_for(checkpoint: Any, *job: Any) -> Iterator[Journal]:
    """The journal of a front door, given its `checkpoint` argument and all that defines the job.

    It is saved once more when the job ends, whatever ends it.
    """
    if isinstance(checkpoint, str | os.PathLike):
        checkpoint = Checkpoint(checkpoint)
    if not isinstance(checkpoint, Checkpoint | None):
        raise TypeError(
            f"checkpoint must be a path, a jaxunsup.Checkpoint or None, got {checkpoint!r}."
        )
    if checkpoint and checkpoint.seconds is not None:
        as_number("seconds", checkpoint.seconds)
    journal = Journal(checkpoint, fingerprint(job) if checkpoint else "")
    try:
        yield journal
    finally:
        journal.flush()


def _load_own(path: Any, job: str) -> Saved:
    cure = "it was left as it is, so pass another path or delete it."
    try:
        saved = load(path)
    except ValueError as error:
        raise ValueError(f"{error} As it is not a checkpoint, {cure}") from None
    if not isinstance(saved, Saved):
        raise ValueError(f"{path} holds a {type(saved).__name__}, not a checkpoint; {cure}")
    if saved.job != job:
        raise ValueError(f"{path} is the checkpoint of other data, settings or code; {cure}")
    return saved
