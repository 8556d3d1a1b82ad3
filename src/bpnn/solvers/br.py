"""Bayesian regularisation (MacKay, 1992; Foresee and Hagan, 1997).

Levenberg-Marquardt with a weight decay that moves, after each step, towards the one that MacKay's
formulas ask for. Left alone, those formulas fail in two ways. Applied before the network has found the
shape of the data, they call everything noise and shrink it to a constant; so the decay starts small and
waits. With few rows for the weights, they slide to a fit through every row although the evidence falls,
as they overlook that JᵀJ changes with the weights; so there the evidence itself is searched.
"""

from typing import Literal

import numpy as np

from bpnn.nn.layers import aligned_copy
from bpnn.solvers.evidence import Estimate, Evidence
from bpnn.solvers.full_batch import FullBatchSolver, Iterations
from bpnn.solvers.gauss_newton import smaller_system
from bpnn.solvers.lm import DampedSearch, LevenbergMarquardt
from bpnn.solvers.monitor import State
from bpnn.solvers.objective import Cost, Objective
from bpnn.support.arrays import Array

FIRST_DAMPING = 0.005
FIRST_DECAY = 1e-5  # for targets of variance 1 or more
WAIT = 30  # iterations at the first decay, at most
DECAY_STEP = 1.5  # the most that the decay changes in an iteration, so that the weights can keep up
SETTLED = 1e-5  # a relative change of the decay that counts as none
# Effective parameters an observation. Above the first, MacKay's formulas are checked against the evidence
# at once; above the second, after a further wait, so that a shape found late is not swept away.
CROWDED, BUSY = 1 / 3, 1 / 10
FEW_PARAMETERS = 20  # a network that uses no more is not busy: it may still be finding the shape
SLIP, PAST_THE_PEAK = 1.0, 10.0  # falls of the log evidence that end the formulas' turn, and the sweep
FEWEST_ROWS = 10  # fewer cannot tell a curved shape from noise, and are fitted as they are
STATE_FIELDS = ("phase", "decay", "best", "count", "reason")  # from one iteration to the next


class BayesianRegularisation(LevenbergMarquardt):
    """Reports the loss without a penalty. Every parameter but the output's biases has the one prior."""

    def exact_cost(self, cost: Cost) -> Cost:
        return super().exact_cost(cost)._replace(l2=0.0)

    def iterate(self, objective: Objective, w: Array, details: dict[str, float], state: State) -> Iterations:
        search = _DecaySearch(self, objective, w)
        if state:
            search.restore(state)
        else:
            search.begin()
        while not search.reason:
            if estimate := search.step():
                w[:] = estimate.w
                details.update(search.evidence.details(estimate))
                state.update(search.state())
                yield estimate.loss
        return search.reason


class _DecaySearch:
    """Works on its own copy of the weights, so that a fit cut short during a sweep ends at its best."""

    phase: Literal["wait", "follow", "sweep", "converge"]
    decay: float  # for the next step

    def __init__(self, solver: FullBatchSolver, objective: Objective, start: Array) -> None:
        self.solver, self.objective = solver, objective
        penalised = np.ones(len(start))
        penalised[-objective.architecture.sizes[-1] :] = 0.0  # so that a shift of the targets costs nothing
        self.system = smaller_system("br", objective, penalised)
        self.evidence, self.w = Evidence(self.system), aligned_copy(start)
        self.damped = DampedSearch(self.system, self.w, FIRST_DAMPING)
        self.linear = len(objective.architecture.sizes) == 2  # then MacKay's formulas are exact
        self.best: Estimate | None = None  # known once a sweep has begun
        self.count, self.reason = 0, ""  # the steps of waiting or of following; why the fit has ended

    def begin(self) -> None:
        self._go_to(self.w)
        self.decay = self._first_decay()
        self.phase = "follow" if self.linear else "converge" if self.evidence.n_rows < FEWEST_ROWS else "wait"

    def state(self) -> State:
        own = {name: getattr(self, name) for name in STATE_FIELDS}
        return {**own, "at": self.w, "damping": self.damped.damping}

    def restore(self, state: State) -> None:
        vars(self).update({name: state[name] for name in STATE_FIELDS})
        self.best = state["best"] and Estimate(*state["best"])
        self._go_to(state["at"])
        self.damped.damping = state["damping"]

    def step(self) -> Estimate | None:
        """Make one iteration, and return the estimate to report, unless it diverged."""
        reason = self._descend(self.decay)
        if self.phase == "follow" and reason == "diverged":
            self.reason = reason
            return None
        now = self.evidence.estimate(self.w, self.decay)
        if self.phase == "sweep":
            return self._sweep(now)
        self.count += 1
        if self.phase == "follow":
            self._follow_formulas(now, reason)
        elif self.phase == "converge":
            self.reason = reason
        elif reason or self.count == WAIT:
            self.phase, self.count = "follow", 0
        return now

    def _follow_formulas(self, now: Estimate, reason: str) -> None:
        best, self.decay = self.best, _next_decay(now)
        mature = self.count > 2 * WAIT and now.effective_parameters > FEW_PARAMETERS
        if best is None and self._exceeds(now, BUSY if mature else CROWDED):
            self._sweep(now)
        elif reason and abs(now.next_decay - now.decay) <= SETTLED * now.decay:
            self.reason = reason
        elif best and now.log_evidence > best.log_evidence:
            self.best = now
        elif best and now.log_evidence < best.log_evidence - SLIP:
            self._go_to(best.w)
            self.phase, self.decay = "converge", best.decay

    def _sweep(self, now: Estimate) -> Estimate:
        """Raise the decay until the evidence has peaked or the network is a constant. Go to the peak."""
        if self.best is None or now.log_evidence > self.best.log_evidence:
            self.best = now
        best = self.best
        is_constant = not now.effective_parameters > self.evidence.n_outputs + 0.5
        if not is_constant and (
            self._exceeds(now, CROWDED) or now.log_evidence > best.log_evidence - PAST_THE_PEAK
        ):
            self.phase, self.decay = "sweep", DECAY_STEP * now.decay
        else:
            self._go_to(best.w)
            self.phase, self.decay = "follow", _next_decay(best)
        return best

    def _exceeds(self, estimate: Estimate, share: float) -> bool:
        return not self.linear and estimate.effective_parameters > share * self.evidence.n_observations

    def _descend(self, decay: float) -> str:
        """Take one step, or return the reason why none is taken under this decay."""
        if reason := self.solver.stop_reason(self.system.loss, self.system.cost_gradient(decay)):
            return reason
        if not self.damped.advance(decay):
            self.damped.damping = FIRST_DAMPING  # another decay may allow a step
            return "no_step"
        self.system.move_to(self.w)
        return ""

    def _go_to(self, w: Array) -> None:
        self.w[:], self.damped.damping = w, FIRST_DAMPING
        self.system.move_to(self.w)

    def _first_decay(self) -> float:
        _, Y, weight = self.objective.rows.sample
        if not self.evidence.power or Y.ndim == 1:
            return FIRST_DECAY
        variances = np.average((Y - np.average(Y, axis=0, weights=weight)) ** 2, axis=0, weights=weight)
        return FIRST_DECAY * min(1.0, float(variances.mean()))


def _next_decay(estimate: Estimate) -> float:
    return min(max(estimate.next_decay, estimate.decay / DECAY_STEP), estimate.decay * DECAY_STEP)
