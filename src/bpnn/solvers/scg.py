"""Scaled conjugate gradient (Møller, 1993): conjugate directions, with damping in place of a line search."""

import math

import numpy as np

from bpnn.nn.layers import aligned_zeros
from bpnn.solvers.full_batch import FullBatchSolver, Iterations, dot
from bpnn.solvers.monitor import State
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

PROBE = 5e-5  # σ: the distance over which curvature is measured
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 5e-7, 1e-20, 1e20  # λ


class ScaledConjugateGradient(FullBatchSolver):
    """An iteration is one accepted step. It costs two gradients, and one more for each rejected trial."""

    def iterate(self, objective: Objective, w: Array, details: dict[str, float], state: State) -> Iterations:
        trial = aligned_zeros(len(w), float)
        damping, since_restart = state.get("damping", FIRST_DAMPING), state.get("since_restart", 0)
        cost, gradient = objective.value_and_gradient(w)
        direction = state.get("direction", -gradient)
        while not (reason := self.stop_reason(cost, gradient)):
            if (descent := -dot(direction, gradient)) <= 0:
                direction, descent, since_restart = -gradient, dot(gradient, gradient), 0
            # Curvature and damping are for a unit of length along the direction.
            square = dot(direction, direction)
            probe = PROBE / math.sqrt(square)
            _, probed = objective.value_and_gradient(np.add(w, probe * direction, out=trial))
            curvature = dot(direction, probed - gradient) / (probe * square)
            if curvature + damping <= 0:
                damping = -2 * curvature

            while True:
                size = descent / square / (curvature + damping)
                new_cost, new_gradient = objective.value_and_gradient(np.add(w, size * direction, out=trial))
                promised = 0.5 * size * descent
                gain = (cost - new_cost) / promised if promised > 0 and math.isfinite(new_cost) else -1.0
                if gain >= 0.75:
                    damping = max(damping / 4, LEAST_DAMPING)
                elif gain < 0.25:  # at least 1.75 times the damped curvature, so the retries are bounded
                    damping += (curvature + damping) * (1 - max(gain, -1000.0))
                if gain > 0:
                    break
                if not damping <= MOST_DAMPING:
                    return "no_step"

            since_restart = (since_restart + 1) % len(w)
            carry = dot(new_gradient, new_gradient - gradient) / descent if since_restart else 0.0
            w[:], cost, gradient, direction = trial, new_cost, new_gradient, carry * direction - new_gradient
            details["damping"] = damping
            state.update(damping=damping, since_restart=since_restart, direction=direction)
            yield cost
        return reason
