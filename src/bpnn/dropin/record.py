"""Tells how training goes in scikit-learn's terms: fitted attributes, printed lines and warnings."""

import math
import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from bpnn.dropin.warm_start import WarmStartState
from bpnn.errors import DivergenceError
from bpnn.solvers.monitor import STOP_REASONS, Best, Monitor
from bpnn.training.loop import check_not_diverged

UNFINISHED = {
    "epoch_limit": "Maximum iterations ({model.max_iter}) reached and the optimization hasn't converged yet. "
    "Raise max_iter, or scale the data.",
    "evaluation_limit": "lbfgs used its max_fun={model.max_fun} evaluations before converging. "
    "Raise max_fun, or scale the data.",
    "line_search": "lbfgs failed to converge: its line search found no lower loss. Scale the data.",
}
NON_FINITE = (
    "Solver produced non-finite parameter weights. "
    "The input data may contain large values and need to be preprocessed."
)


def reset_training(model: Any) -> None:
    model._warm_start_state = WarmStartState()
    model.n_iter_, model.t_, model.loss_, model.loss_curve_ = 0, 0, math.nan, []
    model.best_loss_ = model.validation_scores_ = model.best_validation_score_ = None
    model.stop_reason_, model.solver_details_ = "", {}


class Record:
    """Adds the history of one call, once `monitor` is set, to the attributes left by earlier calls."""

    def __init__(self, model: Any, rows_an_epoch: int, validates: bool) -> None:
        self.model, self.rows_an_epoch, self.validates = model, rows_an_epoch, validates
        self.monitor: Monitor | None = None
        self.recorded = 0

    def update(self) -> None:
        if self.monitor is None:
            return
        model, history, best = self.model, self.monitor.history, self.monitor.best.value
        first, self.recorded = self.recorded, history.epochs
        losses, scores = history.loss[first:], [-value for value in history.validation[first : self.recorded]]
        if scores and history.stop_reason == "diverged":
            scores[-1] = math.nan
        model.n_iter_ = int(history.details.get("iterations", history.epochs))
        model.t_ += len(losses) * self.rows_an_epoch
        model.loss_curve_ += losses
        model.loss_ = losses[-1] if losses else model.loss_
        model.stop_reason_, model.solver_details_ = history.stop_reason, history.details
        if self.validates:
            model.validation_scores_ = model.validation_scores_ or []
            model.validation_scores_ += scores
            model.best_loss_, model.best_validation_score_ = None, -best
        else:
            model.best_loss_, model.validation_scores_, model.best_validation_score_ = best, None, None
        if model.verbose:
            for offset, loss in enumerate(losses):
                print(f"Iteration {first + offset + 1}, loss = {loss:.8f}")
                if scores:
                    print(f"Validation score: {scores[offset]:f}")

    def conclude(self, partial: bool, state: WarmStartState) -> None:
        model, reason = self.model, self.model.stop_reason_
        if reason == "diverged":
            self._report_divergence(state)
        elif partial:
            return
        elif reason in UNFINISHED:
            warnings.warn(UNFINISHED[reason].format(model=model), ConvergenceWarning, stacklevel=5)
        elif model.verbose:
            print(f"Stopped: {STOP_REASONS[reason]}.")

    def _report_divergence(self, state: WarmStartState) -> None:
        assert self.monitor is not None
        model, descent = self.model, state.descent
        state.descent = None  # its moments are not finite
        try:
            check_not_diverged(self.monitor.history, model.learning_rate_init if descent else None)
        except DivergenceError as error:
            message = f"{error} The rate is set by learning_rate_init." if descent else str(error)
            if not self.validates:
                state.best = Best()
                raise DivergenceError(f"{NON_FINITE} {message}") from None
            warnings.warn(f"{message} The best weights so far are kept.", ConvergenceWarning, stacklevel=6)
