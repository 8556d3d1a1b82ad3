"""MacKay's (1992) evidence: how well a strength of weight decay explains the data, by Laplace's method.

The posterior is exp(−β Σ loss − α/2 Σ w²), so the decay on the mean loss of N rows is α / (β N).
"""

import math
from typing import NamedTuple

import numpy as np

from bpnn.engines.interface import Rows
from bpnn.solvers.full_batch import dot
from bpnn.solvers.gauss_newton import System
from bpnn.support.arrays import Array

TINY = 1e-100
FLAT = 1e-8  # the prior's precision for a free parameter, as a share of the data's
# Outside these multiples of the trace of JᵀJ, a decay is lost in rounding or leaves nothing of the network.
LEAST_DECAY, MOST_DECAY = 1e-15, 1e3
SYMMETRIC = ("tanh", "sigmoid")


class Estimate(NamedTuple):
    w: Array
    loss: float
    decay: float
    next_decay: float  # by MacKay's formulas for α and β
    effective_parameters: float  # γ, with the free parameters
    beta: float
    log_evidence: float  # up to a constant


class Evidence:
    def __init__(self, system: System) -> None:
        self.system, objective = system, system.objective
        rows, architecture, loss = objective.rows, objective.architecture, objective.cost.loss.name
        weight = rows.weight if isinstance(rows, Rows) else None
        # A weight counts as repeats of its row, but weights that sum to 1 do not make it one row.
        self.n_rows = max(
            objective.total_weight, rows.n_rows if weight is None else int(np.count_nonzero(weight))
        )
        self.n_outputs = max(1, architecture.sizes[-1] - (architecture.activations[-1] == "softmax"))
        self.n_observations = self.n_rows * self.n_outputs
        # The loss grows as this power of the noise. Cross-entropy has no noise level: its β is 1.
        self.power = {"cross_entropy": 0, "absolute": 1, "quantile": 1}.get(loss, 2)

    def estimate(self, w: Array, decay: float) -> Estimate:
        """`system` must be at `w`, and finite. The decay is raised if the factorisation needs it."""
        system, n_free = self.system, self.n_outputs
        penalised_trace, free_trace = system.traces()
        least, most = LEAST_DECAY * penalised_trace + TINY, MOST_DECAY * penalised_trace + TINY
        decay, flat = max(decay, least), FLAT * free_trace + TINY
        while (complexity := system.complexity(decay, flat)) is None:
            decay, flat = 10 * decay, 10 * flat
            least = decay
            if not decay < math.inf:
                return Estimate(w.copy(), math.nan, *[math.nan] * 5)
        gamma, log_determinant = complexity
        log_occam = -0.5 * (log_determinant + n_free * math.log(flat))

        squares = dot(w, system.penalised * w) + TINY
        next_decay = max(gamma - n_free, FLAT) / squares / self.n_rows  # α / N
        if self.power:
            spare = max(self.n_observations - n_free, FLAT)
            misfit = self.power * max(system.loss, 0.0) + TINY
            next_decay *= self.n_rows * misfit / max(self.n_observations - gamma, FLAT)  # over β
            beta = spare / (self.n_rows * (misfit + decay * squares))  # the likeliest, given the decay
            log_fit = spare / self.power * float(np.log(beta))
            log_occam += self._log_copies(max(gamma - n_free, 0.0) / len(w))
        else:  # without the copies: here Laplace's method already overrates a network that separates the rows
            beta, log_fit = 1.0, -self.n_rows * (system.loss + 0.5 * decay * squares)
        next_decay = max(min(next_decay, most), least)
        return Estimate(w.copy(), system.loss, decay, next_decay, gamma, beta, log_fit + log_occam)

    def _log_copies(self, share_in_use: float) -> float:
        """Count the other peaks of the posterior that hold the same function, as the formula sees only one.

        Any k of a layer's H units can do the work of those in use, each with either sign if its activation
        is symmetric: 2^k H! / (H − k)! peaks. Left out, a network shrunk to a line beats a true curve.
        """
        architecture, total = self.system.objective.architecture, 0.0
        for units, activation in zip(architecture.sizes[1:-1], architecture.activations, strict=False):
            in_use = min(share_in_use, 1.0) * units
            total += math.lgamma(units + 1) - math.lgamma(units - in_use + 1)
            total += in_use * math.log(2) if activation in SYMMETRIC else 0.0
        return total

    def details(self, estimate: Estimate) -> dict[str, float]:
        noise = {"noise": float(np.power(estimate.beta, -1 / self.power))} if self.power else {}
        return {
            "effective_parameters": estimate.effective_parameters,
            **noise,
            "alpha": estimate.decay * estimate.beta * self.n_rows,
            "beta": estimate.beta,
            "log_evidence": estimate.log_evidence,
        }
