"""Standard sizes, so that a new data set rarely compiles a new program."""

import numpy as np

from jaxunsup.core.devices import n_shards

SMALL = 1280
"""Up to this many rows, compiling takes longer than any work on them."""


def padded_size(n: int) -> int:
    """The smallest standard size that holds n rows, and that the devices can share equally.

    Small jobs are mostly compile time, so their sizes are far apart, and away from round numbers.
    Large jobs are mostly run time, so theirs are multiples of 512, with 16 to each doubling.

    >>> [padded_size(n) for n in (3, 500, 600, 1797, 10_000)]
    [80, 640, 640, 2048, 10240]
    """
    if n <= SMALL:
        size = next(size for size in (80, 320, 640, SMALL) if n <= size)
    else:
        size = n + -n % max(512, 2 ** (n.bit_length() - 5))
    return size + -size % n_shards()


def pad_rows(array: np.ndarray, size: int) -> np.ndarray:
    """Append rows of zeros, on the host, where a new shape compiles nothing."""
    array = np.asarray(array)
    padded = np.zeros((size, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded
