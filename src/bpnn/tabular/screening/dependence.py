"""Finding rows that are not independent: replicates, and neighbours in time that share their errors."""

import math
import re
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from bpnn.errors import DataError, SettingError
from bpnn.streaming.sample import draw_sample
from bpnn.streaming.table import GROUP
from bpnn.support.arrays import Array
from bpnn.tabular.additive import additive_features, fit_additive, some_rows
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.preprocessing.columns import as_matrix, kind_of
from bpnn.tabular.preprocessing.features import Ramps, encode
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.tabular.splitter import N_FOLDS, SplitRule, date_columns, group_keys, time_order
from bpnn.tabular.targets import TASKS

MANY_REPEATS, FILLED = 20, 0.5  # rows a combination; the share of all possible combinations that occur
NOTED_SHARE, MOST_RECURRING = 0.05, 0.35  # of the rows, that have a replicate
LEAST_CORRELATION, FEWEST_ROWS, MOST_DATES, MOST_SERIES_COLUMNS = 0.2, 30, 3, 8
REPLICATE_NUMBER = re.compile(
    r"(rep|repeat|replicate|replication|repetition|重复)[ _.#]*(no|id|number)?\.?", re.I
)
RUN, FEWEST_RUNS = 50, 10  # of neighbouring rows


def choose_split_rule(dataset: Dataset, split: str | None) -> tuple[SplitRule, list[str]]:
    frame, inputs, notes = dataset.frame, dataset.inputs, []
    dates, ordered = date_columns(frame[inputs])[:MOST_DATES], split == "ordered"
    time = dates[0] if dates else None
    if GROUP in frame:
        _check_groups(frame, time, ordered)
        return SplitRule((GROUP,), ordered, time if ordered else None), []
    tried = dates if split is None else dates[:1] if ordered else []
    if first := next(((name, found) for name in tried if (found := _shared_errors(dataset, name))), None):
        (time, shared), ordered = first, True
        held_out = ', so the latest rows are held out; --split random (cv="random" in an estimator) overrules'
        notes.append(
            f"Neighbours in {time!r} share their errors (correlation {shared:.2f})"
            f"{'' if split else held_out}. To forecast, add the target's earlier values as inputs."
        )
    # Without a date, equal inputs may be far apart in time.
    inputs = [name for name in inputs if not REPLICATE_NUMBER.fullmatch(name)] or inputs
    share = _replicated_share(dataset, inputs) if time or not ordered else 0.0
    if share >= NOTED_SHARE:
        notes.append(
            f"{share:.0%} of the rows have the same inputs as another. Such rows are held out together."
        )
    recur = NOTED_SHARE <= share < MOST_RECURRING and not (ordered or dataset.blocks or dataset.class_targets)
    if recur:  # replicates that differ in their targets are designed, and copies are not
        recur = frame.duplicated([*inputs, *dataset.tasks]).sum() > 0.9 * frame.duplicated(inputs).sum()
    return SplitRule(tuple(inputs) if share else (), ordered, time if ordered else None, (), recur), notes


def with_copies_in_one_group(dataset: Dataset) -> Dataset:
    """Join the groups that share copies of a row, unless too few groups would be left."""
    frame = dataset.frame
    if GROUP not in frame or dataset.blocks:
        return dataset
    from scipy.sparse import coo_array, csgraph

    groups, rows = pd.factorize(frame[GROUP])[0], group_keys(frame, [*dataset.inputs, *dataset.tasks])
    firsts = pd.Series(groups).groupby(rows).transform("first").to_numpy()
    links = coo_array((np.ones(len(groups)), (groups, firsts)), shape=(groups.max() + 1,) * 2)
    joined = csgraph.connected_components(links)[1][groups]
    if np.bincount(joined).max() > len(frame) / N_FOLDS:
        return dataset
    return replace(dataset, frame=frame.assign(**{GROUP: joined}))


def _check_groups(frame: pd.DataFrame, time: str | None, ordered: bool) -> None:
    codes = pd.factorize(frame[GROUP].to_numpy()[time_order(frame[time]) if time else slice(None)])[0]
    if not codes.any():
        raise DataError("Every row is in the same group, so none can be held out. Leave out the groups.")
    if ordered and np.corrcoef(codes.argsort(kind="stable"), np.arange(len(codes)))[0, 1] < 0.9:
        raise SettingError(
            "The groups run side by side in time, so the latest rows are not new groups. Leave out the "
            "groups to test on later rows, or the ordered split to test on new groups."
        )


