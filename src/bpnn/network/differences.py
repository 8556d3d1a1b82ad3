"""The textbook's gradient check: back-propagation against central differences of the cost."""

import numpy as np

from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

STEP = 1e-5  # near the cube root of float64's precision, where rounding and truncation errors meet
MOST_ENTRIES = 500  # of each array; every one costs two passes over the rows


def distance_from_differences(objective: Objective, parameters: Array) -> float:
    """Return ‖g − d‖ / (‖g‖ + ‖d‖): 0 if gradient and differences agree, and at most 1."""
    weights, biases = objective.architecture.split(np.arange(len(parameters)))
    rng = np.random.RandomState(0)
    chosen = np.concatenate([rng.permutation(array.ravel())[:MOST_ENTRIES] for array in weights + biases])
    gradient = objective.value_and_gradient(parameters)[1][chosen]
    differences = np.array([_central_difference(objective, parameters, index) for index in chosen])
    scale = np.linalg.norm(gradient) + np.linalg.norm(differences)
    return float(np.linalg.norm(gradient - differences) / scale) if scale else 0.0


def _central_difference(objective: Objective, parameters: Array, index: int) -> float:
    centre = parameters[index]
    parameters[index] = centre + STEP
    above = objective.value(parameters)
    parameters[index] = centre - STEP
    below = objective.value(parameters)
    parameters[index] = centre
    return (above - below) / (2 * STEP)
