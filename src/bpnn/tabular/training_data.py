"""From a Dataset to numbers: learn the preprocessing, and encode the rows that networks train on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.engines.interface import LargeRows, Rows
from bpnn.errors import DataError
from bpnn.streaming.sample import Sample, draw_sample, row_hashes, sample_size
from bpnn.streaming.table import WEIGHT, Encoded, LargeTable
from bpnn.support.arrays import Array
from bpnn.tabular.dataset import Dataset, with_every_label
from bpnn.tabular.hyperparameters import Hyperparameters
from bpnn.tabular.preprocessing.columns import Column, Kind, as_matrix, kind_of
from bpnn.tabular.preprocessing.features import Feature, encode, width_of
from bpnn.tabular.preprocessing.learning import LearnedInputs, learn_inputs
from bpnn.tabular.preprocessing.summaries import ColumnSummary
from bpnn.tabular.splitter import Fold, Splitter
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target

NEGLIGIBLE = 1e-20  # of the largest weight
MOST_INPUTS_A_CELL = 8  # of a sample, on average
MOST_OF_SAMPLE = 0.25  # that may be held out


class Stream(NamedTuple):
    """All the training rows, where only a sample of them is in memory."""

    blocks: LargeTable
    sample: Sample
    columns: Sequence[Column]
    mean_weight: float


class Survey(NamedTuple):
    """What a look at every row adds to a sample."""

    summaries: dict[str, ColumnSummary]
    total_weight: float
    quantities: dict[str, list[tuple[int, RegressionTarget]]]  # each block's rows, and their own scaling

    @classmethod
    def of(cls, kinds: Mapping[str, Kind], quantities: Sequence[str], frame: pd.DataFrame) -> "Survey":
        return cls(
            {name: ColumnSummary.of(frame[name], kind) for name, kind in kinds.items()},
            float(frame[WEIGHT].sum()) if WEIGHT in frame else len(frame),
            {n: [(len(frame), RegressionTarget.learn(frame[n]))] if len(frame) else [] for n in quantities},
        )

    def joined(self, other: "Survey") -> "Survey":
        return Survey(
            {name: own.joined(other.summaries[name]) for name, own in self.summaries.items()},
            self.total_weight + other.total_weight,
            {name: own + other.quantities[name] for name, own in self.quantities.items()},
        )


@dataclass(frozen=True)
class TrainingData:
    """What networks with the same outputs learn from: any number of quantities, or one target of classes."""

    matrix: Array  # (rows, columns)
    features: Sequence[Feature]
    targets: Sequence[Target]
    Y: Array  # (rows, targets): scaled values, or class indices
    weight: Array | None
    n_training: int  # any rows after these are the user's own validation rows
    stream: Stream | None = None

    @property
    def n_rows(self) -> int:
        """All the training rows, by which networks are sized."""
        return int(self.stream.sample.counts.sum()) if self.stream else self.n_training

    @property
    def is_sample(self) -> bool:
        return self.n_rows > self.n_training

    @property
    def n_outputs(self) -> int:
        return sum(target.width for target in self.targets)

    @property
    def is_regression(self) -> bool:
        return isinstance(self.targets[0], RegressionTarget)

    @property
    def splitter(self) -> Splitter:
        return Splitter(self.n_training, None if self.is_regression else self.Y[: self.n_training])

    def whole_fold(self) -> Fold:
        """All the training rows, and the user's validation rows if there are any."""
        return Fold(*np.split(np.arange(len(self.Y)), [self.n_training]))

    def holdout(self, fraction: float, rng: RandomState) -> Fold:
        """Hold out that share of all the rows. They come from the sample, and leave most of it."""
        if self.is_sample:
            fraction = min(fraction * self.n_rows / self.n_training, MOST_OF_SAMPLE)
        return self.splitter.holdout(fraction, rng)

    def take(self, rows: Array) -> "TrainingData":
        weight = None if self.weight is None else self.weight[rows]
        return TrainingData(self.matrix[rows], self.features, self.targets, self.Y[rows], weight, len(rows))

    def as_outputs(self, rows: Array | slice) -> Array:
        """Return those rows' targets as the output units should give them."""
        return self.targets[0].as_outputs(self.Y[rows])

    def rows(self, features: Sequence[Feature], dtype: str) -> Rows:
        Y = (
            self.Y[:, 0] if self.targets[0].width > 1 else self.Y
        )  # the engine takes class indices as they are
        weight = None if self.weight is None else self.weight.astype(dtype)
        return Rows(encode(features, self.matrix, dtype), Y.astype(dtype), weight)

    def streamed_rows(
        self, params: Hyperparameters, to_rows: Callable[["TrainingData"], Rows], val_idx: Array
    ) -> LargeRows:
        """Return all the stream's rows but those at `val_idx`. `to_rows` makes any part of them `Rows`."""
        assert self.stream
        blocks, (frame, block_of, counts), columns, mean_weight = self.stream
        val_idx = val_idx[val_idx < self.n_training]
        skipped = frame.index[val_idx].to_numpy()
        encode = partial(_encode_block, columns, self.targets, mean_weight, to_rows, skipped)
        counts = counts - np.bincount(block_of[val_idx], minlength=len(counts))
        weight = self.n_rows - (self.weight[val_idx].sum() if WEIGHT in frame else len(val_idx))  # type: ignore[index]
        if params.solver != "br":  # only br looks at the sample; the others need its shape
            frame = frame.iloc[np.setdiff1d(np.arange(len(frame)), val_idx)[:2]]
        return blocks.rows(Encoded(encode, counts, float(weight), encode(frame), params.epochs))

    def calibrated(self, rows: Array, outputs: Array) -> list[Target]:
        """Return the targets, with what the `outputs` on these held-out rows tell of their errors."""
        if not len(rows):
            return list(self.targets)
        weight = np.ones(len(rows)) if self.weight is None else self.weight[rows]
        by_target = np.hsplit(outputs.astype(float), len(self.targets))
        return [t.calibrated(by_target[j], self.Y[rows, j], weight) for j, t in enumerate(self.targets)]


