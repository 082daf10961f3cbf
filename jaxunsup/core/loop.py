"""Long loops over any `step(key, state, *args) -> (state, info)`.

`run` is pure. `drive` takes the same steps from the host in short chunks, so that it can show
progress and stop on Ctrl-C. Step i always gets `fold_in(key, i)`, so the two agree exactly, however
the steps are split.
"""

import enum
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array
from tqdm.auto import tqdm

from jaxunsup.core.pytree import Pytree

Step = Callable[..., tuple[Any, Any]]
Record = dict[str, Any]

CHUNK_SECONDS = 0.25
"""The length of a chunk, and so the longest wait after Ctrl-C."""
QUIET_SECONDS = 3.0
"""A shorter job shows no progress bar."""


class Status(enum.IntEnum):
    """How a loop ended."""

    FINISHED = 0
    DIVERGED = 1
    STOPPED = 2
    INTERRUPTED = 3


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

    return jax.lax.fori_loop(start, stop, body, state)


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


def drive(
    step: Step,
    key: Array,
    state: Any,
    stops: Any,
    args: tuple[Any, ...] = (),
    *,
    observe: Callable[[Any], Record] = lambda state: {},
    is_sound: Callable[[Any], Any] = lambda state: True,
    should_stop: Callable[[Any, Record], bool] = lambda state, record: False,
    progress: bool = True,
    label: str = "",
) -> Outcome:
    """`run` from the host, where the callbacks may be plain Python.

    It returns at once on an unsound state, or when `should_stop(state, record)` holds at a stop.
    Ctrl-C still raises KeyboardInterrupt, with the work so far as its attribute `outcome`.
    """
    stops = [int(stop) for stop in np.asarray(stops)]
    count, chunk = 0, 1
    records: list[Record] = []

    def outcome(status: Status) -> Outcome:
        history = jax.tree.map(lambda *values: np.stack(values), *records) if records else {}
        return Outcome(state, count, history, status)

    bar = tqdm(desc=label, total=stops[-1], delay=QUIET_SECONDS, disable=not progress, leave=False)
    try:
        for stop in stops:
            while count < stop:
                size, began = min(chunk, stop - count), time.perf_counter()
                moved = jax.block_until_ready(advance(step, key, state, count, count + size, args))
                steps_a_second = size / (time.perf_counter() - began)
                if not is_sound(moved):
                    return outcome(Status.DIVERGED)
                state, count = moved, count + size
                chunk = max(1, int(CHUNK_SECONDS * steps_a_second))
                bar.update(size)
            records.append(jax.device_get(observe(state)))
            if should_stop(state, records[-1]):
                return outcome(Status.STOPPED)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["outcome"] = outcome(Status.INTERRUPTED)
        raise
    finally:
        bar.close()
    return outcome(Status.FINISHED)


def even_stops(n_steps: Any, n_stops: int) -> Any:
    """`n_stops` evenly spaced counts that end at `n_steps`, which may be traced.

    >>> even_stops(10, 4).tolist()
    [2, 5, 7, 10]
    """
    index = np.arange(1, n_stops + 1)
    return n_steps // n_stops * index + n_steps % n_stops * index // n_stops
