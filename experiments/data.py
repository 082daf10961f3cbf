"""Public data sets: from the folder that `JAXUNSUP_DATA` names, or else through scikit-learn."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer

Arrays = dict[str, Any]


def path(name: str) -> Path:
    """The file of a data set such as "binary/dna"."""
    if not _file(name).exists():
        raise FileNotFoundError(_missing(name))
    return _file(name)


def load(name: str) -> Arrays:
    """The arrays of a data set, by name. Word counts come as sparse matrices."""
    if name in _FETCHERS and not _file(name).exists():
        try:
            return _FETCHERS[name]()
        except OSError as error:
            raise FileNotFoundError(f"{_missing(name)} Fetching it failed: {error}") from error
    with np.load(path(name)) as file:
        arrays = dict(file)
    for matrix in [key.removesuffix("_indptr") for key in arrays if key.endswith("_indptr")]:
        *parts, shape = (arrays.pop(f"{matrix}_{part}") for part in _CSR)
        arrays[matrix] = sparse.csr_array(tuple(parts), shape=tuple(shape))
    return arrays


def _file(name: str) -> Path:
    return Path(os.environ.get("JAXUNSUP_DATA") or "$JAXUNSUP_DATA") / f"{name}.npz"


def _missing(name: str) -> str:
    return f"Put the data at {_file(name)}; docs/data.md lists the arrays that it must hold."


def _openml(data_id: int, n_train: int, dtype: type) -> Arrays:
    x, y = datasets.fetch_openml(data_id=data_id, return_X_y=True, as_frame=False)
    x, y = x.astype(dtype), np.unique(y, return_inverse=True)[1]
    return {
        "x_train": x[:n_train],
        "y_train": y[:n_train],
        "x_test": x[n_train:],
        "y_test": y[n_train:],
    }


def _newsgroups() -> Arrays:
    train, test = (datasets.fetch_20newsgroups(subset=subset) for subset in ("train", "test"))
    words = CountVectorizer(stop_words="english", max_features=2000).fit(train.data)
    x_train, x_test = (sparse.csr_array(words.transform(part.data)) for part in (train, test))
    return {"x_train": x_train, "y_train": train.target, "x_test": x_test, "y_test": test.target}


_CSR = "data", "indices", "indptr", "shape"
_FETCHERS = {
    "images/mnist": lambda: _openml(554, 60_000, np.uint8),
    "real/isolet": lambda: _openml(300, 6238, np.float32),
    "text/20newsgroups_2000": _newsgroups,
}
