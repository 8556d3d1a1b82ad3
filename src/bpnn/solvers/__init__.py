"""Solvers, one file a method. Each works on flat parameters, through an `Objective`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from bpnn.errors import check_choice
from bpnn.solvers.br import BayesianRegularisation
from bpnn.solvers.lbfgs import LBFGS
from bpnn.solvers.lm import LevenbergMarquardt
from bpnn.solvers.monitor import Monitor
from bpnn.solvers.objective import Objective
from bpnn.solvers.rprop import Rprop
from bpnn.solvers.scg import ScaledConjugateGradient
from bpnn.support.arrays import Array

FULL_BATCH_SOLVERS = ("lbfgs", "lm", "br", "scg", "rprop")
SOLVERS = ("sgd", "adam", *FULL_BATCH_SOLVERS)


class Solver(Protocol):
    def minimise(self, objective: Objective, parameters: Array, monitor: Monitor) -> None:
        """Change `parameters` in place, reporting each epoch, for as long as `monitor.running`.

        Begin from what `monitor.checkpointer` has saved, and offer it the state between epochs.
        """


class Fit(NamedTuple):
    """The arguments of `train`. Fits share nothing that changes; each has an engine of its own."""

    objective: Objective
    solver: Solver
    monitor: Monitor


def full_batch_solver(name: str, *, min_gradient: float = 1e-7, max_evaluations: int = 15000) -> Solver:
    """Return a solver that sees all rows at each step. It keeps no state between fits.

    Each records the cost after every iteration, or the starting cost if it can make none.
    `max_evaluations` binds lbfgs alone: the others make a bounded number an iteration.
    """
    check_choice("solver", name, FULL_BATCH_SOLVERS)
    if name == "lbfgs":
        return LBFGS(min_gradient, max_evaluations)
    methods: dict[str, Callable[[float], Solver]] = {
        "lm": LevenbergMarquardt,
        "br": BayesianRegularisation,
        "scg": ScaledConjugateGradient,
        "rprop": Rprop,
    }
    return methods[name](min_gradient)
