"""Measure contenders side by side, each in a new process of its own.

A contender's first call is its cold time. Its later calls alternate with the other contenders',
and their median is its warm time. Peak memory is that of its whole process. Another process
scores the results, so that all are judged by one function and none pays for it.
"""

import dataclasses
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

Contender = Callable[[Any], Callable[[], Any]]
"""Does its imports, and returns the call to time: from NumPy data to a finished NumPy result."""


@dataclasses.dataclass(frozen=True)
class Measurement:
    """Seconds, GiB and scores of one contender. `warm` is NaN where only one call was made."""

    cold: float
    warm: float
    peak: float
    scores: dict[str, float]


@dataclasses.dataclass(frozen=True)
class Target:
    """A measured figure and the range that it should fall in."""

    name: str
    value: float
    at_least: float = -float("inf")
    at_most: float = float("inf")

    @property
    def met(self) -> bool:
        return self.at_least <= self.value <= self.at_most


@dataclasses.dataclass(frozen=True)
class Report:
    """What a benchmark found."""

    measurements: Mapping[str, Measurement]
    targets: list[Target]


def compare(
    data: Callable[[], Any],
    contenders: Mapping[str, Contender],
    score: Callable[[Any, Any], dict[str, float]],
    repeats: int = 3,
) -> dict[str, Measurement]:
    """Run each contender on `data()`, once cold and `repeats` times warm.

    `score(data, result)` judges the last result. All three must be picklable: module-level
    functions, or partials of them.
    """
    # The first two slow NumPy, and so the peers. The last would make a cold call warm.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR"):
        os.environ.pop(variable, None)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_process()) for name in contenders}
        for ready in [workers[name].submit(_prepare, contenders[name], data) for name in workers]:
            ready.result()
        runs = [
            {name: worker.submit(_time).result() for name, worker in workers.items()}
            for _ in range(1 + repeats)
        ]
        ends = {name: worker.submit(_finish).result() for name, worker in workers.items()}
    with _process() as judge:
        return {
            name: Measurement(
                cold=runs[0][name],
                warm=statistics.median([run[name] for run in runs[1:]] or [float("nan")]),
                peak=peak,
                scores=judge.submit(_score, score, data, result).result(),
            )
            for name, (result, peak) in ends.items()
        }


def unscored(data: Any, result: Any) -> dict[str, float]:
    return {}


def _process() -> ProcessPoolExecutor:
    # A spawned process would report its parent's peak memory as its own.
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver"))


_worker: dict[str, Any] = {}


def _prepare(contender: Contender, data: Callable[[], Any]) -> None:
    _worker["call"] = contender(data())


def _time() -> float:
    time.sleep(0.2)  # Let the previous contender's threads stop spinning.
    start = time.perf_counter()
    _worker["result"] = _worker["call"]()
    return time.perf_counter() - start


def _finish() -> tuple[Any, float]:
    unit = 1 if sys.platform == "darwin" else 1024
    return _worker["result"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30


def _score(score: Callable[..., dict[str, float]], data: Callable[[], Any], result: Any) -> Any:
    return {name: float(value) for name, value in score(data(), result).items()}
