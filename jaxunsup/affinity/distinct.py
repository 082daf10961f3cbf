"""Merge equal rows, which their fingerprints find, and rows that are nearly equal."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jaxunsup.affinity.tables import spans, squared_norms
from jaxunsup.core.checks import Rows


@dataclass(frozen=True)
class Distinct:
    """The distinct rows that have weight, in their order of appearance.

    Attributes:
        first: where each distinct row first appears.
        weights: its total weight, in multiples of `unit`.
        unit: a typical weight, which keeps products of weights within float32.
        index: the distinct row of each of the user's rows; 0 for a row of no weight.
        share: each row's part of its distinct row's weight.
    """

    first: np.ndarray
    weights: np.ndarray
    unit: float
    index: np.ndarray
    share: np.ndarray

    def reorder(self, order: np.ndarray) -> "Distinct":
        """The same rows, with `order[i]` in place i."""
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        return replace(
            self, first=self.first[order], weights=self.weights[order], index=places[self.index]
        )


def distinct_rows(weights: np.ndarray, prints: np.ndarray | None = None) -> Distinct:
    """Drop the rows of weight 0, and merge those with equal fingerprints."""
    present = np.flatnonzero(weights)
    first, inverse = present, np.arange(len(present))
    if prints is not None and not np.diff(np.sort(prints[present])).all():
        starts, inverse = first_seen(prints[present])
        first = present[starts]
    index = np.zeros(len(weights), np.int32)
    index[present] = inverse
    totals = np.bincount(index, weights)
    unit = float(totals.mean())
    return Distinct(first, totals / unit, unit, index, weights / totals[index])


def merge_near(
    distinct: Distinct, x: np.ndarray, side: float, fewest: int
) -> tuple[Distinct, np.ndarray, float]:
    """Merge the distinct points x by cells of a grid, if that leaves from `fewest` to half.

    Returns the new grouping, its points, and the mean squared distance that points moved. Each
    cell's point is its centre of mass, so sums over a kernel change only in the second order.
    """
    offsets = x - x[0].astype(float)
    starts, cells = first_seen(fingerprints(np.floor(offsets / side)))
    if not fewest <= len(starts) <= len(x) / 2:
        return distinct, x, 0.0
    totals = np.bincount(cells, distinct.weights)
    parts = distinct.weights / totals[cells]
    centers = np.stack([np.bincount(cells, parts * column) for column in offsets.T], axis=1)
    moved = np.average(squared_norms(offsets - centers[cells]), weights=distinct.weights)
    mean = float(totals.mean())
    merged = Distinct(
        first=distinct.first[starts],
        weights=totals / mean,
        unit=distinct.unit * mean,
        index=cells.astype(np.int32)[distinct.index],
        share=distinct.share * parts[distinct.index],
    )
    return merged, centers + x[0], float(moved)


def first_seen(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each value first appears, and the values numbered in that order.

    >>> first_seen(np.array([7, 3, 7, 5]))
    (array([0, 1, 3]), array([0, 1, 0, 2]))
    """
    _, starts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.sort(starts), np.argsort(np.argsort(starts))[inverse]


def fingerprints(rows: Rows) -> np.ndarray:
    """A 64-bit hash of each row's values, whatever their type or storage."""

    def odd(columns: np.ndarray) -> np.ndarray:
        return _scramble(_scramble(columns + 1.0)) | np.uint64(1)

    if isinstance(rows, sparse.csr_array):
        totals = np.cumsum(_scramble(rows.data) * odd(rows.indices))
        return np.diff(np.insert(totals, 0, 0)[rows.indptr])
    factors = odd(np.arange(rows.shape[1]))
    return np.concatenate(
        [_scramble(rows[span]) @ factors for span in spans(len(rows), len(factors), 2**15)]
    )


def _scramble(values: np.ndarray) -> np.ndarray:
    """Spread the bits of each value over all 64. Zero stays zero, so sparse rows can skip it."""
    bits = np.add(values, 0.0, dtype=float).view(np.uint64)  # Adding 0 turns -0 into 0.
    bits ^= bits >> 32
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> 29
    return bits
