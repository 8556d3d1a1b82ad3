"""What training carries from one call to the next, so that a loop of short fits equals one long fit."""

import copy
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from bpnn.dropin.early_stopping import draw_split
from bpnn.engines.interface import Rows
from bpnn.nn.layers import aligned_copy
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import Best
from bpnn.support.arrays import Array

SAMPLED_INPUTS = 32_768


@dataclass
class WarmStartState:
    seed: int | None = None
    seeded: RandomState | None = None  # the generator that `seed` started
    descent: GradientDescent | None = None
    solver: str = ""
    first_rate: float = 0.0  # learning_rate_init, when the descent last took it up
    best: Best = field(default_factory=Best)
    data: int | None = None  # the fingerprint of the last fit's rows
    split: tuple[Array, Array] | None = None
    measure: object = None  # the cost and dropout that `best` was measured under, and means nothing without

    def generator(self, random_state: Any, rewind: bool) -> RandomState:
        """A seed's stream starts again if `rewind`; a shared generator always carries on."""
        if random_state is None or isinstance(random_state, RandomState):
            return check_random_state(random_state)
        if self.seeded is None:
            self.seeded = RandomState(random_state)
        elif rewind or random_state != self.seed:
            self.seeded.seed(random_state)  # fifty times as fast as a new generator
        self.seed = random_state
        return self.seeded

    def start_on(self, data: int, split: tuple[Array, Array] | None = None) -> None:
        """Forget the progress made on any other rows."""
        self.data, self.split, self.best, self.first_rate = data, split, Best(), 0.0

    def divide(
        self, rows: Rows, validation: Rows | None, fraction: float | None, stratify: bool, rng: RandomState
    ) -> tuple[Rows, Rows | None]:
        """Return training and validation rows: the same as in the last fit, if that had this data."""
        data = fingerprint(rows, validation, fraction)
        if data != self.data or (fraction is not None and self.split is None):
            self.start_on(data, None if fraction is None else draw_split(rows, fraction, stratify, rng))
        if self.split is None:
            return rows, validation
        return rows.take(self.split[0]), rows.take(self.split[1])

    def copy(self, with_row_numbers: bool = True) -> "WarmStartState":
        """Return a copy whose arrays are its own, aligned and writable, however they were loaded."""
        if descent := self.descent:
            order = np.array(descent.order) if with_row_numbers and descent.order is not None else None
            moments = tuple(map(aligned_copy, descent.state))
            # The shuffler and the schedule belong to a call, and a callback may copy the model during one.
            descent = replace(descent, state=moments, order=order, shuffler=None, schedule=None)
        split = self.split if with_row_numbers else None
        seeded, best = copy.deepcopy(self.seeded), replace(self.best)
        return replace(self, seeded=seeded, descent=descent, best=best, split=split)


def fingerprint(rows: Rows, validation: Rows | None, besides: object) -> int:
    """Tell whether losses and scores of two fits can be compared. A sample of a large X is enough."""
    checksum = zlib.crc32(repr((besides, rows.X.shape)).encode())
    for X, Y, weight in (rows,) if validation is None else (rows, validation):
        values = X if isinstance(X, np.ndarray) else X.data
        for array in (values[:: 1 + values.size // SAMPLED_INPUTS], Y, weight):
            if array is not None:
                checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
