"""Standard sizes, so that a new data set rarely compiles a new program."""

import numpy as np


def padded_size(n: int) -> int:
    """The smallest standard size that holds n rows.

    Small jobs are mostly compile time, so their sizes are far apart. Large jobs are mostly run
    time, so theirs waste at most an eighth.

    >>> [padded_size(n) for n in (3, 500, 600, 1797, 10_000)]
    [64, 1024, 1024, 2048, 10240]
    """
    if n <= 1024:
        return 64 if n <= 64 else 256 if n <= 256 else 1024
    step = max(512, 2 ** (n.bit_length() - 4))
    return -(-n // step) * step


def pad_rows(array: np.ndarray, size: int) -> np.ndarray:
    """Append rows of zeros, on the host, where a new shape compiles nothing."""
    return np.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1))
