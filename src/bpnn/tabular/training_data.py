"""The rows that a model learns from, as one frame: all of them, or a sample of a large table."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import pandas as pd

from bpnn.errors import DataError
from bpnn.streaming.sample import Sample, draw_sample, lots, sample_size
from bpnn.streaming.table import WEIGHT, LargeTable
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import Kind, kind_of, with_columns
from bpnn.tabular.preprocessing.tallies import Tally
from bpnn.tabular.targets import MOST_CLASSES, ClassificationTarget, RegressionTarget, Target

NEGLIGIBLE = 1e-20  # of the largest weight
MOST_INPUTS_A_CELL = 8  # of a sample, on average


class Weighted(NamedTuple):
    frame: pd.DataFrame
    weight: Array | None = None  # one a row: finite, not negative, and not all zero


class Large(NamedTuple):
    table: LargeTable
    sample: Sample
    tallies: Mapping[str, Tally] | None  # None if the sample is the whole table
    mean_weight: float


class Material(NamedTuple):
    rows: Weighted
    targets: list[Target]
    large: Large | None = None


def from_frame(frame: pd.DataFrame, weight: Array | None, tasks: Mapping[str, str]) -> Material:
    whole = with_columns(frame, tasks)
    rows = counted_rows(Weighted(whole, weight), tasks)
    # A class keeps its place among the probabilities even if none of its rows has weight.
    targets = [
        ClassificationTarget.learn(whole[name])
        if task == ClassificationTarget.task
        else RegressionTarget.learn(rows.frame[name])
        for name, task in tasks.items()
    ]
    return Material(rows, targets)


def counted_rows(rows: Weighted, tasks: Mapping[str, str]) -> Weighted:
    """Leave out the rows without weight, and give the others a mean weight of 1."""
    frame = with_columns(rows.frame, tasks)
    for name in tasks:
        if not len(frame) or frame[name].isna().any():
            raise DataError(f"The target {name!r} is empty or has gaps. Leave out the rows without a value.")
    if rows.weight is None:
        return Weighted(frame)
    weight = rows.weight / rows.weight.max()
    frame, weight = frame[weight > NEGLIGIBLE], weight[weight > NEGLIGIBLE]
    return Weighted(frame, None if weight.min() == 1 else weight / weight.mean())


def from_large_table(table: LargeTable, tasks: Mapping[str, str]) -> Material:
    """The targets must have no gaps. Any weights are in the column `WEIGHT`."""
    sample = draw_sample(table)
    labelled, weighted = (
        [name for name in tasks if tasks[name] == ClassificationTarget.task],
        WEIGHT in sample.frame,
    )
    labels = pd.concat(table.map(partial(with_every_label, labelled))) if labelled else sample.frame
    if weighted:
        table = table.then(partial(_heavier_than, NEGLIGIBLE * max(table.map(_largest_weight))))
        sample = draw_sample(table)
    if len(sample.frame) < 2:
        raise DataError("Fewer than two rows have a target and any weight. Give more.")
    tallies, total_weight, parts = survey(
        table, sample.frame, [name for name in tasks if name not in labelled]
    )
    mean_weight = total_weight / int(sample.counts.sum())
    frame = sample.frame.drop(columns=[WEIGHT] * weighted)
    weight = sample.frame[WEIGHT].to_numpy(float) / mean_weight if weighted else None
    targets = [
        ClassificationTarget.learn(labels[name]) if name in labelled else RegressionTarget.pooled(parts[name])
        for name in tasks
    ]
    large = Large(table, sample, None if sample.is_whole else tallies, mean_weight)
    return Material(Weighted(frame, weight), targets, large)


def thinned(rows: Weighted, large: Large, width: int) -> tuple[Weighted, Large]:
    """Levels of text can give a network many inputs a column. The sample must then be smaller to be held."""
    frame, block_of, counts = large.sample
    if (size := sample_size(width // MOST_INPUTS_A_CELL)) >= sample_size(frame.shape[1]):
        return rows, large
    kept = lots(frame.index, 2**32 + 1) < size / len(frame)
    rows = Weighted(rows.frame[kept], None if rows.weight is None else rows.weight[kept])
    return rows, large._replace(sample=Sample(frame[kept], block_of[kept], counts))


def with_every_label(names: Sequence[str], frame: pd.DataFrame) -> pd.DataFrame:
    """Return rows that show every label, or enough of them to show that there are too many."""
    firsts = [frame[name].drop_duplicates().index[: MOST_CLASSES + 1] for name in names]
    return frame.loc[firsts[0].append(firsts[1:]).unique(), list(names)]


def _largest_weight(frame: pd.DataFrame) -> float:
    return float(frame[WEIGHT].to_numpy().max(initial=0.0))


def _heavier_than(least: float, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame[WEIGHT] > least]


class Survey(NamedTuple):
    tallies: dict[str, Tally]
    total_weight: float
    quantities: dict[
        str, list[tuple[int, RegressionTarget]]
    ]  # each block's rows, and what they alone would teach


def survey(table: LargeTable, sample: pd.DataFrame, quantities: Sequence[str]) -> Survey:
    """The sample decides each column's kind."""
    kinds = {str(name): kind_of(cells) for name, cells in sample.items()}
    return reduce(_joined, table.map(partial(_survey_of, kinds, quantities)))


def _survey_of(kinds: Mapping[str, Kind], quantities: Sequence[str], frame: pd.DataFrame) -> Survey:
    tallies = {name: Tally.of(frame[name], kind) for name, kind in kinds.items()}
    learned = {
        name: [(len(frame), RegressionTarget.learn(frame[name]))] if len(frame) else [] for name in quantities
    }
    return Survey(tallies, float(frame[WEIGHT].sum()) if WEIGHT in kinds else len(frame), learned)


def _joined(first: Survey, second: Survey) -> Survey:
    tallies = {name: tally.joined(second.tallies[name]) for name, tally in first.tallies.items()}
    learned = {name: own + second.quantities[name] for name, own in first.quantities.items()}
    return Survey(tallies, first.total_weight + second.total_weight, learned)
