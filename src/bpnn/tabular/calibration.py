"""What held-out outputs tell about a model: how sure its probabilities should be, and how far it errs."""

import math

import numpy as np

from bpnn.support.arrays import Array

MOST_ERRORS = 999
SHARPEST = 4.0  # and its inverse is the bluntest
DOUBT = 2.0  # a penalty of this times log(sharpness)², so that a few rows move it little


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


def best_sharpness(probabilities: Array, truth: Array, weight: Array) -> float:
    """Temperature scaling (Guo et al., 2017): find the power that gives the least log loss."""
    from scipy.optimize import minimize_scalar

    logs = np.log(np.maximum(probabilities, 1e-15))
    logs -= logs.max(axis=1, keepdims=True)
    given = logs[np.arange(len(truth)), truth]

    def cost(log_power: float) -> float:
        power = math.exp(log_power)
        losses = np.log(np.exp(power * logs).sum(axis=1)) - power * given
        return float((weight * losses).sum()) + DOUBT * log_power**2

    reach = math.log(SHARPEST)
    return math.exp(minimize_scalar(cost, bounds=(-reach, reach), options={"xatol": 1e-3}).x)