def _replicated_share(dataset: Dataset, inputs: list[str]) -> float:
    """Return the share of rows whose inputs recur, or 0 if new rows will be repeats too."""
    frame = dataset.frame
    keys, counts = np.unique(group_keys(frame, inputs), return_counts=True)
    repeats = counts
    if dataset.blocks:  # a row of the sample may have its replicates outside it
        repeats = reduce(np.add, dataset.map(partial(_counts, keys, inputs)))
    if len(keys) < N_FOLDS or not (share := float(counts[repeats > 1].sum() / len(frame))):
        return 0.0
    sizes = [frame[name].nunique(dropna=False) for name in inputs]
    signs = (
        np.median(np.repeat(repeats, counts)) >= MANY_REPEATS,
        all(size <= 2 or kind_of(frame[name]) == "text" for name, size in zip(inputs, sizes, strict=True)),
        len(keys) >= FILLED * min(math.prod(sizes), 10**18),
    )
    # In a long stream, a few chance repeats are not worth hashing every row in every epoch.
    return 0.0 if sum(map(bool, signs)) >= 2 or (dataset.blocks and share < NOTED_SHARE / 5) else share


def _counts(keys: Array, inputs: list[str], frame: pd.DataFrame) -> Array:
    places = pd.Index(keys).get_indexer(pd.Index(group_keys(frame, inputs)))
    return np.bincount(places + 1, minlength=len(keys) + 1)[1:]


def _between(time: str, ends: pd.Index, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[np.searchsorted(ends.to_numpy(), frame[time].to_numpy(), "right") % 2 == 1]


def _shared_errors(dataset: Dataset, time: str) -> float:
    """Return the correlation of an additive model's errors from row to row, if it is beyond chance."""
    frame = dataset.frame.iloc[time_order(dataset.frame[time])]
    first = frame.iloc[: round(0.5 * len(frame))]
    for name in dataset.class_targets:
        if first[name].nunique() < 2 or frame[name].iloc[len(first) :].isin(first[name]).mean() < 0.8:
            return 0.0  # the early rows could not teach the classes
    if dataset.blocks and len(times := frame[time].dropna()) > RUN * FEWEST_RUNS:
        # A sample's rows are not neighbours, so take all the rows in some stretches of time.
        length = min(RUN, len(times) // 100)
        starts = np.linspace(0, len(times) - length - 1, FEWEST_RUNS).astype(int)
        ends = pd.Index(times.iloc[np.column_stack([starts, starts + length]).ravel()]).sort_values()
        dense = draw_sample(dataset.blocks.then(partial(_between, time, ends))).frame
        frame = dense.iloc[time_order(dense[time])] if len(dense) else frame
    frame = frame[~frame.duplicated(dataset.inputs).to_numpy()]
    if len(frame) < FEWEST_ROWS:
        return 0.0
    # Runs of neighbours, from all over the table.
    runs = some_rows(-(-len(frame) // RUN), 100)
    frame = frame[np.isin(np.arange(len(frame)) // RUN, runs)]
    columns, features, *_ = learn_inputs(frame[dataset.inputs])
    matrix = as_matrix(columns, frame)
    dates = [j for j, column in enumerate(columns) if column.kind == "date"]
    basis = [
        f for f in additive_features(features, matrix) if not (isinstance(f, Ramps) and f.column in dates)
    ]
    targets = [TASKS[task].learn(dataset.frame[name]) for name, task in dataset.tasks.items()]
    Y = np.hstack(
        [target.as_outputs(target.encode(frame[target.name])[:, None])[:, :20] for target in targets]
    )
    coefficients, intercepts = fit_additive(B := encode(basis, matrix, float), Y)
    if (errors := Y - B @ coefficients - intercepts).std() < 1e-3:
        return 0.0
    errors = errors.clip(*np.quantile(errors, [0.02, 0.98], axis=0))
    errors -= errors.mean(axis=0)
    # A column of few values may tell several series apart.
    series = [x for j, x in enumerate(matrix.T) if j not in dates and len(np.unique(x)) <= len(x) / 5]
    found = 0.0
    for codes in (np.zeros(len(frame)), *series[:MOST_SERIES_COLUMNS]):
        own = errors[codes.argsort(kind="stable")]
        found = max(found, float((own[1:] * own[:-1]).sum() / ((own**2).sum() or 1.0)))
    return found if found > max(LEAST_CORRELATION, 3 / math.sqrt(len(frame))) else 0.0