def encode_dataset(dataset: Dataset) -> tuple[LearnedInputs, list[TrainingData]]:
    """Quantities share their networks, and so one TrainingData. Each target of classes has its own."""
    # A class keeps its place among the probabilities even if none of its rows has weight.
    names = dataset.class_targets
    labels = pd.concat(dataset.map(partial(with_every_label, names))) if names and dataset.blocks else None
    targets: dict[str, Target] = {
        name: ClassificationTarget.learn(
            (dataset.frame if labels is None else labels)[name], dataset.spellings
        )
        for name in names
    }
    quantities = [name for name in dataset.tasks if name not in targets]
    if dataset.blocks:
        learned, survey, stream = _survey(dataset.blocks, list(dataset.tasks), quantities)
        frame = stream.sample.frame
        weight = frame[WEIGHT].to_numpy(float) / stream.mean_weight if WEIGHT in frame else None
        targets |= {name: RegressionTarget.pooled(survey.quantities[name]) for name in quantities}
    else:
        (frame, weight), stream = _with_weight(dataset.frame), None
        learned = learn_inputs(frame[dataset.inputs])
        targets |= {name: RegressionTarget.learn(frame[name]) for name in quantities}
    if not learned.columns:
        raise DataError(f"No column is left to learn from.{reasons(learned.left_out)} Add one that varies.")

    parts = [(frame, weight), *([] if dataset.validation is None else [_with_weight(dataset.validation)])]
    matrix = _joined([as_matrix(learned.columns, rows) for rows, _ in parts])
    if any(own is not None for _, own in parts):
        weight = _joined([np.ones(len(rows)) if own is None else own for rows, own in parts])
    groups = []
    for group in filter(None, [quantities, *([name] for name in names)]):
        own = [targets[name] for name in group]
        Y = np.column_stack([_joined([t.encode_known(rows[t.name]) for rows, _ in parts]) for t in own])
        groups.append(TrainingData(matrix, learned.features, own, Y, weight, len(frame), stream))
    return learned, groups


def reasons(left_out: Mapping[str, str]) -> str:
    return "".join(f" {name!r} is left out: {why}." for name, why in list(left_out.items())[:5])


def _with_weight(frame: pd.DataFrame) -> tuple[pd.DataFrame, Array | None]:
    """Leave out the rows without weight, and give the others a mean weight of 1."""
    if WEIGHT not in frame:
        return frame, None
    weight = frame[WEIGHT].to_numpy(float) / frame[WEIGHT].max()
    frame, weight = frame[weight > NEGLIGIBLE], weight[weight > NEGLIGIBLE]
    return frame, None if weight.min() == 1 else weight / weight.mean()


def _survey(
    blocks: LargeTable, targets: list[str], quantities: Sequence[str]
) -> tuple[LearnedInputs, Survey, Stream]:
    """Learn the preprocessing from a sample, and from one look at every row for what that misses."""
    if WEIGHT in (sample := draw_sample(blocks)).frame:
        blocks = blocks.then(partial(_heavier_than, NEGLIGIBLE * max(blocks.map(_largest_weight))))
        sample = draw_sample(blocks)
    frame, block_of, counts = sample
    if len(frame) < 2:
        raise DataError("Fewer than two rows have a target and any weight. Give more.")
    inputs = frame.drop(columns=[*targets, WEIGHT], errors="ignore")
    kinds = {str(name): kind_of(cells) for name, cells in inputs.items()}
    survey = reduce(Survey.joined, blocks.map(partial(Survey.of, kinds, quantities)))
    learned = learn_inputs(inputs, None if sample.is_whole else survey.summaries)
    # Levels of text can give a network many inputs a column. The sample must then be smaller to be held.
    size = sample_size(width_of(learned.features) // MOST_INPUTS_A_CELL)
    if not sample.is_whole and size < sample_size(frame.shape[1]):
        stays = row_hashes(frame.index, 2**32 + 1) < size / len(frame)
        sample = Sample(frame[stays], block_of[stays], counts)
    return learned, survey, Stream(blocks, sample, learned.columns, survey.total_weight / int(counts.sum()))


def _largest_weight(frame: pd.DataFrame) -> float:
    return float(frame[WEIGHT].to_numpy().max(initial=0.0))


def _heavier_than(least: float, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame[WEIGHT] > least]


def _encode_block(
    columns: Sequence[Column],
    targets: Sequence[Target],
    mean_weight: float,
    to_rows: Callable[[TrainingData], Rows],
    skipped: Array,
    frame: pd.DataFrame,
) -> Rows:
    if (is_skipped := frame.index.isin(skipped)).any():
        frame = frame[~is_skipped]
    Y = np.column_stack([target.encode(frame[target.name]) for target in targets])
    weight = frame[WEIGHT].to_numpy(float) / mean_weight if WEIGHT in frame else None
    return to_rows(TrainingData(as_matrix(columns, frame), (), targets, Y, weight, len(frame)))


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
