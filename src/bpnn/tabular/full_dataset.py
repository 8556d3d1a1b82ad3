"""All the rows of a problem that holds only a sample of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from bpnn.engines.interface import LargeRows, Rows
from bpnn.streaming.sample import Sample
from bpnn.streaming.table import WEIGHT, Encoded, LargeTable
from bpnn.support.arrays import Array
from bpnn.tabular.hyperparameters import Plan
from bpnn.tabular.preprocessing.columns import Column, as_matrix
from bpnn.tabular.problem import Problem
from bpnn.tabular.targets import Target

Teaching: TypeAlias = Callable[[Problem], Rows]  # gives a network's rows for any part of the problem


class Bulk(NamedTuple):
    table: LargeTable
    sample: Sample  # its rows are the problem's training rows
    columns: Sequence[Column]
    mean_weight: float

    def rows(self, problem: Problem, plan: Plan, teaching: Teaching, held: Array) -> LargeRows:
        """Return all but the `held` rows, which are positions in the problem."""
        (frame, block_of, counts), held = self.sample, held[held < problem.n_training]
        encode = partial(
            _encode, self.columns, problem.targets, self.mean_weight, teaching, frame.index[held].to_numpy()
        )
        counts = counts - np.bincount(block_of[held], minlength=len(counts))
        weight = problem.n_rows - (problem.weight[held].sum() if WEIGHT in frame else len(held))  # type: ignore[index]
        # Only br looks at the sample; the others need its shape.
        some = frame if plan.solver == "br" else frame.iloc[np.setdiff1d(np.arange(len(frame)), held)[:2]]
        return self.table.rows(Encoded(encode, counts, float(weight), encode(some), plan.epochs))


def _encode(
    columns: Sequence[Column],
    targets: Sequence[Target],
    mean_weight: float,
    teaching: Teaching,
    held: Array,
    frame: pd.DataFrame,
) -> Rows:
    if (is_held := frame.index.isin(held)).any():
        frame = frame[~is_held]
    Y = np.column_stack([target.encode(frame[target.name]) for target in targets])
    weight = frame[WEIGHT].to_numpy(float) / mean_weight if WEIGHT in frame else None
    return teaching(Problem(as_matrix(columns, frame), (), targets, Y, weight, len(frame)))
