"""From a file or a frame to a Dataset, held in memory or streamed from a working copy on disk."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bpnn.errors import DataError, SettingError
from bpnn.estimators.labels import classes_of
from bpnn.streaming import sample
from bpnn.streaming.local import LocalTable
from bpnn.streaming.scratch import StoredFrames
from bpnn.streaming.table import should_stream
from bpnn.support.arrays import Array
from bpnn.support.files import folder_beside
from bpnn.support.prefetch import prefetch
from bpnn.support.wording import counted
from bpnn.tables import (
    Table,
    limits,
    memory_needed,
    parse_frame,
    read,
    read_blocks,
    rows_in_words,
    size_of,
)
from bpnn.tabular.dataset import Dataset, with_every_label
from bpnn.tabular.frames import read_inputs, retyped, with_plain_times
from bpnn.tabular.matching import MatchedBlock, Matcher, has_names, left_out_rows, looking_up, no_target
from bpnn.tabular.model import Source
from bpnn.tabular.preprocessing.columns import as_labels, with_columns
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.screening import screen
from bpnn.tabular.screening.wild_cells import IN_TESTING, mark_wild_cells
from bpnn.tabular.targets import MOST_CLASSES, TASKS, ClassificationTarget
from bpnn.workflow.options import Request
from bpnn.workflow.result import Notes
from bpnn.workflow.roles import assign_roles, columns_named, find_identifiers, with_categorical, with_groups
from bpnn.workflow.tasks import guess_tasks, task_in_words


class TrainingTable:
    """The table of a request. `dataset` has the inputs and targets of its rows that have every target."""

    dataset: Dataset
    row_numbers: Callable[[pd.Index], list[Any]]  # how a note names rows of the dataset

    def __init__(self, request: Request, notes: Notes) -> None:
        self.request, self.notes, self.n_read = request, notes, 0
        self.given: pd.DataFrame | None = None  # the user's frame
        self.row_labels: Callable[[], pd.Index] | None = None  # of scored rows that were numbered anew
        self._spellings = Counter[tuple[str, str, str]]()
        if not isinstance(request.data, Path):
            self.given = with_columns(read_inputs(request.data, "data"))
            if self.given.empty:
                raise DataError(f"data has the shape {self.given.shape}. Give it rows and columns.")
            self._read_whole(
                partial(
                    parse_frame,
                    with_plain_times(self.given.copy(deep=False)),
                    name="data",
                    **_spelling(request),
                )
            )
        elif self._is_streamed(request.data):
            self._read_in_blocks(request.data)
        else:
            self._read_whole(partial(read, request.data, **request.reading))
        self.dataset, found = screen(
            self.dataset, request.split, self._wanted, self.row_numbers, keep_wild=request.keep_wild
        )
        notes.add(*found)

    def _is_streamed(self, file: Path) -> bool:
        request = self.request
        asked = request.stream is not False and (bool(request.stream or request.scheduler) or None)
        if asked is False or not file.exists():
            return False
        size = size_of(file)
        if not asked and size <= min(limits.MAX_CELLS, limits.MAX_BYTES) and not should_stream(8 * size):
            return False  # even if every byte were a cell
        needed = memory_needed(file)
        must = size > limits.MAX_BYTES or needed > 8 * limits.MAX_CELLS  # the reader would refuse it whole
        streams = should_stream(
            needed, asked=asked or must or None, fits_in_sample=needed <= 8 * sample.CELLS
        )
        if request.stream and not streams:
            why = "is a pipe; save it as a file to stream it" if file.is_fifo() else "is too small to stream"
            self.notes.status(f"Holding the table in memory, as {file} {why}.")
        return streams

    def _read_whole(self, read_whole: Callable[..., Table]) -> None:
        table = next(
            with_categorical(
                lambda **how: iter([read_whole(**how)]), self.request.categorical, self.request.group
            )
        )
        targets, left_out = assign_roles(table, self.request)
        left_out |= find_identifiers(table, self.request, targets, left_out)
        if (lacks := table.frame[targets].isna().any(axis="columns").to_numpy()).all():
            raise no_target(table.path, targets)
        frame, numbers = with_groups(table, self.request), table.numbered(np.ones(len(lacks), bool))[0]
        frame = frame if self.given is None else frame.set_axis(self.given.index)
        self.row_numbers = list if self.given is not None else lambda index: numbers[index].tolist()
        frame = frame[~lacks] if lacks.any() else frame
        self.n_read, self.n_rows, self.labels = len(lacks), len(frame), frame[targets]
        self._finish(table, frame, left_out, rows_in_words(table.numbered(lacks)[0]), is_counted=False)
        if self.given is not None:
            self.notes.add(*retyped(self.given, table))
            self._keep_labels(self.given[~lacks] if lacks.any() else self.given)
            if should_stream(0, asked=self.request.stream, fits_in_sample=frame.size <= sample.CELLS):
                _check_no_folds(self.request)
                blocks, self.row_labels = LocalTable.over(self.dataset.frame), lambda: frame.index
                self.row_numbers = lambda index: frame.index[index].tolist()
                self.dataset = replace(self.dataset, frame=sample.draw_sample(blocks).frame, blocks=blocks)

    def _keep_labels(self, given: pd.DataFrame) -> None:
        """Classes that are not text are learned as the user's own values, so that they keep their order."""
        self._own_labels = given[self.dataset.class_targets]
        typed = {str(name): cells.array for name, cells in self._own_labels.items() if cells.dtype != "str"}
        self.dataset = replace(self.dataset, frame=self.dataset.frame.assign(**typed))
        self.labels = self.dataset.frame[list(self.dataset.tasks)]

    def _read_in_blocks(self, file: Path) -> None:
        request, first, labels = self.request, None, None
        _check_no_folds(request)
        self.notes.status(f"Streaming, with a working copy of the rows in {self._scratch.resolve()}.")
        copy = _WorkingCopy(self._scratch)
        with ProgressLine(request.verbose) as progress:
            blocks = with_categorical(
                partial(read_blocks, file, **request.reading), request.categorical, request.group
            )
            for block in prefetch(blocks):
                targets, left_out = assign_roles(block, request)
                first = replace(first or block, notes=block.notes, formats=block.formats, zones=block.zones)
                frame = with_groups(block, request).drop(columns=list(left_out)).dropna(subset=targets)
                frame = copy.append(MatchedBlock(frame, block))
                labels = with_every_label(targets, pd.concat([labels, frame[targets]]))
                few = [name for name in targets if labels[name].nunique() <= MOST_CLASSES]
                self._spellings.update(_spellings_in(block, few))
                self.n_read += len(block.frame)
                progress.show(f"Read {counted(self.n_read, 'row')} so far")
        assert first and labels is not None
        if not copy.frames.n_rows:
            raise no_target(file, targets)
        pa.default_memory_pool().release_unused()  # the reader's, which training cannot reuse
        drawn = sample.draw_sample(whole := LocalTable.stored(copy.frames)).frame
        self.n_rows, self.labels = copy.frames.n_rows, pd.concat([drawn[targets], labels])
        left_out |= find_identifiers(first, request, targets, left_out, drawn, self.n_rows)
        self._finish(first, drawn, left_out)
        names = list(self.dataset.frame.columns)
        self.dataset = replace(self.dataset, blocks=whole.then(lambda frame: frame[names]))
        self.row_labels, self.row_numbers = copy.row_labels, copy.row_numbers

    def _finish(
        self,
        table: Table,
        frame: pd.DataFrame,
        left_out: dict[str, str],
        lacking: str = "",
        is_counted: bool = True,
    ) -> None:
        """`is_counted` says that the labels' spellings have been counted, block by block."""
        guesses = guess_tasks(table, self.labels, self.request.task)
        if not is_counted:
            self._spellings = _spellings_in(
                table, [n for n in guesses if guesses[n].task == "classification"]
            )
        self.notes.status(f"Read {counted(self.n_read, 'row')} from {table.path}.")
        self.notes.add(*table.notes)
        if self.n_rows < self.n_read:
            self.notes.add(left_out_rows(self.n_read - self.n_rows, self.n_read, lacking))
        self.notes.add(*(task_in_words(table, *each, bool(self.request.task)) for each in guesses.items()))
        self._wanted = columns_named(table, self.request.features)
        self.dataset = Dataset(
            frame.drop(columns=list(left_out), errors="ignore"),
            {name: guess.task for name, guess in guesses.items()},
            Source(
                list(table.frame.columns),
                has_names(table),
                table.formats,
                table.zones,
                self.request.sheet,
                self.request.encoding,
            ),
            left_out=left_out,
            spellings={(name, label): text for (name, label, text), _ in self._spellings.most_common()[::-1]},
        )

    def classes(self, targets: Iterable[ClassificationTarget]) -> list[Array]:
        """Return a frame's own value for each class. A file's labels have no other form than the model's."""
        if self.given is None:
            return []
        return [classes_of(t, self.labels[t.name], self._own_labels[t.name]) for t in targets]

    @property
    def _scratch(self) -> Path:
        out = self.request.out
        return self.request.scratch or (folder_beside(out) if out else Path(tempfile.gettempdir()))

    def read_test_table(self) -> Dataset:
        """Read the request's test table as a model of these rows would. It is streamed if they are."""
        request, dataset = self.request, self.dataset
        targets = [TASKS[task].learn(self.labels[name]) for name, task in dataset.tasks.items()]
        matcher = Matcher(
            dataset.source, dataset.varying_columns(), targets, with_targets=True, name="test_file"
        )
        reading = request.reading | {"sheet": request.test_sheet}
        matched = matcher.blocks(request.test_file, **reading)
        if dataset.blocks:
            copy = _WorkingCopy(self._scratch)
            for block in matched:
                copy.append(block)
            blocks, self.row_labels = LocalTable.stored(copy.frames), copy.row_labels
            test = replace(dataset, frame=sample.draw_sample(blocks).frame, blocks=blocks)
            test, wild = mark_wild_cells(test, copy.row_numbers, IN_TESTING)
        else:
            frames, numbers = zip(*((block.frame, block.row_numbers()) for block in matched), strict=True)
            test = replace(dataset, frame=pd.concat(frames))
            test, wild = mark_wild_cells(test, looking_up(pd.concat(numbers)), IN_TESTING)
        self.notes.add(*(f"{matcher.name}: {line}" for line in (*matcher.notes, *wild)))
        return test


