"""Long loops over any `step(key, state, *args) -> (state, info)`.

`run` is pure. `drive` takes the same steps from the host in short chunks, so that it can show
progress, keep a checkpoint and stop on Ctrl-C. Step i always gets `fold_in(key, i)`, so the two
agree exactly, however the steps are split.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jaxunsup.core import devices
from jaxunsup.core.checkpoints import Journal
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.status import Status

with warnings.catch_warnings(action="ignore"):  # A notebook without widgets gets a text bar.
    from tqdm.auto import tqdm

Step = Callable[..., tuple[Any, Any]]
Record = dict[str, Any]

CHUNK_SECONDS = 0.25
"""The length of a chunk, and so the longest wait after Ctrl-C."""
QUIET_SECONDS = 3.0
"""A shorter job shows no progress bar."""


class Outcome(Pytree):
    """The last sound state, the steps that led to it, and the stacked records of `observe`."""

    state: Any
    count: Any
    history: Record
    status: Any


@partial(jax.jit, static_argnums=0)
def advance(
    step: Step, key: Array, state: Any, start: ArrayLike, stop: ArrayLike, args: tuple[Any, ...]
) -> Any:
    """The state after steps `start` to `stop - 1`. New bounds never compile."""

    def body(count: Any, state: Any) -> Any:
        return step(jax.random.fold_in(key, count), state, *args)[0]

    return devices.whole(jax.lax.fori_loop(start, stop, body, state))


def run(
    step: Step,
    key: Array,
    state: Any,
    stops: Any,
    args: tuple[Any, ...] = (),
    *,
    observe: Callable[[Any], Record] = lambda state: {},
    is_sound: Callable[[Any], Any] = lambda state: True,
) -> Outcome:
    """Take `stops[-1]` steps, and record `observe(state)` at each of the rising counts `stops`.

    Once `is_sound(state)` fails at a stop, the run keeps its last sound state and its status is
    DIVERGED. Nothing is raised, so under `vmap` the other runs go on.

    >>> double = lambda key, x: (2 * x, None)
    >>> outcome = run(double, jax.random.key(0), 1, [2, 5], observe=lambda x: {"x": x})
    >>> outcome.history["x"].tolist()
    [4, 32]
    """

    def segment(carry: Any, bounds: Any) -> tuple[Any, Record]:
        state, count, sound = carry
        moved = advance(step, key, state, *bounds, args)
        sound &= is_sound(moved)
        state, count = jax.tree.map(partial(jnp.where, sound), (moved, bounds[1]), (state, count))
        return (state, count, sound), observe(state)

    counts = jnp.insert(jnp.asarray(stops, int), 0, 0)
    (state, count, sound), history = jax.lax.scan(
        segment, (state, counts[0], True), (counts[:-1], counts[1:])
    )
    return Outcome(state, count, history, jnp.where(sound, Status.FINISHED, Status.DIVERGED))


class Progress(Pytree):
    """All that `drive` needs to go on. `kept` is the state that early stopping would return."""

    state: Any
    count: int = 0
    records: tuple[Record, ...] = ()
    kept: Any = None

    def outcome(self, status: Status, state: Any = None) -> Outcome:
        # A job may be resumed with more metrics, or fewer.
        seen = {name: value for record in self.records for name, value in record.items()}
        blank = jax.tree.map(lambda value: np.full(np.shape(value), np.nan), seen)
        history = jax.tree.map(
            lambda _, *xs: np.stack(xs), seen, *(blank | r for r in self.records)
        )
        return Outcome(self.state if state is None else state, self.count, history, status)

    @property
    def n_falls(self) -> int:
        """The number of records since the last that was not clearly below the best before it."""
        if not self.records:
            return 0
        scores = np.array([record["validation"] for record in self.records])
        errors = np.array([record["validation_error"] for record in self.records])
        return int(np.argmax((scores + errors >= np.fmax.accumulate(scores))[::-1]))


def drive(
    step: Step, key: Array, state: Any, stops: Any, args: tuple[Any, ...] = (), **options: Any
) -> Outcome:
    """`run` from the host, where the callbacks may be plain Python. `follow` has the options."""

    def move(state: Any, start: int, stop: int) -> Any:
        return jax.block_until_ready(advance(step, key, state, start, stop, args))

    return follow(move, state, stops, shared=devices.is_shared(), **options)


def follow(
    move: Callable[[Any, int, int], Any],
    state: Any,
    stops: Any,
    *,
    observe: Callable[[Any], Record] = lambda state: {},
    is_sound: Callable[[Any], Any] = lambda state: True,
    patience: int | None = None,
    journal: Journal | None = None,
    shared: bool = False,
    progress: bool = True,
    label: str = "",
) -> Outcome:
    """Take steps in chunks, by `move(state, start, stop)`, from wherever the `journal` has got to.

    It returns at once on an unsound state. With `patience`, each record has a "validation" score
    and its "validation_error". The loop then stops after that many in a row that are below the best
    by more than their error, and returns the last state that was not. A loop that is `shared` by
    several processes takes the same chunks in all.

    Ctrl-C, like any other exception, carries the outcome so far as its attribute `result`.
    """
    stops, journal = [int(stop) for stop in np.asarray(stops)], journal or Journal()
    now, chunk = journal.begin(Progress(state), shared), 1
    hidden = not progress or (shared and jax.process_index() > 0)
    options: Any = {"desc": label, "total": stops[-1], "delay": QUIET_SECONDS, "leave": False}
    bar = None
    try:
        while len(now.records) < len(stops) and not (patience and now.n_falls >= patience):
            if size := min(chunk, stops[len(now.records)] - now.count):
                began, moved = time.perf_counter(), move(now.state, now.count, now.count + size)
                chunk = max(1, int(CHUNK_SECONDS * size / (time.perf_counter() - began)))
                chunk = devices.agreed(chunk) if shared else chunk
                if not is_sound(moved):
                    return now.outcome(Status.DIVERGED)
                now = now.replace(state=moved, count=now.count + size)
                if bar is not None:
                    bar.update(size)
                elif not hidden:  # The first chunk compiles, which does not make a job long.
                    bar = tqdm(initial=now.count, **options)
            else:
                seen = now.replace(records=(*now.records, jax.device_get(observe(now.state))))
                now = seen.replace(kept=now.state) if patience and not seen.n_falls else seen
            journal.note(now)
    except BaseException as error:
        vars(error)["result"] = now.outcome(Status.INTERRUPTED)
        raise
    finally:
        if bar is not None:
            bar.close()
    return now.outcome(Status.FINISHED if now.count == stops[-1] else Status.STOPPED, now.kept)


def even_stops(n_steps: Any, n_stops: int) -> Any:
    """`n_stops` evenly spaced counts that end at `n_steps`, which may be traced.

    >>> even_stops(10, 4).tolist()
    [2, 5, 7, 10]
    """
    index = np.arange(1, n_stops + 1)
    return n_steps // n_stops * index + n_steps % n_stops * index // n_stops
