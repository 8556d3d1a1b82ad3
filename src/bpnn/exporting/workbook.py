"""A workbook whose formulas are the network: type a row of raw values, and read the prediction."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import xlsxwriter
from python_calamine import CalamineError, CalamineWorkbook
from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from bpnn.errors import SettingError
from bpnn.exporting.convention import meanings, origin
from bpnn.exporting.describing import ModelGraph, TargetInfo
from bpnn.exporting.expressions import CONDITIONS, PRIMITIVES, Notation, short
from bpnn.exporting.steps import Affine, SortedGraph, Total, Vector
from bpnn.exporting.units import Units, label, without_cut_offs
from bpnn.tables import XLSX_CHARACTERS, XLSX_COLUMNS, write_text
from bpnn.tabular.preprocessing.columns import UNLISTED, Column

# A sheet's NaN is #N/A, which unlike NaN spreads through a comparison.
EXCEL = Notation(
    {
        **{name: f"_xlfn.IFNA({PRIMITIVES[name].replace('==', '=')},FALSE)" for name in CONDITIONS},
        **{name: PRIMITIVES[name].upper() for name in ("absolute", "maximum", "minimum")},
        **{name: PRIMITIVES[name].upper() for name in ("exp", "tanh", "sin", "cos")},
        "power": "POWER({},{})",
        "log1p": "LN(1+{})",
        "isnan": "ISNA({})",
        "where": "IF({},{},{})",
    },
    lambda number: short(number).upper(),
)
SHEETS = ("Predict", "Weights", "Labels", "About")
DAY_ZERO = 25569  # a sheet's number for 1970-01-01
MOST_ROWS, MOST_FORMULAS = 100, 30_000
HEADER, ROW = 1, "\0"  # the row of names; what stands for a formula's own row number

_ABOUT = """\
On the sheet Predict, type or paste raw values under the blue headings, one sample a row.
{gaps}
The results appear under the green headings, in the targets' own units or as class probabilities.
The first row is an example. For more rows, copy a whole row down.