class _WorkingCopy:
    """Rows on disk, numbered without gaps, with the labels that they had."""

    def __init__(self, folder: Path) -> None:
        self.frames, self._labels = StoredFrames(folder), StoredFrames(folder)

    def append(self, block: MatchedBlock) -> pd.DataFrame:
        frame, first = block.frame, self.frames.n_rows
        self.frames.append(frame)
        self._labels.append(pd.DataFrame({"label": frame.index, "number": block.row_numbers().to_numpy()}))
        return frame.set_axis(pd.RangeIndex(first, first + len(frame)))

    def row_numbers(self, index: pd.Index) -> list[Any]:
        found = LocalTable.stored(self._labels).map(lambda rows: rows["number"][rows.index.isin(index)])
        return pd.concat(found).tolist()

    def row_labels(self) -> pd.Index:
        return pd.Index(pd.concat(LocalTable.stored(self._labels).frames())["label"])


def _check_no_folds(request: Request) -> None:
    if request.folds:
        raise SettingError(
            "--folds needs the table in memory, and one this large is tested well by a single split. "
            "Leave out --folds, or pass --no-stream."
        )


def _spelling(request: Request) -> dict[str, Any]:
    for name in ("sheet", "encoding", "header"):
        if request.reading[name] is not None and not isinstance(request.test_file, Path):
            raise SettingError(f"{name} is for reading a file, and data is in memory. Leave it out.")
    return {"decimal": request.decimal, "date_order": request.date_order}


def _spellings_in(table: Table, names: Iterable[str]) -> Counter[tuple[str, str, str]]:
    """Count the cells of each column, label and spelling: the reader makes 1 of 01, and True of TRUE."""
    counts: Counter[tuple[str, str, str]] = Counter()
    if few := [name for name in names if table.frame[name].nunique() <= MOST_CLASSES]:
        originals = dict(zip(table.frame.columns, table.originals(), strict=True))
    for name in few:
        cells = originals[name].to_pandas()
        if pd.api.types.is_string_dtype(cells):  # numbers that are stored as such have no spelling
            labels = as_labels(table.frame[name]).reset_index(drop=True)
            pairs = pd.DataFrame({"name": name, "label": labels, "text": cells.str.strip()})
            counts.update(pairs.value_counts().to_dict())  # type: ignore[arg-type]
    return counts
