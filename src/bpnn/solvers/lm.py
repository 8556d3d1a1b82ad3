"""Levenberg-Marquardt (Marquardt, 1963; Hagan and Menhaj, 1994), with the Gauss-Newton matrix of any loss."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bpnn.engines.threads import thread_limit
from bpnn.nn.layers import aligned_zeros
from bpnn.solvers.blas import one_blas_thread
from bpnn.solvers.full_batch import FullBatchSolver, Iterations, dot
from bpnn.solvers.gauss_newton import System, smaller_system
from bpnn.solvers.monitor import Monitor, State
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-20, 1e10  # μ
FACTOR = 10
ORDER_FOR_TWO_CORES = 300  # a smaller system is solved in about the time that a thread takes to start
# On noise, weights can creep towards infinity for ever while the gradient stays above any threshold.
CREEP_ITERATIONS, CREEP_GAIN = 1000, 1e-3


class LevenbergMarquardt(FullBatchSolver):
    @one_blas_thread()
    def minimise(self, objective: Objective, parameters: Array, monitor: Monitor) -> None:
        super().minimise(objective, parameters, monitor)

    def works_long_alone(self, n_parameters: int) -> bool:
        return n_parameters >= ORDER_FOR_TWO_CORES

    def iterate(self, objective: Objective, w: Array, details: dict[str, float], state: State) -> Iterations:
        decay = objective.cost.l2 / objective.total_weight
        system = smaller_system("lm", objective.without_penalty(), objective.architecture.penalised() * 1.0)
        search = DampedSearch(system, w, state.get("damping", FIRST_DAMPING))
        costs = state["costs"] = deque(map(float, state.get("costs", ())), CREEP_ITERATIONS + 1)
        while len(costs) <= CREEP_ITERATIONS or costs[-1] < (1 - CREEP_GAIN) * costs[0]:
            system.move_to(w)
            if reason := self.stop_reason(system.loss, system.cost_gradient(decay)):
                return reason
            if not search.advance(decay):
                return "no_step"
            details["damping"] = state["damping"] = search.damping
            costs.append(search.cost)
            yield search.cost
        return "stalled"


class DampedSearch:
    """Moves `w` downhill on loss + decay/2 · Σ w², damping the Gauss-Newton step until one succeeds."""

    cost: float  # at `w`, after a step

    def __init__(self, system: System, w: Array, damping: float) -> None:
        self.system, self.w, self.damping = system, w, damping
        self.trial = aligned_zeros(len(w), float)
        n_jobs = system.objective.engine.n_jobs
        self.looks_ahead = len(system.scratch) >= ORDER_FOR_TWO_CORES and thread_limit(n_jobs) > 1

    def advance(self, decay: float) -> bool:
        """Take one step, or return False once the damping passes its cap: after 31 trials at most."""
        cost = self.system.loss + self._penalty(self.w, decay)
        for step in self._steps(decay):
            if step is not None:
                loss = self.system.objective.value(np.subtract(self.w, step, out=self.trial))
                self.cost = loss + self._penalty(self.trial, decay)
                if self.cost < cost:
                    self.w[:] = self.trial
                    self.damping = max(self.damping / FACTOR, LEAST_DAMPING)
                    return True
            self.damping *= FACTOR
        return False

    def _steps(self, decay: float) -> Iterator[Array | None]:
        """Yield the step for the present damping, which the caller raises each time."""
        system = self.system
        while self.damping <= MOST_DAMPING:
            if not self.looks_ahead or self.damping * FACTOR > MOST_DAMPING:
                yield system.step(decay, self.damping)
                continue
            # The first trial of most iterations fails, so a second core solves for the next meanwhile.
            with ThreadPoolExecutor(1) as helper:
                quietly = np.errstate(all="ignore")(system.twin().step)
                ahead = helper.submit(quietly, decay, self.damping * FACTOR)
                step = system.step(decay, self.damping)
            yield step
            yield ahead.result()

    def _penalty(self, w: Array, decay: float) -> float:
        return 0.5 * decay * dot(w, self.system.penalised * w) if decay else 0.0
