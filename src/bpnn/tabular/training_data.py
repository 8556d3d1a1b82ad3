"""From a Dataset to numbers: learn the preprocessing, and encode the rows that networks train on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
from bpnn.support.caching import cached_property
from bpnn.tabular.additive import some_rows
from bpnn.tabular.calibration import has_rare_class
from bpnn.tabular.dataset import Dataset, with_every_label
from bpnn.tabular.hyperparameters import Hyperparameters
from bpnn.tabular.preprocessing.columns import Column, Kind, as_matrix, kind_of
from bpnn.tabular.preprocessing.features import Feature, encode, width_of
from bpnn.tabular.preprocessing.learning import LearnedInputs, learn_inputs
from bpnn.tabular.preprocessing.summaries import ColumnSummary
from bpnn.tabular.splitter import Fold, SplitRule, Splitter, held_out_like
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target
from bpnn.tabular.trends import with_earned_trends

NEGLIGIBLE = 1e-20  # of the largest weight
MOST_INPUTS_A_CELL = 8  # of a sample, on average
MOST_OF_SAMPLE = 0.25  # that may be held out


class Stream(NamedTuple):
    """All the training rows, where only a sample of them is in memory."""

    blocks: LargeTable
    sample: Sample
    columns: Sequence[Column]
    mean_weight: float
    rule: SplitRule
    # By fold: its rows' numbers, their count a block, and their weight.
    left_out: dict[Fold, tuple[Array, Array, float]]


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
    values: Array  # (rows, targets): quantities in their own units, or class indices
    weight: Array | None
    n_training: int  # any rows after these are the user's own validation rows
    splitter: Splitter  # of the training rows
    stream: Stream | None = None
    n_saved: int = 0  # as in the Dataset
    is_unique: Array | None = None  # if the folds let copies through: the rows that have none

    @cached_property
    def Y(self) -> Array:
        """The values as the loss takes them."""
        return np.column_stack([target.scaled(self.values[:, j]) for j, target in enumerate(self.targets)])

    def with_targets(self, targets: Sequence[Target]) -> "TrainingData":
        """Return the same rows for some of the targets, which may have another loss."""
        names = [target.name for target in self.targets]
        return replace(self, targets=targets, values=self.values[:, [names.index(t.name) for t in targets]])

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

    @cached_property
    def n_rarest(self) -> int:
        """The rows of the rarest class, if it is rare, and otherwise 0."""
        counts = np.zeros(1) if self.is_regression else np.bincount(self.Y[: self.n_training, 0])
        return int(counts.min()) if has_rare_class(counts) else 0

    def units(self, rows: Array) -> Array:
        """Return a number for each of these rows, which only those that belong together share."""
        return rows if len(rows) and rows[-1] >= self.n_training else self.splitter.units[rows]

    def whole_fold(self) -> Fold:
        """All the training rows, and the user's validation rows if there are any."""
        return Fold(*np.split(np.arange(len(self.values)), [self.n_training]))

    def holdout(self, fraction: float, rng: RandomState) -> Fold:
        """Hold out that share of all the rows. They come from the sample, and leave most of it."""
        if self.is_sample:
            fraction = min(fraction * self.n_rows / self.n_training, MOST_OF_SAMPLE)
        return self.splitter.holdout(fraction, rng)

    def take(self, rows: Array) -> "TrainingData":
        weight = None if self.weight is None else self.weight[rows]
        return TrainingData(
            self.matrix[rows],
            self.features,
            self.targets,
            self.values[rows],
            weight,
            len(rows),
            Splitter(len(rows)),
        )

    def as_outputs(self, rows: Array | slice) -> Array:
        """Return those rows' targets as the output units should give them."""
        return self.targets[0].as_outputs(self.Y[rows])

    def rows(self, features: Sequence[Feature], dtype: str) -> Rows:
        # The engine takes class indices as they are.
        Y = self.Y[:, 0] if self.targets[0].width > 1 else self.Y
        weight = None if self.weight is None else self.weight.astype(dtype)
        return Rows(encode(features, self.matrix, dtype), Y.astype(dtype), weight)

    def streamed_rows(
        self, params: Hyperparameters, to_rows: Callable[["TrainingData"], Rows], fold: Fold
    ) -> LargeRows:
        """Return the stream's rows but the fold's held-out ones. `to_rows` encodes any part of them."""
        assert self.stream
        blocks, (frame, _, counts), columns, mean_weight, _, left_out = self.stream
        if fold not in left_out:
            left_out[fold] = self._left_out(fold)
        skipped, lacking, weight = left_out[fold]
        encode = partial(_encode_block, columns, self.targets, mean_weight, to_rows, skipped)
        # Only br looks at the sample; the others need its shape.
        sample = encode(frame if params.solver == "br" else frame[~frame.index.isin(skipped)][:2])
        return blocks.rows(
            Encoded(encode, counts - lacking, self.n_rows - weight / mean_weight, sample, params.epochs)
        )

    def _left_out(self, fold: Fold) -> tuple[Array, Array, float]:
        """The held-out rows of the sample take with them all the rows that they depend on."""
        assert self.stream
        blocks, (frame, block_of, counts), _, _, rule, _ = self.stream
        val_idx = fold.val_idx[fold.val_idx < self.n_training]
        if len(val_idx) and rule != SplitRule():
            parts = [*blocks.map(partial(_weights_where, held_out_like(frame, rule, fold)))]
            weights, lacking = pd.concat(parts), np.array([len(part) for part in parts])
        else:
            weights = _weights_where(lambda _: val_idx, frame)
            lacking = np.bincount(block_of[val_idx], minlength=len(counts))
        return weights.index.to_numpy(), lacking, float(weights.sum())

    def calibrated(self, rows: Array, outputs: Array) -> list[Target]:
        """Return the targets, with what the `outputs` on these held-out rows tell of their errors."""
        if self.is_unique is not None:  # intervals must hold for new conditions
            rows, outputs = rows[own := self.is_unique[rows]], outputs[own]
        if not len(rows):
            return list(self.targets)
        weight = np.ones(len(rows)) if self.weight is None else self.weight[rows]
        units = self.units(rows)
        if self.splitter.order is not None and rows[-1] < self.n_training:  # neighbours belong together
            units = self.splitter.order.argsort()[rows].argsort().argsort() // max(len(rows) // 200, 1)
        by_target = np.hsplit(outputs.astype(float), len(self.targets))
        inputs = (self.features, self.matrix[rows], units)
        return [
            t.calibrated(by_target[j], self.values[rows, j], weight, inputs)
            for j, t in enumerate(self.targets)
        ]


