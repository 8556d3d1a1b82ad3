"""What networks that share their targets learn from, and what their training gives back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from bpnn.engines.interface import Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.features import Feature, encode
from bpnn.tabular.splitting import hold_out
from bpnn.tabular.targets import RegressionTarget, Target

MOST_OF_SAMPLE = 0.25


class Problem(NamedTuple):
    """Any number of quantities, or one target of classes."""

    matrix: Array  # (rows, columns)
    features: Sequence[Feature]
    targets: Sequence[Target]
    Y: Array  # (rows, targets): scaled values, or class indices
    weight: Array | None
    n_training: int  # any rows after these are the user's own validation rows
    n_beyond: int = 0  # further training rows, if these are only a sample

    @property
    def n_rows(self) -> int:
        """All the training rows, by which networks are sized."""
        return self.n_training + self.n_beyond

    @property
    def n_outputs(self) -> int:
        return sum(target.width for target in self.targets)

    @property
    def output(self) -> str:
        if isinstance(self.targets[0], RegressionTarget):
            return "identity"
        return "sigmoid" if self.n_outputs == 1 else "softmax"

    @property
    def classes(self) -> Array | None:
        """Those of the training rows, to stratify by."""
        return None if self.output == "identity" else self.Y[: self.n_training]

    @property
    def given_split(self) -> tuple[Array, Array] | None:
        rows = np.arange(len(self.Y))
        return (rows[: self.n_training], rows[self.n_training :]) if self.n_training < len(rows) else None

    def holding_out(self, fraction: float, rng: RandomState) -> tuple[Array, Array]:
        """Hold out that share of all the rows. They come from the sample, and leave most of it."""
        if self.n_beyond:
            fraction = min(fraction * self.n_rows / self.n_training, MOST_OF_SAMPLE)
        return hold_out(self.n_training, fraction, rng, self.classes)

    def take(self, rows: Array) -> "Problem":
        weight = None if self.weight is None else self.weight[rows]
        return Problem(self.matrix[rows], self.features, self.targets, self.Y[rows], weight, len(rows))

    def as_outputs(self, rows: Array | slice) -> Array:
        """Return those rows' targets as the output units should give them."""
        Y = self.Y[rows]
        return (np.arange(self.n_outputs) == Y if self.output == "softmax" else Y).astype(float)

    def rows(self, features: Sequence[Feature], dtype: str) -> Rows:
        Y = self.Y[:, 0] if self.output == "softmax" else self.Y
        weight = None if self.weight is None else self.weight.astype(dtype)
        return Rows(encode(features, self.matrix, dtype), Y.astype(dtype), weight)


class Trained(NamedTuple):
    network: Perceptron
    features: Sequence[Feature]
    blend: Sequence[float]  # a weight a target
    record: Description


class Solution(NamedTuple):
    members: list[Trained]
    held: Array  # the numbers of the rows that were held out
    outputs: Array  # (those rows, outputs): from networks that had not trained on them
