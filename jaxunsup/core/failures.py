"""A front door that fails, or is interrupted, still hands over its work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_NOTE = "The work so far is this exception's .result (sys.last_value.result)."


class DivergedError(FloatingPointError):
    """Training blew up. `result` holds the last sound model, and the history up to it."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def diverged(n_updates: int, n_rows: int, batch_size: int, rate: Any, result: Any) -> DivergedError:
    """The error for a run that was last sound after `n_updates`."""
    epoch = n_updates // -(-n_rows // batch_size) + 1
    return DivergedError(
        f"Training diverged in or just after epoch {epoch}; "
        f"lower learning_rate, which was {float(rate):g}.",
        result,
    )


@contextmanager
def salvage(complete: Callable[[Any], Any]) -> Iterator[None]:
    """Give any exception the attribute `result`: `complete` of the one it has, or of None."""
    try:
        yield
    except BaseException as error:
        result = vars(error)["result"] = complete(vars(error).get("result"))
        if result is not None and _NOTE not in getattr(error, "__notes__", ()):
            error.add_note(_NOTE)
        raise
