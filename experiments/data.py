"""Public data sets, read from the folder that `JAXUNSUP_DATA` names."""

import os
from pathlib import Path

import numpy as np


def path(name: str) -> Path:
    """The file of a data set such as "binary/dna"."""
    folder = os.environ.get("JAXUNSUP_DATA")
    file = Path(folder or "$JAXUNSUP_DATA") / f"{name}.npz"
    if not file.exists():
        raise FileNotFoundError(
            f"Put {name}.npz in a folder and set JAXUNSUP_DATA to it; docs/data.md has the layout."
        )
    return file


def load(name: str) -> dict[str, np.ndarray]:
    """The arrays of a data set, by name."""
    with np.load(path(name)) as arrays:
        return dict(arrays)
