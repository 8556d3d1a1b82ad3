"""Summaries of a column that give away no single row's value, since they are stored in model files."""

import math

import numpy as np

from bpnn.support.arrays import Array

FEWEST_SHARING = 5  # rows. A value that so many have is nobody's own.


def pooled(values: Array, mass: Array) -> tuple[Array, Array]:
    """Microaggregation: replace each run of five or so rising values by one mean, with their total mass."""
    starts = np.arange(len(values) // FEWEST_SHARING) * FEWEST_SHARING
    if not len(starts):
        return values[:0], mass[:0]
    # A plain mean is often the middle one.
    weights = np.sqrt(2 + np.arange(len(values)) % FEWEST_SHARING) / 16
    return np.add.reduceat(weights * values, starts) / np.add.reduceat(weights, starts), np.add.reduceat(
        mass, starts
    )


def pooled_median(ordered: Array) -> float:
    """Return the median or, if that is the value of only a few rows, a number just beside it."""
    median = np.quantile(ordered, 0.5)
    others = ordered[ordered != median]
    if len(others) < 2 * FEWEST_SHARING or not 0 < len(ordered) - len(others) < FEWEST_SHARING:
        return float(median)
    nearest = others[np.abs(others / 2 - median / 2).argmin()]
    return float(median * (1 - 1 / math.pi) + nearest / math.pi)


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """Return round numbers that lie a little outside these."""
    if not 1e-290 < (tenth := high / 10 - low / 10) < 1e290:
        return max(low, -1e300), min(high, 1e300)
    step = 10.0 ** math.floor(math.log10(tenth))
    return math.floor(low / step - 0.2) * step, math.ceil(high / step + 0.2) * step
