"""Options of training that are the same for all layers, or given layer by layer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxunsup.core.checks import as_count
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.driving import check_size
from jaxunsup.rbm.settings import Settings


def as_sizes(sizes: Any, least: int = 1) -> tuple[int, ...]:
    """The number of units in each hidden layer, of which there are at least `least`."""
    if np.ndim(sizes) != 1 or len(sizes) < least:
        raise ValueError(
            f"sizes must list the units of {least} or more hidden layers, such as (500, 1000), "
            f"got {sizes!r}."
        )
    return tuple(as_count(f"The size of layer {n}", size) for n, size in enumerate(sizes))


def by_layer(name: str, value: Any, n_layers: int) -> dict[int, Any]:
    """An option as a dictionary by layer number. One that is a dictionary may leave layers out."""
    if not isinstance(value, dict):
        return dict.fromkeys(range(n_layers), value)
    if unknown := [number for number in value if number not in range(n_layers)]:
        raise ValueError(f"{name} names layer {unknown[0]!r}; the layers are 0 to {n_layers - 1}.")
    return value


def layer_settings(settings: Any, n_layers: int) -> tuple[Settings, ...]:
    """Settings for each layer, from None, one `Settings`, or a dictionary of them."""
    given = by_layer("settings", settings, n_layers)
    each = (given.get(number) or Settings() for number in range(n_layers))
    return tuple(
        own.replace(regularizer=by_layer("regularizer", own.regularizer, n_layers).get(number))
        for number, own in enumerate(each)
    )


def checked_settings(options: dict[str, Any], n_layers: int) -> tuple[Settings, ...]:
    """On the host: settings for each layer, from the options of a front door."""
    tables = {name: by_layer(name, value, n_layers) for name, value in options.items()}

    def of(number: int) -> Settings:
        with naming(number):
            return Settings.checked(**{n: t[number] for n, t in tables.items() if number in t})

    return tuple(map(of, range(n_layers)))


def check_sizes(widths: Sequence[int], settings: Sequence[Settings], data: Dataset) -> None:
    """Refuse any layer that is too large to train. `widths` begins with the visible units."""
    for number, own in enumerate(settings):
        with naming(number):
            check_size("sizes", widths[number], widths[number + 1], own, data)


@contextmanager
def naming(number: int) -> Iterator[None]:
    """Begin the message of an error with the layer that it concerns."""
    try:
        yield
    except (ValueError, TypeError, FloatingPointError) as error:
        error.args = (f"Layer {number}: {error}",)
        raise
