"""Checkpoints: a job is a fixed series of loops, and its file holds how far each has come.

A resumed job simply runs again, and each loop takes up its saved progress.
"""

import dataclasses
import math
import os
import time
import warnings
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

_SECONDS = 30
_LARGEST_SHARE = 0.02


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A file to save to every `seconds`. A plain path does the same, with the default interval.

    That is 30 seconds, or longer if saving would take more than 2% of the time.
    """

    path: str | os.PathLike[str]
    seconds: float | None = None


class Saved(Pytree):
    """The content of a checkpoint: its job's fingerprint and chunks, and each loop's progress."""

    job: str
    chunks: Any
    loops: list[Any]


class Journal:
    """The checkpoint of a running job. With no path, it keeps nothing."""

    def __init__(
        self, checkpoint: Checkpoint | None = None, job: str = "", chunks: Any = None
    ) -> None:
        self._checkpoint, self._saved = checkpoint, Saved(job, chunks, [])
        self._current, self._due, self._unsaved, self._writes = -1, math.inf, False, True
        if checkpoint is not None and Path(checkpoint.path).expanduser().exists():
            self._saved = _load_own(checkpoint.path, job, chunks)

    def begin(self, progress: Any, shared: bool = False) -> Any:
        """The saved progress of the job's next loop, or else `progress`, where it starts.

        If the job is `shared` by several processes, the first of them writes.
        """
        if self._checkpoint is None:
            return progress
        self._current, self._writes = self._current + 1, not shared or jax.process_index() == 0
        if self._current == len(self._saved.loops):
            self._saved.loops.append(_bare(progress))
        if self._due == math.inf:  # A path that cannot be written should fail before any work.
            self._write(self._checkpoint)
        saved = self._saved.loops[self._current]
        rebuilt = partial(jax.tree.unflatten, jax.tree.structure(progress.state))
        return saved.replace(state=rebuilt(saved.state), kept=saved.kept and rebuilt(saved.kept))

    def note(self, progress: Any) -> None:
        """Take the current loop's progress, and save it if that is due."""
        if self._checkpoint is None:
            return
        self._saved.loops[self._current] = _bare(progress)
        self._unsaved = True
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        """Save now. A full disk is no reason to drop the work in memory, so that only warns."""
        if self._checkpoint is None or not self._unsaved:
            return
        try:
            self._write(self._checkpoint)
        except OSError as error:
            self._due = time.monotonic() + _SECONDS
            warnings.warn(f"The checkpoint was not updated: {error}", RuntimeWarning, stacklevel=1)

    def _write(self, checkpoint: Checkpoint) -> None:
        began = time.monotonic()
        if self._writes:
            save(checkpoint.path, self._saved)
        now, seconds, self._unsaved = time.monotonic(), checkpoint.seconds, False
        default = max(_SECONDS, (now - began) / _LARGEST_SHARE)
        self._due = now + (default if seconds is None else seconds)


@contextmanager
def journal_for(checkpoint: Any, *job: Any, chunks: Any = None) -> Iterator[Journal]:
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
    digest = fingerprint((job, jax.dtypes.canonicalize_dtype(float))) if checkpoint else ""
    journal = Journal(checkpoint, digest, chunks)
    try:
        yield journal
    finally:
        journal.flush()


def _bare(progress: Any) -> Any:
    """With its states as bare leaves, so that a user's classes and functions never reach a file."""
    state, kept = jax.tree.leaves(progress.state), jax.tree.leaves(progress.kept)
    return progress.replace(state=state, kept=kept or None)


def _load_own(path: Any, job: str, chunks: Any) -> Saved:
    cure = "it was left as it is, so pass another path or delete it."
    try:
        saved = load(path)
    except ValueError as error:
        raise ValueError(f"{error} It cannot serve as a checkpoint; {cure}") from None
    if not isinstance(saved, Saved):
        raise ValueError(f"{path} holds a {type(saved).__name__}, not a checkpoint; {cure}")
    if saved.job != job:
        raise ValueError(f"{path} is the checkpoint of other data, settings or code; {cure}")
    if saved.chunks != chunks:
        raise ValueError(
            f"{path} was written in chunks of shape {saved.chunks}, not {chunks}; to resume it, "
            "use the same chunk_size, memory and number of devices."
        )
    return saved
