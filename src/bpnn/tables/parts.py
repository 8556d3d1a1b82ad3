"""A file or a folder as a series of parts: cells that are not typed yet, under the same names."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

from bpnn.errors import DataError, SettingError, check_choice
from bpnn.support.wording import listed
from bpnn.tables.cells import Cells, Kind, NoRowsError
from bpnn.tables.folders import keys_of, table_files
from bpnn.tables.layout import Layout, Origin
from bpnn.tables.outline import Outline
from bpnn.tables.sources import open_grids
from bpnn.tables.table import match_names

_MOST_NOTES = 50


@dataclass(frozen=True)
class Options:
    """The keywords of `read`."""

    sheet: str | None = None
    encoding: str | None = None
    kinds: Mapping[str, Kind] | None = None
    formats: Mapping[str, str] | None = None
    labels: Mapping[str, Collection[str]] | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    zones: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        for kind in (self.kinds or {}).values():
            check_choice("A column's kind", kind, get_args(Kind))
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"The decimal mark must be '.' or ','; got {self.decimal!r}.")
        check_choice("The order of dates", self.date_order or "dmy", ("dmy", "mdy", "ymd"))


class Part(NamedTuple):
    layout: Layout
    cells: list[Cells]  # plain numbers and dates may be parsed already
    outline: Outline  # of its file


def read_parts(
    path: Path, options: Options, notes: list[str], size: int | None, share: float = 1.0
) -> Generator[Part, None, None]:
    """`size` and `share` are those of `open_grids`. What was skipped is in `notes` when the parts end."""
    if path.is_dir():
        return _folder_parts(path, options, notes, size, share)
    return _file_parts(path, options, notes, size, share)


def _file_parts(
    path: Path, options: Options, notes: list[str], size: int | None, share: float
) -> Generator[Part, None, None]:
    outline = Outline(path, options.header)
    sheet = None if options.sheet is None else str(options.sheet)
    for grid in open_grids(path, sheet, options.encoding, options.kinds or (), size, share):
        if found := outline.cut(grid):
            yield Part(*found, outline)
        del grid, found  # before the next are read
    notes += outline.notes()


def _folder_parts(
    folder: Path, options: Options, notes: list[str], size: int | None, share: float
) -> Generator[Part, None, None]:
    first: _Model | None = None
    said: dict[str, list[str]] = {}  # a note: the files that it is true of
    for file in table_files(folder, notes):
        name, own = str(file.relative_to(folder)), list[str]()
        try:
            for part in _file_parts(file, options, own, size, share):
                part = _with_keys(part, keys_of(file, folder))
                layout = part.layout
                first = first or _Model(file, layout.names, layout.titles, layout.grid.separator)
                yield first.matched(part, name)
        except NoRowsError:
            own = ["Skipped, having no rows of data."]
        for note in own:
            known = note in said or len(said) < _MOST_NOTES
            said.setdefault(note if known else "More was skipped.", []).append(name)
    if first is None:
        raise DataError(f"The files in {folder} have no rows of data. Save or export them again.")
    notes += [f"{listed(list(dict.fromkeys(files)), most=3)}: {note}" for note, files in said.items()]


def _with_keys(part: Part, keys: Mapping[str, str | None]) -> Part:
    """Put the keys first: the last column passes for the target."""
    layout = part.layout
    keys = {key: value for key, value in keys.items() if key not in layout.names}
    if not keys:
        return part
    constants = dict(enumerate(keys.values(), max(layout.positions) + 1))
    layout = replace(
        layout,
        positions=[*constants, *layout.positions],
        names=[*keys, *layout.names],
        titles=[*keys, *layout.titles],
        constants=constants,
    )
    return Part(layout, [*map(layout.constant, constants), *part.cells], part.outline)


class _Model(NamedTuple):
    """A folder's first file, which the others must be like."""

    path: Path
    names: list[str]
    titles: list[str]
    separator: str | None

    def matched(self, part: Part, name: str) -> Part:
        """Return the part with the first file's columns, in its order."""
        layout, file = part.layout, part.outline.path
        remedy = "Save the files alike, or move this one out of the folder."
        if layout.grid.separator != self.separator:
            own, usual = (_make_in_words(mark) for mark in (layout.grid.separator, self.separator))
            raise DataError(f"{file} is {own}, but {self.path} is {usual}. {remedy}")
        found = match_names(self.names, layout.names)
        lacks = [repr(name) for name in self.names if name not in found]
        taken = set(found.values())
        extra = [repr(name) for name in layout.names if name not in taken]
        if lacks or extra:
            faults = [
                f"{what} {listed(names)}" for what, names in (("lacks", lacks), ("adds", extra)) if names
            ]
            how = " and ".join(faults)
            if not layout.has_header:
                how = f"has no row of names (if it has, pass --header), and {faults[0]}"
            raise DataError(f"{file} does not have the columns of {self.path}: it {how}. {remedy}")
        index = {name: k for k, name in enumerate(layout.names)}
        order = [index[found[name]] for name in self.names]
        positions = [layout.positions[k] for k in order]
        origin = Origin(0, layout.origins[0].place, positions, name)
        layout = replace(layout, positions=positions, names=self.names, titles=self.titles, origins=[origin])
        return Part(layout, [part.cells[k] for k in order], part.outline)


def _make_in_words(separator: str | None) -> str:
    return f"text separated by {separator!r}" if separator else "not text"