def encode_dataset(dataset: Dataset) -> tuple[LearnedInputs, list[TrainingData], dict[str, float]]:
    """Return the inputs; the data of all quantities, then of each target of classes; the least values."""
    # A class keeps its place among the probabilities even if none of its rows has weight.
    names, dataset = dataset.class_targets, dataset.without_wild_cells()
    labels = (
        pd.concat(dataset.map(partial(with_every_label, names)))
        if names and dataset.blocks
        else dataset.frame
    )
    targets: dict[str, Target] = {n: ClassificationTarget.learn(labels[n], dataset.spellings) for n in names}
    quantities = [name for name in dataset.tasks if name not in targets]
    if dataset.blocks:
        learned, survey, stream = _survey(dataset, quantities)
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
    values = {n: _joined([t.known_truths(rows[n]) for rows, _ in parts]) for n, t in targets.items()}
    lows = {n: float(min(values[n].min(), survey.summaries[n].low if stream else np.inf)) for n in quantities}
    some = some_rows(len(frame))
    Y = np.hstack([t.as_outputs(t.scaled(values[n][some, None]))[:, :20] for n, t in targets.items()])
    features = with_earned_trends(
        learned.columns, learned.features, learned.ranges, matrix[some], Y, dataset.rule.time
    )
    splitter, groups, is_unique = Splitter.of(frame, dataset.rule), [], None
    if dataset.rule.repeats_recur and not (stream or dataset.rule.folds) and dataset.validation is None:
        # The networks should then remember the rows that recur, which folds of whole groups would not reward.
        splitter, is_unique = replace(splitter, groups=None), np.bincount(splitter.units)[splitter.units] == 1
    for group in filter(None, [quantities, *([name] for name in names)]):
        own, stacked = [targets[name] for name in group], np.column_stack([values[name] for name in group])
        splitter = replace(splitter, classes=None if group is quantities else stacked[: len(frame)])
        if splitter.given or splitter.order is not None:
            _check_has_classes(splitter, group[0])
        groups.append(
            TrainingData(
                matrix,
                features,
                own,
                stacked,
                weight,
                len(frame),
                splitter,
                stream,
                dataset.n_saved,
                is_unique,
            )
        )
    return learned._replace(features=features), groups, lows


