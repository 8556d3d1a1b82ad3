"""The raw rows that a model learns from, whether they come from a file, from X and y, or from Dask."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from bpnn.streaming.table import HIDDEN, WILD, LargeTable
from bpnn.support.arrays import Array
from bpnn.tabular.model import Source
from bpnn.tabular.preprocessing.columns import Column, as_labels, kind_of
from bpnn.tabular.splitter import SplitRule
from bpnn.tabular.targets import MOST_CLASSES, ClassificationTarget

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """A frame has the inputs, the targets, which have no gaps, and any of the `HIDDEN` columns."""

    frame: pd.DataFrame  # all the rows or, if there are `blocks`, a sample
    tasks: Mapping[str, str]  # by target
    source: Source
    blocks: LargeTable | None = None
    validation: pd.DataFrame | None = None  # the user's rows, in place of those that would be held out
    left_out: Mapping[str, str] = field(default_factory=dict)  # the source's other columns, and why
    spellings: Mapping[tuple[str, str], str] = field(default_factory=dict)  # by target and label
    rule: SplitRule = field(default_factory=SplitRule)
    n_saved: int = 0  # if these are one fold's rows: those of the model that its model stands for

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.frame.columns if name not in self.tasks and name not in HIDDEN]

    @property
    def class_targets(self) -> list[str]:
        return [name for name, task in self.tasks.items() if task == ClassificationTarget.task]

    def take(self, rows: Array) -> "Dataset":
        return replace(self, frame=self.frame.iloc[rows])

    def map(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """Yield its result for each block. Rows in memory are one block."""
        return self.blocks.map(function) if self.blocks else iter([function(self.frame)])

    def frames(self) -> Iterator[pd.DataFrame]:
        return (frame for frame in self.map(lambda frame: frame) if len(frame))

    def then(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Dataset":
        """Return the rows after a change that works row by row."""
        return replace(self, frame=change(self.frame), blocks=self.blocks and self.blocks.then(change))

    def without_wild_cells(self) -> "Dataset":
        return self.then(without_wild_rows) if WILD in self.frame else self

    def varying_columns(self) -> list[Column]:
        """Return the inputs that other rows must have, if they are to test or validate a model of these."""
        columns = []
        for name in self.inputs:
            if (kind := kind_of(cells := self.frame[name])) == "text":
                cells = as_labels(cells)
            if len(values := cells.drop_duplicates()) > 1:
                columns.append(Column(name, kind, values.dropna().tolist() if kind == "text" else ()))
        return columns


def without_wild_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have no wild cell."""
    return frame[~frame[WILD].to_numpy()].drop(columns=WILD) if WILD in frame else frame


def with_every_label(names: Sequence[str], frame: pd.DataFrame) -> pd.DataFrame:
    """Return rows that show every label, or enough of them to show that there are too many."""
    firsts = [np.flatnonzero(~frame[name].duplicated())[: MOST_CLASSES + 1] for name in names]
    return frame[list(names)].iloc[np.unique(np.concatenate(firsts))]
