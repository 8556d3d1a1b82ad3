"""Matching new rows to a model: its columns, and their types, levels and time zones, as in training."""

import codecs
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bpnn.errors import DataError, suggestion
from bpnn.support.arrays import Array
from bpnn.support.wording import counted, listed
from bpnn.tables import RowRanges, Table, match_names, parse_frame, read_blocks
from bpnn.tabular import frames
from bpnn.tabular.domain import FAR, Domain
from bpnn.tabular.model import Source, TableModel
from bpnn.tabular.preprocessing.columns import UNLISTED, Column, as_labels, as_text, kind_of, with_columns
from bpnn.tabular.preprocessing.features import MissingIndicator
from bpnn.tabular.targets import ClassificationTarget, Target

BY_POSITION = "Matched the columns by position, since there are no names to go by."
MOST_COUNTED = 100_000  # of the labels that a model does not know


class MatchedBlock(NamedTuple):
    frame: pd.DataFrame  # the model's columns, under its names
    table: Table | None  # all of the file's columns, as they were read

    def row_numbers(self) -> pd.Series:
        """How a note names each of the frame's rows: as a spreadsheet does, or by its label."""
        index, table = self.frame.index, self.table
        return pd.Series(
            table.numbered(table.frame.index.isin(index))[0] if table else index.to_numpy(), index
        )


