"""Limited-memory BFGS: SciPy's L-BFGS-B with its defaults, called as scikit-learn calls it."""

from dataclasses import dataclass
from typing import Any

from bpnn.nn.layers import aligned_zeros
from bpnn.solvers.blas import one_blas_thread
from bpnn.solvers.monitor import Monitor
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array


@dataclass(frozen=True)
class LBFGS:
    min_gradient: float = 1e-7  # for the gradient's largest component
    max_evaluations: int = 15000

    @one_blas_thread()
    def minimise(self, objective: Objective, parameters: Array, monitor: Monitor) -> None:
        from scipy.optimize import minimize

        # SciPy's state is private. So a resumed fit starts again, and passes over the iterations on record.
        start, journal = parameters.astype(float), monitor.journal
        journal.resume(monitor)
        if not monitor.running:
            return
        objective, trial = objective.in_float64(), aligned_zeros(len(parameters), float)
        on_record = monitor.history.epochs

        def evaluate(point: Array) -> tuple[float, Array]:
            trial[:] = point
            return objective.value_and_gradient(trial)

        def report(intermediate_result: Any) -> None:  # SciPy goes by the argument's name
            nonlocal on_record
            if on_record:
                on_record -= 1
                monitor.restart_clock()
                if not monitor.interrupted:
                    return
                monitor.stop("interrupted")
                raise StopIteration
            parameters[:] = intermediate_result.x
            monitor.record(float(intermediate_result.fun))
            if not monitor.running:
                raise StopIteration
            journal.keep(monitor, dict)

        limits = {"maxiter": monitor.limits.epochs, "maxfun": self.max_evaluations, "gtol": self.min_gradient}
        remembered = journal.remembering(evaluate)
        with objective.in_use(monitor.callback):
            result = minimize(remembered, start, method="L-BFGS-B", jac=True, callback=report, options=limits)  # type: ignore[call-overload]
        monitor.history.details.update(iterations=result.nit, evaluations=result.nfev)
        if result.nit == 0:
            monitor.record_start(evaluate(start)[0], self._reason(result))
        monitor.stop(self._reason(result))
        journal.keep(monitor, dict)

    def _reason(self, result: Any) -> str:
        if result.status == 0:
            return "min_gradient" if abs(result.jac).max() <= self.min_gradient else "stalled"
        return "evaluation_limit" if result.status == 1 else "line_search"
