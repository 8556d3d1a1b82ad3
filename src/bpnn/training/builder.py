"""Wires a fit together: objective, monitor, validation, checkpoint and restarts. Models bring the policy."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from bpnn.engines import make_engine
from bpnn.engines.interface import AnyRows, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.nn.losses import Loss
from bpnn.solvers import Fit, Solver
from bpnn.solvers.monitor import History, Limits, Monitor
from bpnn.solvers.objective import Cost, Objective
from bpnn.support.arrays import Array, Inputs
from bpnn.training.checkpoints import CheckpointManager
from bpnn.training.loop import train
from bpnn.training.restarts import restarts

Scorer: TypeAlias = Callable[[Array], float]  # of output activations, which it may overwrite; 1 is perfect
SolverFactory: TypeAlias = Callable[[Monitor], Solver]  # given the fit's monitor, which it may keep or adjust


class FitBuilder(NamedTuple):
    """What all the starts of one network share."""

    cost: Cost
    rows: AnyRows
    limits: Limits
    validation: Rows | None = None
    metric: Loss | Scorer | None = None  # of the validation rows; by default the cost's loss, unpenalised
    device: str = "cpu"
    checkpoints: CheckpointManager | None = None
    callback: Callable[[History], object] | None = None
    progress: Callable[[History], None] | None = None

    def build(self, network: Perceptron, make_solver: SolverFactory) -> Fit:
        """Return a fit that will train the network in place, on its `n_jobs` threads."""
        engine, architecture = network.engine_on(self.device), network.architecture
        metric, validate = self.metric or self.cost.loss, None
        if self.validation:
            validate = (
                Objective(engine, architecture, Cost(metric), self.validation).value
                if isinstance(metric, Loss)
                else partial(_negative_score, metric, network, self.validation.X)
            )
        monitor = Monitor(network.parameters, self.limits, validate, self.callback, self.progress)
        if self.checkpoints:
            monitor.checkpointer = self.checkpoints.next()
        return Fit(Objective(engine, architecture, self.cost, self.rows), make_solver(monitor), monitor)

    def train(
        self, network: Perceptron, make_solver: SolverFactory, n_starts: int, draw: Callable[[int], Array]
    ) -> Fit:
        """Train from the network's weights and from `draw(1)` to `draw(n_starts - 1)`, and keep the best.

        Each start's `draw` and `make_solver` are called in order, in this thread.
        """
        if n_starts == 1:
            train(*(fit := self.build(network, make_solver)))
            return fit

        def start(number: int) -> Fit:
            parameters = draw(number) if number else network.parameters
            own = Perceptron(network.architecture, parameters, network.engine_name, 1)
            return self.build(own, make_solver)

        # A callback need not be thread-safe.
        at_once = 1 if self.callback else make_engine(self.device, network.n_jobs).fits_at_once
        return restarts(start, n_starts, at_once, into=network.parameters)


def _negative_score(score: Scorer, network: Perceptron, X: Inputs, parameters: Array) -> float:
    if parameters is not network.parameters:  # they part when a fit is sent to a cluster
        network.parameters[:] = parameters
    return -score(network.forward(X))