class Matcher:
    """Reads one table for a model. Its `notes` are complete once all the blocks have been taken.

    With `with_targets`, the targets are matched too, and the rows that lack one are left out.
    """

    def __init__(
        self,
        source: Source,
        columns: Sequence[Column],
        targets: Sequence[Target],
        *,
        with_targets: bool = False,
        never_empty: Collection[str] = (),
        domain: Domain | None = None,
        name: str = "X",
        owner: str = "the model",
    ) -> None:
        self.source, self.name, self.owner = source, name, owner
        self.inputs = [name for name in source.columns if name not in {target.name for target in targets}]
        self.targets = [target.name for target in targets] if with_targets else []
        self.columns = [*columns, *(target.column for target in targets if with_targets)]
        self.wanted = [column.name for column in self.columns]
        self._labelled = [column for column in columns if column.kind == "text"]
        self._labelled += [t.levels for t in targets if with_targets and isinstance(t, ClassificationTarget)]
        self.notes: list[str] = []
        self.n_rows, self.without_target = 0, RowRanges()
        self._gaps = {name: RowRanges() for name in never_empty}
        self._domain, self._far = domain, dict[int, RowRanges]()  # by column
        self._unseen: dict[str, tuple[dict[str, None], RowRanges]] = {}  # by column: labels, and their rows
        self._respelled: dict[str, dict[str, str | None]] = {}

    @classmethod
    def of(cls, model: TableModel, **options: Any) -> "Matcher":
        had_gaps = {f.column for own in model.encodings for f in own if isinstance(f, MissingIndicator)}
        never_empty = [column.name for index, column in enumerate(model.columns) if index not in had_gaps]
        return cls(
            model.source,
            model.columns,
            model.targets,
            never_empty=never_empty,
            domain=model.domain,
            **options,
        )

    def read(self, data: Any) -> pd.DataFrame:
        blocks = [block.frame for block in self.blocks(data)]
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks)

    def blocks(self, data: Any, **reading: Any) -> Iterator[MatchedBlock]:
        """`data` is a path, or rows in memory, which are one block. `reading` has `read_table`'s options."""
        if isinstance(data, str | os.PathLike):
            self.name = str(data)
            names, tables, notes = self._open(Path(data), reading)
            for table in tables:
                table.check(names.values())
                frame = table.frame[list(names.values())].set_axis(list(names), axis="columns")
                yield MatchedBlock(self._checked(frame, table.numbered), table)
            notes = [*table.notes, *notes]
        else:
            frame, names, notes = self._select(data)
            frame, numbers = self._parsed(frame, reading, notes), frames.row_numbers(frame.index)
            yield MatchedBlock(self._checked(frame, lambda mask: (numbers[mask], "")), None)
        if self.targets and len(self.without_target) == self.n_rows:
            raise no_target(self.name, [names[name] for name in self.targets])
        self.notes = [*notes, *self._findings(names)]

    def _parser_options(self, names: Mapping[str, str]) -> dict[str, Any]:
        """What the reader must know to type the columns as in training. `names` are its names for them."""
        found = [(names[column.name], column) for column in self.columns if column.name in names]
        formats, zones = (
            {name: known[column.name] for name, column in found if column.name in known}
            for known in (self.source.formats, self.source.zones)
        )
        kinds, labels = {name: c.kind for name, c in found}, {name: c.levels for name, c in found}
        return {"kinds": kinds, "labels": labels, "formats": formats, "zones": zones}

    def _open(self, path: Path, reading: dict[str, Any]) -> tuple[dict[str, str], Iterator[Table], list[str]]:
        """Return the file's name for each column, and its blocks. Without names, positions decide."""
        source, wanted, header = self.source, self.wanted, reading.get("header")
        if source.encoding and not codecs.lookup(source.encoding).name.startswith("utf"):
            reading["likely_encoding"] = source.encoding

        def read_as(names: Mapping[str, str], header: bool | None) -> tuple[Table, Iterator[Table]]:
            blocks = read_blocks(path, **self._parser_options(names), **(reading | {"header": header}))
            return next(blocks), blocks

        own_names = dict(zip(wanted, wanted, strict=True)) if source.has_header else {}
        try:
            table, rest = read_as(own_names, header)
        except DataError:
            if (
                reading.get("sheet")
                or not source.sheet
                or path.suffix.lower()[:3] not in (".xl", ".od", ".ma")
            ):
                raise
            reading["sheet"] = source.sheet  # it may have several, as the training file had
            table, rest = read_as(own_names, header)
        if source.has_header and header is None and not has_names(table):
            # Names that look like values, such as years, are known for what they are here.
            titled = read_as(own_names, True)
            table, rest = titled if len(titled[0].columns_named(wanted)) > len(wanted) / 2 else (table, rest)
        names = table.columns_named(wanted) if source.has_header and has_names(table) else {}
        if len(names) == len(wanted) or (source.has_header and table.has_header):
            hint = "" if names else ", or pass --no-header if the first row holds values"
            self._check_found(names, list(table.frame.columns), hint)
            return names, chain(iter([table]), rest), []
        if header is None and table.has_header and all(column.kind == "text" for column in self.columns):
            table, rest = read_as({}, False)  # among labels alone a header is a guess, and training had none
        if not (names := self._by_position(list(table.frame.columns), may_have_targets=True)):
            shorter = f", or {len(self.inputs)} without the target" * (not self.targets)
            raise DataError(
                f"{path} has {table.frame.shape[1]} columns, and there are no names to match them by. "
                f"Give the training file's {len(source.columns)} columns in the same order{shorter}."
            )
        table, rest = read_as(names, table.has_header)
        return names, chain(iter([table]), rest), [BY_POSITION]

    def _select(self, X: Any) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
        """Return the model's columns of rows in memory, and their labels there."""
        source, wanted = self.source, self.wanted
        if isinstance(X, pd.Series) and [as_text(X.name)] == wanted and as_text(X.name) not in X.index:
            X = X.to_frame()
        frame = frames.in_numbered_order(frames.read_inputs(X, self.name))
        is_labelled, is_text = frames.has_labels(frame), frame.columns.inferred_type == "string"
        are_positions = frame.columns.dtype.kind in "iu"
        labels = list((frame := with_columns(frame)).columns)
        from_one = [str(position + 1) for position in range(len(source.columns))]  # as `read_table` numbers
        is_numbered = not is_labelled or (not source.has_header and labels == from_one[: len(labels)])
        if list(source.columns) == from_one and is_labelled and are_positions:  # pandas counts from 0
            labels, is_text, is_numbered = [str(int(label) + 1) for label in labels], True, False
            frame.columns = pd.Index(labels)
        by_name, names, notes = match_names(wanted, labels), dict[str, str](), []
        if source.has_header:
            is_by_name = not is_numbered or (frames.is_keyed(X) and set(self.inputs) <= set(labels))
        else:
            is_by_name = is_text and not is_numbered and len(by_name) == len(wanted)
        if not is_by_name:
            if isinstance(X, pd.Series) and source.has_header:
                raise frames.needs_reshaping(self.name, len(X))
            names = self._by_position(labels, is_numbered and list(source.columns) == from_one)
            if not (names or (is_text and len(by_name) == len(wanted))):
                raise DataError(
                    f"{self.name} has {len(labels)} features, but {self.owner} is expecting "
                    f"{len(self.inputs) + len(self.targets)} features as input."
                )
            if names and (frames.is_keyed(X) if source.has_header else not is_numbered):
                notes.append(BY_POSITION)
        self._check_found(names := names or by_name, labels)
        return frame[list(names.values())].set_axis(list(names), axis="columns"), names, notes

    def _by_position(self, labels: Sequence[str], may_have_targets: bool) -> dict[str, str]:
        layouts = [self.source.columns] * bool(may_have_targets or self.targets)
        for layout in layouts if self.targets else [*layouts, self.inputs]:
            if len(layout) == len(labels):
                label_of = dict(zip(layout, labels, strict=True))
                return {name: label_of[name] for name in self.wanted}
        return {}

    def _check_found(self, names: Mapping[str, str], labels: Sequence[str], hint: str = "") -> None:
        if missing := [name for name in self.wanted if name not in names]:
            nearest = suggestion(missing[0], set(labels) - set(names.values()))
            raise DataError(
                f"{self.name} has no column {listed([repr(name) for name in missing])}, which the model "
                f"needs.{nearest} Name the columns as in training{hint}."
            )

    def _parsed(self, frame: pd.DataFrame, reading: Mapping[str, Any], notes: list[str]) -> pd.DataFrame:
        """Read numbers and dates that came in another type, as the cells of a file would be read."""
        dtypes = frame.dtypes.to_dict()
        names = [c.name for c in self.columns if _needs_parsing(c, dtypes[c.name], frame)]
        if not (names and len(frame)):
            return frame
        options = self._parser_options(dict(zip(names, names, strict=True)))
        spelling = {key: reading.get(key) for key in ("decimal", "date_order")}
        table = parse_frame(frames.with_plain_times(frame[names]), name=self.name, **options, **spelling)
        table.check()
        notes += table.notes
        for name in names:
            frame[name] = table.frame[name].array
        return frame

    def _checked(self, frame: pd.DataFrame, numbered: Callable[[Array], tuple[Array, str]]) -> pd.DataFrame:
        """Respell the labels, and keep track of what training never saw, since predictions are less sure."""
        for column in self._labelled:
            if kind_of(cells := frame[column.name]) == "number" and (alike := column.levels_alike(cells)):
                raise DataError(
                    f"Column {column.name!r} holds numbers, which cannot tell the levels {listed(alike)} "
                    "apart. Read it as text, or pass the file's path."
                )
            if not (is_new := column.codes(cells) == UNLISTED).any():
                continue
            labels = as_labels(cells)
            if changes := column.respellings(labels[is_new].unique()):
                self._respelled.setdefault(column.name, {}).update(changes)
                frame[column.name] = labels = labels.where(~labels.isin(changes), labels.map(changes))
                is_new = column.codes(labels) == UNLISTED
            unseen, rows = self._unseen.setdefault(column.name, ({}, RowRanges()))
            rows.add(*numbered(is_new))
            unseen |= dict.fromkeys(labels[is_new].unique()[: max(MOST_COUNTED - len(unseen), 0)])
        for index, ends in enumerate(self._domain.ranges if self._domain else ()):
            x = self.columns[index].codes(frame[self.wanted[index]]) if ends else None
            if self._domain and x is not None and (is_far := self._domain.beyond(index, x) > FAR).any():
                self._far.setdefault(index, RowRanges()).add(*numbered(is_far))
        is_empty = frame.isna()
        for name in is_empty.columns[is_empty.any()].intersection(list(self._gaps)):
            self._gaps[name].add(*numbered(is_empty[name].to_numpy()))
        self.n_rows += len(frame)
        if not (self.targets and (lacks := is_empty[self.targets].any(axis="columns").to_numpy()).any()):
            return frame
        self.without_target.add(*numbered(lacks))
        return frame[~lacks]

    def _findings(self, names: Mapping[str, str]) -> Iterator[str]:
        for name, changes in self._respelled.items():
            yield (
                f"Column {names[name]!r}: "
                + listed(
                    [
                        f"{old!r} was read as {'a gap' if new is None else repr(new)}"
                        for old, new in changes.items()
                    ]
                )
                + "."
            )
        by_rows: dict[str, list[str]] = {}
        for name, rows in self._gaps.items():
            if rows:
                by_rows.setdefault(str(rows), []).append(repr(names[name]))
        for which, own in by_rows.items():
            yield f"Column{'s' * (len(own) > 1)} {listed(own)}: took a typical value for the gap in {which}."
        for index, rows in self._far.items():
            assert self._domain
            ends, is_date = self._domain.ranges[index], self.columns[index].kind == "date"
            low, high = (np.datetime64(round(end), "D") if is_date else f"{end:g}" for end in ends)
            yield (
                f"Column {names[self.wanted[index]]!r}: far outside the training range, of about {low} to "
                f"{high}, in {rows}. The prediction there is a guess."
            )
        if self.without_target:
            yield left_out_rows(len(self.without_target), self.n_rows, str(self.without_target))
        for name, (unseen, rows) in self._unseen.items():
            some = [repr(label[:40]) for label in list(unseen)[:5]]
            labels = listed(some, total=len(unseen)) + " or more" * (len(unseen) >= MOST_COUNTED)
            if rows and name in self.targets:
                yield f"The model has no class {labels}, so it is wrong on {counted(len(rows), 'row')}."
            elif rows:
                yield (
                    f"Column {names[name]!r}: took an average level for {labels}, which training saw rarely "
                    f"or never, in {rows}."
                )


def _needs_parsing(column: Column, dtype: Any, frame: pd.DataFrame) -> bool:
    if column.kind == "date":
        return not (isinstance(dtype, np.dtype) and dtype.kind == "M")
    return column.kind == "number" and dtype.kind in "Om" and kind_of(frame[column.name]) != "number"


def has_names(table: Table) -> bool:
    """A MAT-file has no header, but its columns are named after its variables."""
    return table.has_header or not all(name.isdecimal() for name in table.frame.columns)


def looking_up(numbers: pd.Series) -> Callable[[pd.Index], list[Any]]:
    """Return the function from rows' labels to their `MatchedBlock.row_numbers`."""
    return lambda labels: numbers[~numbers.index.duplicated()].loc[labels].tolist()


def left_out_rows(n_lacking: int, n_rows: int, which: str = "") -> str:
    return f"Left out {n_lacking:,} of {n_rows:,} rows with no target{which and ': '}{which}."


def no_target(table: object, targets: Sequence[str]) -> DataError:
    names = " and ".join(map(repr, targets))
    return DataError(f"No row of {table} has a value for {names}. Fill in the target.")
