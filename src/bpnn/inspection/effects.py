"""What a model relies on: permutation importance and partial dependence, both on an evaluation set."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.support.arrays import Array
from bpnn.tabular.additive import some_rows
from bpnn.tabular.metrics import error_of
from bpnn.tabular.preprocessing.columns import kind_of

SHUFFLED_ROWS = 2000  # an input: all its repeats together, unless the least repeats need more
MOST_ROWS, LEAST_REPEATS, MOST_REPEATS = 600, 3, 20
MOST_INPUTS, GROUPS = 64, 32  # among more inputs, groups of neighbours are tried first
SWEPT_ROWS, POINTS, MOST_LEVELS = 200, 21, 10
CELLS_A_CALL = 4_000_000


class Importance(NamedTuple):
    """How much each target's RMSE or log loss rises when one input is shuffled among the rows."""

    inputs: list[str]  # all of them, or those that screening kept
    rises: Array  # (targets, inputs, repeats)
    rows: int

    def ranked(self, target: int) -> list[int]:
        return np.argsort(-self.rises[target].mean(axis=1), kind="stable").tolist()


class Dependence(NamedTuple):
    """The mean estimate when every row is given each of an input's values in turn."""

    input: str
    values: pd.Series
    means: list[Array]  # for each target (values,), or (values, classes)
    rows: int


def importance(scored: EvaluationSet) -> Importance:
    rows, rng = some_rows(len(scored.frame), MOST_ROWS), np.random.default_rng(0)
    inputs = list(scored.inputs)
    few = rows[some_rows(len(rows), max(50, CELLS_A_CALL // (GROUPS * len(inputs))))]
    while len(inputs) > MOST_INPUTS:
        groups = [part.tolist() for part in np.array_split(np.array(inputs, object), GROUPS)]
        rises = _rises(scored, few, groups, 1, rng)[:, :, 0]
        scores = (rises / np.maximum(np.abs(rises).max(axis=1, keepdims=True), 1e-300)).max(axis=0)
        count = max(GROUPS // 4, MOST_INPUTS // len(groups[0]))
        inputs = [name for index in sorted(np.argsort(-scores)[:count]) for name in groups[index]]
    shuffled = min(SHUFFLED_ROWS, 2 * CELLS_A_CALL // (len(inputs) * len(scored.inputs)))
    rows = rows[some_rows(len(rows), max(50, shuffled // LEAST_REPEATS))]
    repeats = int(np.clip(shuffled // len(rows), LEAST_REPEATS, MOST_REPEATS))
    return Importance(inputs, _rises(scored, rows, [[name] for name in inputs], repeats, rng), len(rows))


def _rises(
    scored: EvaluationSet,
    rows: Array,
    groups: Sequence[Sequence[str]],
    repeats: int,
    rng: np.random.Generator,
) -> Array:
    orders = [rng.permutation(rows) for _ in range(repeats)]
    cells = {name: scored.frame[name].array for group in groups for name in group}
    changes = [{name: cells[name].take(order) for name in group} for group in groups for order in orders]
    truths = [truth[rows] for truth in scored.truths]
    before = [
        error_of(truth, estimate[rows]) for truth, estimate in zip(truths, scored.estimates, strict=True)
    ]
    after = [list(map(error_of, truths, estimates)) for estimates in _altered(scored, rows, changes)]
    return (np.array(after) - before).T.reshape(len(truths), len(groups), repeats)


def dependence(scored: EvaluationSet, inputs: Sequence[str]) -> list[Dependence]:
    rows = some_rows(len(scored.frame), SWEPT_ROWS)
    grids = {name: grid for name in inputs if len(grid := _grid(scored.frame[name].dropna()))}
    changes = [
        {name: grid.array.take(np.full(len(rows), point))}
        for name, grid in grids.items()
        for point in range(len(grid))
    ]
    means = ([each.mean(axis=0) for each in estimates] for estimates in _altered(scored, rows, changes))
    return [
        Dependence(name, grid, list(map(np.array, zip(*[next(means) for _ in grid], strict=True))), len(rows))
        for name, grid in grids.items()
    ]


def _grid(cells: pd.Series) -> pd.Series:
    """Take values that occur, so that a count is never asked to be 2.5, and leave out the far tails."""
    if kind_of(cells) == "text":
        counts = cells.value_counts()
        return pd.Series(counts.index[counts > 0][:MOST_LEVELS], dtype=cells.dtype)
    ordered = cells.sort_values()
    if cells.nunique() > POINTS:
        ordered = ordered.iloc[np.round(np.linspace(0.02, 0.98, POINTS) * (len(cells) - 1)).astype(int)]
    return ordered.drop_duplicates().reset_index(drop=True)


def _altered(
    scored: EvaluationSet, rows: Array, changes: Sequence[Mapping[str, Any]]
) -> Iterator[list[Array]]:
    """Yield the estimates for the rows under each change of columns. Many changes share one prediction."""
    widest = max(len(scored.inputs), *(estimate[:1].size for estimate in scored.estimates))
    at_once = max(1, CELLS_A_CALL // (len(rows) * widest))
    for start in range(0, len(changes), at_once):
        batch = changes[start : start + at_once]
        copies = np.tile(rows, len(batch))
        columns = {name: scored.frame[name].array.take(copies) for name in scored.inputs}
        for index, change in enumerate(batch):
            for name, cells in change.items():
                columns[name][index * len(rows) : (index + 1) * len(rows)] = cells
        estimates = scored.estimates_for(pd.DataFrame(columns, copy=False), copies)
        yield from map(list, zip(*(np.split(each, len(batch)) for each in estimates), strict=True))
