"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Have a failed import name the extra that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error}, which comes with the extra '{extra}': pip install 'jaxunsup[{extra}]'."
        raise ModuleNotFoundError(message, name=error.name) from None
