"""Results on stdout and notes on stderr. Text from a user's file never acts on the terminal."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bpnn.reporting.figures import by_class, comparison, search_grid
from bpnn.support.wording import harmless, shown

MOST_LINES = 60  # of one table; --json has them all
BAR = 25  # characters


def say(text: str = "") -> None:
    print(harmless(text))


def note(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def print_json(result: Mapping[str, Any]) -> None:
    # JSON has no infinity, and a figure that overflowed is as good as undefined.
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2))


def print_rows(heading: Sequence[str], rows: Iterable[Sequence[object]], most: int = MOST_LINES) -> None:
    from rich.cells import cell_len

    rows = list(rows)
    lines = [[harmless(shown(cell)) for cell in row] for row in (heading, *rows[:most])]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  " + "  ".join(cells).rstrip())
    if len(rows) > most:
        print(f"  ... and {len(rows) - most:,} more; --json lists them all")


def print_figures(
    figures: Mapping[str, Any], baselines: Mapping[str, Any], train: Any = None, wild: Any = None
) -> None:
    """Show what `metrics.measure` returns, with the baselines' and the training figures beside it."""
    for target in figures["targets"]:
        for grid in filter(
            None, [comparison(target, figures, baselines, train, wild), by_class(target, figures)]
        ):
            print_rows(*grid)
            print()


def print_comparison(record: Mapping[str, Any]) -> None:
    """Beside each row, plot its error and standard error on a logarithmic scale."""
    errors = [each["error"] for each in record["candidates"] if each["error"] is not None]
    high = max(*errors, record["threshold"]) or 1.0
    low = max(2 * min(errors) - record["threshold"], min(errors) / 2, high / 1e6) * 0.999

    def place(error: float) -> int:
        return round((BAR - 1) * math.log(min(max(error, low), high) / low) / math.log(high / low))

    def bar(error: float | None, spread: float) -> str:
        cells = [" "] * BAR
        if error is not None:
            for index in range(place(error - spread), place(error + spread) + 1):
                cells[index] = "-"
        cells[place(record["threshold"])] = ":"
        if error is not None:
            cells[place(error)] = "o"
        return "".join(cells)

    heading, rows = search_grid(record)
    bars = [bar(each["error"], each["standard_error"]) for each in record["candidates"]]
    lines = [[*row[:-1], drawn, row[-1]] for row, drawn in zip(rows, bars, strict=True)]
    print_rows([*heading[:-1], "better <-", ""], lines, most=len(lines))
    say("The dots mark the best error plus its standard error. The smallest network within that was chosen.")
    say()
