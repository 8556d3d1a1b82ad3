"""Reading a file for a saved model: finding the model's columns, and reading them as in training."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from bpnn.cli.choosing import lacking_in_words, no_target
from bpnn.cli.options import Reading
from bpnn.errors import DataError, ModelFileError, suggestion
from bpnn.storage.loading import load_bare
from bpnn.support.arrays import Array
from bpnn.support.wording import counted
from bpnn.tables import Kind, Table, read_blocks
from bpnn.tables.wording import RowRanges, listed
from bpnn.tabular.model import Source, TableModel
from bpnn.tabular.preprocessing.columns import UNLISTED, Column
from bpnn.tabular.preprocessing.features import MissingIndicator
from bpnn.tabular.targets import ClassificationTarget, Target

_MOST_COUNTED = 100_000  # of the labels that a model does not know


@dataclass(frozen=True)
class Matched:
    table: Table
    names: dict[str, str]  # the model's name for a column: the table's
    notes: list[str]

    def renamed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of the table's rows, under the model's names."""
        return frame[list(self.names.values())].set_axis(list(self.names), axis="columns")


def load_table_model(path: Path) -> TableModel:
    model = load_bare(path)
    if not isinstance(model, TableModel):
        raise ModelFileError(
            f"{path} holds a {type(model).__name__}, which knows no column names. Open it in Python with "
            "bpnn.load, or make a model with `bpnn train`."
        )
    return model


def answered_blocks(
    source: Source,
    columns: Sequence[Column],
    targets: Sequence[Target],
    path: Path,
    reading: Reading,
    notes: list[str],
) -> Iterator[pd.DataFrame]:
    """Yield the rows that have their targets, under the model's names, and then add to the `notes`."""
    answers = Answers(targets)
    for matched in _matched(source, columns, targets, path, reading, answers=True):
        yield answers.rows_of(matched)
    notes += matched.notes + answers.notes(matched)


class ModelInput:
    """A file's blocks, matched to a model's columns. The `notes` are complete after the last."""

    def __init__(self, model: TableModel, path: Path, reading: Reading, *, targets: bool) -> None:
        self._model, self._path, self._reading, self._targets = model, path, reading, targets
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Matched]:
        model, novelties = self._model, _Novelties(self._model)
        for matched in _matched(
            model.source, model.columns, model.targets, self._path, self._reading, self._targets
        ):
            novelties.add(matched)
            yield matched
        self.notes = matched.notes + novelties.notes(matched.names)


def _matched(
    source: Source,
    columns: Sequence[Column],
    targets: Sequence[Target],
    path: Path,
    reading: Reading,
    answers: bool,
) -> Iterator[Matched]:
    """Match by name; if either file has no names, by position, with or without the targets' columns."""
    needed, header = [*columns, *(map(_as_column, targets) if answers else ())], reading.header
    wanted = [column.name for column in needed]

    def read_as(names: Mapping[str, str], header: bool | None) -> tuple[Table, Iterator[Table]]:
        """Return the first block, and the rest."""
        found = [(names[column.name], column) for column in needed if column.name in names]
        kinds: dict[str, Kind] = {name: column.kind for name, column in found}
        formats = {name: source.formats[c.name] for name, c in found if c.name in source.formats}
        labels = {name: column.levels for name, column in found}
        how = reading._replace(header=header)._asdict()
        blocks = read_blocks(path, kinds=kinds, formats=formats, labels=labels, **how)
        return next(blocks), blocks

    own_names = {column.name: column.name for column in needed} if source.has_header else {}
    (table, rest), notes = read_as(own_names, header), []
    if source.has_header and header is None and not has_names(table):
        # Names that look like values, such as years, are known for what they are here.
        titled = read_as(own_names, True)
        table, rest = titled if len(titled[0].columns_named(wanted)) > len(needed) / 2 else (table, rest)
        del titled
    names = table.columns_named(wanted) if source.has_header and has_names(table) else {}
    if len(names) == len(needed) or (source.has_header and table.has_header):
        _check_found(table, needed, names)
    else:
        if header is None and table.has_header and all(column.kind == "text" for column in needed):
            table, rest = read_as({}, False)  # among labels alone a header is a guess, and training had none
        positions = _by_position(source, {target.name for target in targets}, table, set(wanted))
        table, rest = read_as(
            {name: table.frame.columns[j] for name, j in positions.items()}, table.has_header
        )
        names = {name: table.frame.columns[j] for name, j in positions.items()}
        notes.append("Matched the columns by position, since there are no names to go by.")
    for table in chain(iter([table]), rest):  # noqa: B020
        table.check(names.values())
        yield Matched(table, names, [*table.notes, *notes])