def _check_has_classes(splitter: Splitter, name: str) -> None:
    if splitter.unseen_share(splitter.holdout(0.2, RandomState(0))) > 0.5:
        raise DataError(
            f"Most of the held-out rows have a class of {name!r} that no training row has. If the table is "
            "sorted by class, split it at random."
        )


def reasons(left_out: Mapping[str, str]) -> str:
    return "".join(f" {name!r} is left out: {why}." for name, why in list(left_out.items())[:5])


def _with_weight(frame: pd.DataFrame) -> tuple[pd.DataFrame, Array | None]:
    """Leave out the rows without weight, and give the others a mean weight of 1."""
    if WEIGHT not in frame:
        return frame, None
    weight = frame[WEIGHT].to_numpy(float) / frame[WEIGHT].max()
    frame, weight = frame[weight > NEGLIGIBLE], weight[weight > NEGLIGIBLE]
    return frame, None if weight.min() == 1 else weight / weight.mean()


def _survey(dataset: Dataset, quantities: Sequence[str]) -> tuple[LearnedInputs, Survey, Stream]:
    """Learn the preprocessing from a sample, and from one look at every row for what that misses."""
    blocks = dataset.blocks
    assert blocks
    if WEIGHT in (sample := draw_sample(blocks)).frame:
        blocks = blocks.then(partial(_heavier_than, NEGLIGIBLE * max(blocks.map(_largest_weight))))
        sample = draw_sample(blocks)
    frame, block_of, counts = sample
    if len(frame) < 2:
        raise DataError("Fewer than two rows have a target and any weight. Give more.")
    inputs = frame[dataset.inputs]
    kinds = {
        name: kind_of(frame[name]) if name in inputs else "number" for name in (*dataset.inputs, *quantities)
    }
    survey = reduce(Survey.joined, blocks.map(partial(Survey.of, kinds, quantities)))
    learned = learn_inputs(inputs, None if sample.is_whole else survey.summaries)
    # Levels of text can give a network many inputs a column. The sample must then be smaller to be held.
    size = sample_size(width_of(learned.features) // MOST_INPUTS_A_CELL)
    if not sample.is_whole and size < sample_size(frame.shape[1]):
        stays = row_hashes(frame.index, 2**32 + 1) < size / len(frame)
        sample = Sample(frame[stays], block_of[stays], counts)
    return (
        learned,
        survey,
        Stream(blocks, sample, learned.columns, survey.total_weight / int(counts.sum()), dataset.rule, {}),
    )


def _weights_where(chosen: Callable[[pd.DataFrame], Array], frame: pd.DataFrame) -> pd.Series:
    return (frame[WEIGHT] if WEIGHT in frame else pd.Series(1.0, frame.index)).iloc[chosen(frame)]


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
    if len(skipped):
        frame = frame[skipped.take(skipped.searchsorted(frame.index), mode="clip") != frame.index]
    values = np.column_stack([target.truths(frame[target.name]) for target in targets])
    weight = frame[WEIGHT].to_numpy(float) / mean_weight if WEIGHT in frame else None
    return to_rows(
        TrainingData(as_matrix(columns, frame), (), targets, values, weight, len(frame), Splitter(len(frame)))
    )


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