The grey columns are the working. It starts with the matrix x that every other export of this model takes:
the used columns in the training file's order, text as a code, a date as days since 1970-01-01, a gap as #N/A.
Then come the network's inputs, and each layer's sums z and activations a.
The sheet Weights has a row for each unit. The sheet Labels lists the codes and the classes."""
_GAPS = {
    True: "Type text and dates as they are, and leave a gap empty. Unlisted text counts as the average.",
    False: "This model takes no gaps: an empty cell gives #N/A.",
}


class CellFormula(NamedTuple):
    heading: str
    text: str
    spelling: str = "0.0000"


def is_export(path: Path) -> bool:
    try:
        return CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())).sheet_names == list(SHEETS)
    except CalamineError:
        return False


def render(model: ModelGraph) -> bytes:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        _Writer(model, book).write()
    return buffer.getvalue()


class _Writer:
    """Predict's columns are the inputs, the results, a count of the inputs given, and the working."""

    def __init__(self, model: ModelGraph, book: Any) -> None:
        self.model, self.book, self.graph = model, book, SortedGraph(model.result)
        self.sheet, self.weights, self.labels, self.about = map(book.add_worksheet, SHEETS)
        self.bold, self.plain = book.add_format({"bold": True}), book.add_format()
        self.units = Units(
            self._symbol, lambda function, arguments: without_cut_offs(function)(*arguments), self._reduction
        )
        self.lists = 0  # on Labels
        self.first_weights: dict[Vector, int] = {}  # each layer's first row on Weights

        predicted = sum(bool(target.labels) and target.exclusive for target in model.targets)
        self.count_column = model.inputs.size + predicted + model.result.size
        self.starts = {model.result: self.count_column - model.result.size}
        end = self.count_column + 1
        for step in (model.inputs, *self.graph.steps[:-1]):
            if step.name:
                self.starts[step], end = end, end + step.size
        if end > XLSX_COLUMNS:
            raise SettingError(
                f"This network needs {end:,} columns, and a sheet has {XLSX_COLUMNS:,}. Train a smaller one."
            )
        self.rows = range(HEADER + 1, HEADER + 1 + max(2, min(MOST_ROWS, MOST_FORMULAS // end)))

    def write(self) -> None:
        model = self.model
        self._write_weights()
        codes = [self._write_input(index, column) for index, column in enumerate(model.columns)]
        results = list(self._results())
        given = f"COUNTA(A{ROW}:{_at(model.inputs.size - 1)})"
        self._write_column(self.count_column, CellFormula("cells given", given, "0;;"), "#EDEDED")
        self._write_columns(model.inputs.size, "Results", results, "#E2EFDA")
        for step, start in self.starts.items():
            if step is not model.result:
                texts = codes if step is model.inputs else map(partial(self._formula, step), range(step.size))
                own = [CellFormula(label(self.graph.names[step], i), text) for i, text in enumerate(texts)]
                title = "Inputs as numbers" if step is model.inputs else step.title
                self._write_columns(start, title, own, "#EDEDED")
        self._text(self.sheet, 0, 0, "Type inputs here", self.bold)
        self.sheet.freeze_panes(HEADER + 1, 0)
        about = [origin(model), "", *_ABOUT.format(gaps=_GAPS[model.takes_gaps]).splitlines(), ""]
        about += [line for each in model.targets if each.margin is not None for line in meanings(each)]
        for row, line in enumerate(about):
            self._text(self.about, row, 0, line)

    def _write_weights(self) -> None:
        row = 0
        for step in self.graph.steps:
            if isinstance(step, Affine):
                (source,), name = step.sources, self.graph.names[step]
                inputs = [label(self.graph.names[source], i) for i in range(source.size)]
                self.weights.write_row(row, 0, [step.title, "bias", *inputs], self.bold)
                for index, weights in enumerate(step.weights.T.tolist()):
                    cells = [label(name, index), step.biases[index], *weights]
                    self.weights.write_row(row + 1 + index, 0, cells)
                self.first_weights[step], row = row + 1, row + step.size + 2
        self.weights.set_column(0, 0, 32)

    def _write_input(self, index: int, column: Column) -> str:
        """Set up a column for the user, and return the formula of its value as a number."""
        spelling = {"number": "General", "text": "@", "date": "yyyy-mm-dd hh:mm"}[column.kind]
        style, cell = self.book.add_format({"num_format": spelling}), _at(index)
        self._write_heading(index, column.name, "#DDEBF7", 18 if column.kind == "date" else 10, style)
        if column.kind != "text":
            typical = self.model.typical.get(column.name, 0.0)
            example = round(typical) + DAY_ZERO if column.kind == "date" else typical
            self.sheet.write_number(self.rows[0], index, example, style)
            return f'IF({cell}="",NA(),{cell}{f"-{DAY_ZERO}" if column.kind == "date" else "+0"})'
        if not column.levels:
            return f'IF({cell}="",NA(),{UNLISTED})'
        codes, levels = self._write_list(column.name, list(column.levels))
        self._text(self.sheet, self.rows[0], index, column.levels[0], style)
        choices = {"validate": "list", "source": f"={levels}", "error_type": "warning"}
        choices["error_message"] = "Training did not see this value, so it counts as the average."
        self.sheet.data_validation(self.rows[0], index, self.rows[-1], index, choices)
        # MATCH would read * and ? as wildcards. Case counts only where it tells two levels apart.
        tidy: Callable[[str], str] = "UPPER(TRIM({}))".format
        if len({" ".join(level.upper().split()) for level in column.levels}) < len(column.levels):
            tidy = str
        typed = cell
        known = {level.upper() for level in column.levels}
        if known & {"TRUE", "FALSE"} and not known & {"0", "1"}:  # as text, LibreOffice's TRUE is "1"
            typed = f'IF({cell}&""="1","True",IF({cell}&""="0","False",{cell}))'
        return f'IF({cell}="",NA(),SUMPRODUCT(EXACT({tidy(levels)},{tidy(typed)})*({codes}+1))-1)'

    def _write_list(self, name: str, entries: list[Any]) -> tuple[str, str]:
        """Add a numbered list to Labels, and return the ranges of its numbers and of its entries."""
        left, self.lists = 3 * self.lists, self.lists + 1
        self.labels.write_column(0, left, ["code", *range(len(entries))])
        self.labels.set_column(left + 1, left + 1, 20)
        self.labels.set_row(0, None, self.bold)
        for row, entry in enumerate([name, *entries]):
            write = partial(self._text, self.labels) if isinstance(entry, str) else self.labels.write_number
            write(row, left + 1, entry)
        numbers, texts = (f"Labels!{xl_range_abs(1, at, len(entries), at)}" for at in (left, left + 1))
        return numbers, texts

    def _results(self) -> Iterator[CellFormula]:
        """Yield each predicted class, and then the result vector."""
        headings: list[str] = []
        for target in self.model.targets:
            if target.labels and target.exclusive:
                yield self._likeliest(target, self.starts[self.model.result] + len(headings))
            own = [f"probability_{target.name}_{spelling}" for spelling in target.spellings]
            headings += own or [f"predicted_{target.name}"]
        for index, heading in enumerate(headings):
            spelling = "General" if heading.startswith("predicted") else "0.0000"
            yield CellFormula(heading, self._formula(self.model.result, index), spelling)

    def _likeliest(self, target: TargetInfo, start: int) -> CellFormula:
        pairs = zip(target.labels, target.spellings, strict=True)
        whole = all(type(own) is int and abs(own) < 1e15 and str(own) == spelling for own, spelling in pairs)
        _, labels = self._write_list(target.name, list(target.labels if whole else target.spellings))
        cells = _span(start, len(target.labels))
        text = f"INDEX({labels},MATCH(MAX({cells}),{cells},0))"
        return CellFormula(f"predicted_{target.name}", text, "General")

    def _formula(self, step: Vector, index: int) -> str:
        return EXCEL.spell(self.units.definition(step, index)).replace(" ", "")

    def _symbol(self, vector: Vector, index: int) -> str | None:
        return _at(self.starts[vector] + index) if vector.name else None

    def _reduction(self, step: Affine | Total, index: int) -> str:
        (source,) = step.sources
        cells = _span(self.starts[source], source.size)
        if isinstance(step, Total):
            if step.size > 1:
                cells = "+".join(_at(self.starts[source] + i) for i in range(index, source.size, step.size))
            return f"{'SUM' if step.operation == 'add' else 'MAX'}({cells})"
        row = self.first_weights[step] + index
        weights, bias = xl_range_abs(row, 2, row, 1 + source.size), xl_rowcol_to_cell(row, 1, True, True)
        return f"SUMPRODUCT({cells},Weights!{weights})+Weights!{bias}"

    def _write_columns(self, start: int, title: str, formulas: list[CellFormula], colour: str) -> None:
        self._text(self.sheet, 0, start, title, self.bold)
        for column, formula in enumerate(formulas, start):
            if_given = f'IF(${_at(self.count_column)}=0,"",{formula.text})'
            self._write_column(column, formula._replace(text=if_given), colour)

    def _write_column(self, column: int, formula: CellFormula, colour: str) -> None:
        self._write_heading(column, formula.heading, colour, 12)
        style = self.book.add_format({"num_format": formula.spelling})
        for row in self.rows:
            # With no stored result, every spreadsheet program works the formula out on opening.
            self.sheet.write_formula(row, column, formula.text.replace(ROW, str(row + 1)), style, "")

    def _write_heading(self, column: int, text: str, colour: str, width: int, style: Any = None) -> None:
        self._text(self.sheet, HEADER, column, text, self.book.add_format({"bold": True, "bg_color": colour}))
        self.sheet.set_column(column, column, min(max(width, len(text.encode()) + 3), 40), style)

    def _text(self, sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
        if len(text) > XLSX_CHARACTERS:
            raise SettingError(f"The name or label {text[:40]!r}... is too long for a cell. Shorten it.")
        write_text(sheet, row, column, text, style or self.plain)


def _at(column: int) -> str:
    return xl_col_to_name(column) + ROW


def _span(start: int, size: int) -> str:
    return f"{_at(start)}:{_at(start + size - 1)}"
