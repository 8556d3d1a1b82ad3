"""A file or a folder as a series of raw blocks: cells that are not typed yet, under the same names."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

from bpnn.errors import DataError, SettingError, check_choice
from bpnn.support.wording import listed
from bpnn.tables.cells import Cells, Kind, NoRowsError
from bpnn.tables.formats.detection import open_grids
from bpnn.tables.formats.folders import keys_of, table_files
from bpnn.tables.layout import Origin, TableLayout
from bpnn.tables.names import match_names
from bpnn.tables.structure.finder import StructureFinder

_MOST_NOTES = 50


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read`: those of `read_table`, and four that read a table as an earlier one was."""

    sheet: str | None = None
    encoding: str | None = None
    kinds: Mapping[str, Kind] | None = None  # named as for `Table.column`; absent columns are ignored
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    formats: Mapping[str, str] | None = None  # its `Table.formats`, which settle 01/02/2024 and 1,234
    labels: Mapping[str, Collection[str]] | None = None  # so that PARIS comes back as its Paris
    zones: Mapping[str, str] | None = None  # its `Table.zones`: times with a zone or an offset are converted
    likely_encoding: str | None = None  # its `encoding`, for text that is neither UTF-8 nor UTF-16

    def __post_init__(self) -> None:
        for kind in (self.kinds or {}).values():
            check_choice("A column's kind", kind, get_args(Kind))
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"The decimal mark must be '.' or ','; got {self.decimal!r}.")
        check_choice("The order of dates", self.date_order or "dmy", ("dmy", "mdy", "ymd"))


class RawBlock(NamedTuple):
    layout: TableLayout
    cells: list[Cells]  # plain numbers and dates may be parsed already
    finder: StructureFinder  # of its file


def read_raw_blocks(
    path: Path, options: ReadOptions, notes: list[str], size: int | None, share: float = 1.0
) -> Generator[RawBlock, None, None]:
    """`size` and `share` are those of `open_grids`. What was skipped is in `notes` when the blocks end."""
    if path.is_dir():
        yield from _folder_blocks(path, options, notes, size, share)
        return
    finder = StructureFinder(path, options.header)
    sheet = None if options.sheet is None else str(options.sheet)
    expected = options.kinds or ()
    for grid in open_grids(path, sheet, options.encoding, options.likely_encoding, expected, size, share):
        if found := finder.cut(grid):
            yield RawBlock(*found, finder)
        del grid, found  # before the next are read
    notes += finder.notes()


def _folder_blocks(
    folder: Path, options: ReadOptions, notes: list[str], size: int | None, share: float
) -> Generator[RawBlock, None, None]:
    first: _FolderSchema | None = None
    files_of: dict[str, list[str]] = {}  # a note: the files that it is true of
    for file in table_files(folder, notes):
        name, own = str(file.relative_to(folder)), list[str]()
        try:
            for block in read_raw_blocks(file, options, own, size, share):
                block = _with_keys(block, keys_of(file, folder))
                layout = block.layout
                first = first or _FolderSchema(file, layout.names, layout.titles, layout.grid.separator)
                yield first.matched(block, name)
        except NoRowsError:
            own = ["Skipped, having no rows of data."]
        for note in own:
            known = note in files_of or len(files_of) < _MOST_NOTES
            files_of.setdefault(note if known else "More was skipped.", []).append(name)
    if first is None:
        raise DataError(f"The files in {folder} have no rows of data. Save or export them again.")
    notes += [f"{listed(list(dict.fromkeys(files)), most=3)}: {note}" for note, files in files_of.items()]


def _with_keys(block: RawBlock, keys: Mapping[str, str | None]) -> RawBlock:
    """Put the keys first: the last column passes for the target."""
    layout = block.layout
    keys = {key: value for key, value in keys.items() if key not in layout.names}
    if not keys:
        return block
    constants = dict(enumerate(keys.values(), max(layout.positions) + 1))
    layout = replace(
        layout,
        positions=[*constants, *layout.positions],
        names=[*keys, *layout.names],
        titles=[*keys, *layout.titles],
        constants=constants,
    )
    return RawBlock(layout, [*map(layout.constant, constants), *block.cells], block.finder)


class _FolderSchema(NamedTuple):
    """A folder's first file, which the others must be like."""

    path: Path
    names: list[str]
    titles: list[str]
    separator: str | None

    def matched(self, block: RawBlock, name: str) -> RawBlock:
        """Return the block with the first file's columns, in its order."""
        layout, file = block.layout, block.finder.path
        remedy = "Save the files alike, or move this one out of the folder."
        if len(set(marks := (layout.grid.separator, self.separator))) > 1:
            own, usual = (f"text separated by {mark!r}" if mark else "not text" for mark in marks)
            raise DataError(f"{file} is {own}, but {self.path} is {usual}. {remedy}")
        found = match_names(self.names, layout.names)
        lacks = [repr(name) for name in self.names if name not in found]
        taken = set(found.values())
        extra = [repr(name) for name in layout.names if name not in taken]
        if lacks or extra:
            faults = [f"{what} {listed(own)}" for what, own in (("lacks", lacks), ("adds", extra)) if own]
            how = " and ".join(faults)
            if not layout.has_header:
                how = f"has no row of names (if it has, pass --header), and {faults[0]}"
            raise DataError(f"{file} does not have the columns of {self.path}: it {how}. {remedy}")
        index = {name: k for k, name in enumerate(layout.names)}
        order = [index[found[name]] for name in self.names]
        positions = [layout.positions[k] for k in order]
        origin = Origin(0, layout.origins[0].place, positions, name)
        layout = replace(layout, positions=positions, names=self.names, titles=self.titles, origins=[origin])
        return RawBlock(layout, [block.cells[k] for k in order], block.finder)
