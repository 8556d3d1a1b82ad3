"""What there is to keep if training is interrupted."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from bpnn.engines.perceptron import Perceptron
from bpnn.nn.layers import Architecture
from bpnn.tabular.preprocessing.features import width_of
from bpnn.tabular.problem import Problem, Solution, Trained

T = TypeVar("T")


class Draft(Generic[T]):
    """Training says how to make a result of its work so far. That may be asked for on any thread."""

    maker: Callable[[], T | None] | None = None

    def make(self) -> T | None:
        """Return None if nothing has been learned."""
        return self.maker() if self.maker else None


def untrained(problem: Problem) -> Solution:
    """For classes whose turn has not come: a network that gives each its share of the rows."""
    architecture = Architecture.mlp((width_of(problem.features), problem.n_outputs), (problem.output,))
    network = Perceptron(architecture, np.zeros(architecture.n_parameters))
    logs = np.log(1 + np.bincount(problem.Y[:, 0], problem.weight, max(problem.n_outputs, 2)))
    network.biases[0][:] = logs[1] - logs[0] if problem.n_outputs == 1 else logs
    member = Trained(network, problem.features, [1.0], {})
    return Solution([member], np.arange(0), np.empty((0, problem.n_outputs)))