class Answers:
    """Picks the rows that have their targets, block by block."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self.n_read, self.lacking = 0, RowRanges()
        self._unknown = {target.name: _Sightings() for target in targets}

    def rows_of(self, matched: Matched) -> pd.DataFrame:
        frame = matched.renamed(matched.table.frame)
        lacks = frame[list(self._unknown)].isna().any(axis="columns").to_numpy()
        self.n_read += len(frame)
        self.lacking.add(*matched.table.layout.numbered(lacks))
        for target in self._targets:
            if isinstance(target, ClassificationTarget):
                cells = frame[target.name]
                self._unknown[target.name].add(matched.table, cells, ~lacks & (target.encode(cells) < 0))
        return frame[~lacks] if lacks.any() else frame

    def notes(self, last: Matched) -> list[str]:
        """Raise if no row had its targets."""
        if len(self.lacking) == self.n_read:
            raise no_target(last.table, [last.names[name] for name in self._unknown])
        notes = []
        if self.lacking:
            notes.append(lacking_in_words(len(self.lacking), self.n_read, str(self.lacking)))
        for unknown in self._unknown.values():
            if unknown.rows:
                labels, rows = unknown.in_words(repr, 10), counted(len(unknown.rows), "row")
                notes.append(f"The model has no class {labels}, so it is wrong on {rows}.")
        return notes


def has_names(table: Table) -> bool:
    """A MAT-file has no header, but its columns are named after its variables."""
    return table.has_header or not all(name.isdecimal() for name in table.frame.columns)


def _as_column(target: Target) -> Column:
    if isinstance(target, ClassificationTarget) and isinstance(target.labels[0], str | bool):
        return Column(target.name, "text", [str(label) for label in target.labels])
    return Column(target.name, "number")


def _check_found(table: Table, needed: Sequence[Column], names: Mapping[str, str]) -> None:
    if missing := [column.name for column in needed if column.name not in names]:
        unnamed = "" if names else ", or pass --no-header if the first row holds values"
        spare = [name for name in table.frame.columns if name not in set(names.values())]
        raise DataError(
            f"{table.path} has no column {listed([repr(name) for name in missing])}, which the model needs."
            f"{suggestion(missing[0], spare)} Name the columns as in the training file{unnamed}."
        )


def _by_position(source: Source, targets: set[str], table: Table, used: set[str]) -> dict[str, int]:
    everything = list(source.columns)
    without_targets = [name for name in everything if name not in targets or name in used]
    width = table.frame.shape[1]
    for layout in (everything, without_targets):
        if len(layout) == width:
            return {name: j for j, name in enumerate(layout) if name in used}
    shorter = f", or {len(without_targets)} without the target" if without_targets != everything else ""
    raise DataError(
        f"{table.path} has {width} columns, and there are no names to match them by. "
        f"Give the training file's {len(everything)} columns in the same order{shorter}."
    )


class _Sightings:
    """Labels that a model does not know, and their rows."""

    def __init__(self) -> None:
        self.rows, self._labels = RowRanges(), dict[Any, None]()

    def add(self, table: Table, cells: pd.Series, is_new: Array) -> None:
        self.rows.add(*table.layout.numbered(is_new))
        if len(self._labels) < _MOST_COUNTED:
            self._labels |= dict.fromkeys(cells[is_new].unique().tolist())

    def in_words(self, spell: Callable[[Any], str], most: int) -> str:
        named = [spell(label) for label in islice(self._labels, most)]
        if len(self._labels) >= _MOST_COUNTED:
            return f"{listed(named)} and many more"
        return listed(named, total=len(self._labels), most=most)


class _Novelties:
    """Says where the rows hold what training never saw, since predictions there are less sure."""

    def __init__(self, model: TableModel) -> None:
        had_gaps = {
            f.column for features in model.encodings for f in features if isinstance(f, MissingIndicator)
        }
        self._gaps = {c.name: RowRanges() for index, c in enumerate(model.columns) if index not in had_gaps}
        self._levels = [(column, _Sightings()) for column in model.columns if column.kind == "text"]

    def add(self, matched: Matched) -> None:
        table = matched.table
        for name, rows in self._gaps.items():
            rows.add(*table.layout.numbered(table.frame[matched.names[name]].isna().to_numpy()))
        for column, new in self._levels:
            cells = table.frame[matched.names[column.name]]
            new.add(table, cells, column.codes(cells) == UNLISTED)

    def notes(self, names: Mapping[str, str]) -> list[str]:
        gapped: dict[str, list[str]] = {}  # rows: the columns that lack them
        for name, rows in self._gaps.items():
            if rows:
                gapped.setdefault(str(rows), []).append(repr(names[name]))
        return [
            f"Column{'s' * (len(own) > 1)} {listed(own)}: took a typical value for the gap in {rows}."
            for rows, own in gapped.items()
        ] + [
            f"Column {names[column.name]!r}: took an average level for "
            f"{new.in_words(lambda level: repr(level[:40]), 5)}, which training saw rarely or "
            f"never, in {new.rows}."
            for column, new in self._levels
            if new.rows
        ]
