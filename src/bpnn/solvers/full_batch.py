"""What lm, br, scg and rprop share: float64 arithmetic, and the reports to the monitor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bpnn.nn.layers import aligned_copy
from bpnn.solvers.monitor import Monitor, State
from bpnn.solvers.objective import Cost, Objective
from bpnn.support.arrays import Array

# Yields the cost after each iteration, and returns a key of STOP_REASONS.
Iterations: TypeAlias = Generator[float, None, str]


@dataclass(frozen=True)
class FullBatchSolver(ABC):
    min_gradient: float = 1e-7  # for the gradient's Euclidean length

    @abstractmethod
    def iterate(self, objective: Objective, w: Array, details: dict[str, float], state: State) -> Iterations:
        """Improve `w` in place. The work between two yields must be bounded.

        At each yield, `w` and `state` must hold all that a new call needs to go on exactly as this one will.
        """

    def minimise(self, objective: Objective, parameters: Array, monitor: Monitor) -> None:
        state = monitor.checkpointer.resume(monitor)
        if not monitor.running:
            return
        exact, scale = objective.in_float64(self.exact_cost(objective.cost)), objective.cost.loss_scale
        w = aligned_copy(np.asarray(state.pop("w", parameters), float))

        def as_reported(cost: float) -> float:
            return cost if scale == 1 else scale * cost + (1 - scale) * exact.penalty(w)

        iterations = self.iterate(exact, w, monitor.history.details, state)
        with exact.in_use(monitor.callback or self.works_long_alone(len(w))):
            while monitor.running:
                try:
                    cost = next(iterations)
                except StopIteration as end:
                    if not monitor.history.loss:
                        monitor.record_start(as_reported(exact.value(w)), end.value)
                    monitor.stop(end.value)
                else:
                    parameters[:] = w
                    monitor.record(as_reported(cost))
                monitor.checkpointer.save(monitor, lambda: {**state, "w": w})

    def works_long_alone(self, n_parameters: int) -> bool:
        """Whether much time passes between calls to the engine."""
        return False

    def exact_cost(self, cost: Cost) -> Cost:
        """Steps are judged by value against gradient, so leave out what only changes the reported value."""
        return cost._replace(loss=cost.loss._replace(clip=0.0), loss_scale=1.0)

    def stop_reason(self, cost: float, gradient: Array) -> str:
        """Return the reason to stop at this point, or "" to go on."""
        length = math.sqrt(dot(gradient, gradient))
        if not math.isfinite(cost + length):
            return "diverged"
        return "min_gradient" if length <= self.min_gradient else ""


def dot(a: Array, b: Array) -> float:
    # BLAS is quicker to call, but shares long vectors among threads that then spin on the engine's cores.
    return float(a.dot(b) if len(a) < 10_000 else np.einsum("i,i->", a, b))
