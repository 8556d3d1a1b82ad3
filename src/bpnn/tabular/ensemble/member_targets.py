"""What a member of the blend is taught: the targets, less any trend, or as smoothed labels."""

from collections.abc import Sequence
from typing import NamedTuple

from bpnn.engines.interface import Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.features import Feature, encode
from bpnn.tabular.problem import Problem

SMOOTHING = 0.02  # the share of a label spread over all classes


class Trend(NamedTuple):
    """One split's linear fit. The networks on top of it learn what is left, scaled to a size of 1."""

    network: Perceptron
    features: Sequence[Feature]
    left: Array  # (outputs,): the root mean square of what is left


class Lesson(NamedTuple):
    features: Sequence[Feature]
    dtype: str
    trend: Trend | None = None
    smooths: bool = False

    def rows_of(self, part: Problem) -> Rows:
        """Return the rows for a part of a large table."""
        trend = self.trend
        base = trend.network.forward(encode(trend.features, part.matrix, float)) if trend else None
        return self.adapt(part.rows(self.features, self.dtype), part, base)

    def adapt(self, rows: Rows, problem: Problem, base: Array | None) -> Rows:
        """`base` is the trend's outputs on these rows."""
        if self.trend:
            return rows._replace(Y=((problem.Y - base) / self.trend.left).astype(self.dtype))
        if self.smooths:
            smooth = (1 - SMOOTHING) * problem.as_outputs(slice(None)) + SMOOTHING / max(problem.n_outputs, 2)
            return rows._replace(Y=smooth.astype(self.dtype))
        return rows
