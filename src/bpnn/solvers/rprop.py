"""Resilient back-propagation in the form iRprop− (Riedmiller and Braun, 1993; Igel and Hüsken, 2000)."""

from dataclasses import dataclass

import numpy as np

from bpnn.solvers.full_batch import FullBatchSolver, Iterations
from bpnn.solvers.monitor import State
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

FIRST_STEP, LARGEST_STEP = 0.07, 50.0
GROWTH, SHRINKAGE = 1.2, 0.5
SMALLEST_STEP = 1e-12  # a step that fell to 0 could never grow again


@dataclass(frozen=True)
class Rprop(FullBatchSolver):
    """Each weight has its own step, which grows while its slope keeps its sign and shrinks when it flips."""

    first_step: float = FIRST_STEP

    def iterate(self, objective: Objective, w: Array, details: dict[str, float], state: State) -> Iterations:
        steps = state.setdefault("steps", np.full(len(w), self.first_step))
        last_signs = state.setdefault("last_signs", np.zeros(len(w)))
        cost, gradient = objective.value_and_gradient(w)
        while not (reason := self.stop_reason(cost, gradient)):
            signs = np.sign(gradient)
            agreement = signs * last_signs
            flipped = agreement < 0
            steps *= np.where(flipped, SHRINKAGE, 1 + (GROWTH - 1) * agreement)
            np.maximum(np.minimum(steps, LARGEST_STEP, out=steps), SMALLEST_STEP, out=steps)
            if steps.max(initial=0, where=signs != 0) <= SMALLEST_STEP:
                return "no_step"
            last_signs[:] = np.where(flipped, 0.0, signs)  # a weight that overshot rests for one iteration
            w -= last_signs * steps
            cost, gradient = objective.value_and_gradient(w)
            yield cost
        return reason
