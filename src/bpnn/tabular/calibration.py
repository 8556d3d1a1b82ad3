"""What held-out outputs tell about a model: how sure its probabilities should be, and how far it errs."""

import math

import numpy as np

from bpnn.support.arrays import Array

RARE = 0.1  # of an even share of the rows
MOST_ERRORS = 999
SHARPEST = 4.0  # and its inverse is the bluntest
DOUBT = 2.0  # a penalty of this times log(sharpness)², so that a few rows move it little


def has_rare_class(counts: Array) -> bool:
    return bool(counts.min() < RARE * counts.mean())


def error_sizes(errors: Array, weight: Array) -> list[float]:
    """Return them in order. Of very many, keep evenly spaced ones, with ranks rounded up to be safe."""
    sizes = np.nan_to_num(np.abs(errors))
    order = sizes.argsort()
    # Each appears as often as its share of the weight asks: with equal weights, once.
    reach = weight[order].cumsum()
    sizes = sizes[order][reach.searchsorted((np.arange(len(sizes)) + 0.5) * reach[-1] / len(sizes))]
    if len(sizes) > MOST_ERRORS:
        ranks = -(-np.arange(1, MOST_ERRORS + 1) * (len(sizes) + 1) // (MOST_ERRORS + 1))
        sizes = sizes[ranks - 1]
    return sizes.tolist()


def best_sharpness(probabilities: Array, truth: Array, weight: Array, *, with_factors: bool = False) -> float:
    """Temperature scaling (Guo et al., 2017): find the power that gives the least log loss."""
    from scipy.optimize import minimize_scalar

    logs = np.log(np.maximum(probabilities, 1e-15))
    logs -= logs.max(axis=1, keepdims=True)

    def cost(log_power: float) -> float:
        powers = np.exp(math.exp(log_power) * logs)
        powers *= best_factors(powers, truth, weight) if with_factors else 1.0
        losses = np.log(powers.sum(axis=1) / powers[np.arange(len(truth)), truth])
        return float((weight * losses).sum()) + DOUBT * log_power**2

    reach = math.log(SHARPEST)
    return math.exp(minimize_scalar(cost, bounds=(-reach, reach), options={"xatol": 1e-3}).x)


def best_factors(scores: Array, truth: Array, weight: Array) -> Array:
    """Iterative scaling: find a factor a class that makes its probabilities sum to its rows."""
    counts, factors = np.bincount(truth, weight, scores.shape[1]) + 0.5, np.ones(scores.shape[1])
    for _ in range(10):
        factors *= counts / (
            factors * np.einsum("r,rc->c", weight / np.einsum("rc,c->r", scores, factors), scores) + 0.5
        )
    return factors / factors.max()
