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

        # SciPy's estimate of the curvature is private, so a resumed fit builds it up again.
        checkpointer, earlier = monitor.checkpointer, monitor.checkpointer.resume(monitor)
        if not monitor.running:
            return
        objective, trial = objective.in_float64(), aligned_zeros(len(parameters), float)
        counts = {"iterations": 0, "evaluations": 0} | earlier

        def evaluate(point: Array) -> tuple[float, Array]:
            trial[:] = point
            counts["evaluations"] += 1
            return objective.value_and_gradient(trial)

        def report(intermediate_result: Any) -> None:  # SciPy goes by the argument's name
            parameters[:] = intermediate_result.x
            counts["iterations"] += 1
            monitor.record(float(intermediate_result.fun))
            if not monitor.running:
                raise StopIteration
            checkpointer.save(monitor, counts.copy)

        start, evaluations_left = parameters.astype(float), self.max_evaluations - counts["evaluations"]
        limits = {"maxiter": monitor.epochs_left, "maxfun": evaluations_left, "gtol": self.min_gradient}
        with objective.in_use(monitor.callback):
            result = minimize(evaluate, start, method="L-BFGS-B", jac=True, callback=report, options=limits)  # type: ignore[call-overload]
        monitor.history.details.update(counts)
        if not monitor.history.loss:
            monitor.record_start(evaluate(start)[0], self._reason(result))
        monitor.stop(self._reason(result))
        checkpointer.save(monitor, dict)

    def _reason(self, result: Any) -> str:
        if result.status == 0:
            return "min_gradient" if abs(result.jac).max() <= self.min_gradient else "stalled"
        return "evaluation_limit" if result.status == 1 else "line_search"
