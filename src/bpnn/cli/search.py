"""`bpnn search`: compare sizes and solvers, and save the smallest network that is nearly the best."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bpnn.cli import options
from bpnn.cli.printing import note, print_rows, say
from bpnn.errors import SettingError, check_choice
from bpnn.reporting.figures import search_grid
from bpnn.support.wording import counted

MOST_SIZES = 1000
BAR = 25  # characters


def search(
    file: options.TableFile,
    target: options.Targets = None,
    out: options.Out = None,
    report: options.Report = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw error against size in a .png, .svg or .pdf file.")
    ] = None,
    sizes: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Hidden sizes, such as 3-10,20,16x16.  [default: 1,2,4,8,...]"),
    ] = None,
    solvers: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Such as lm,scg.  [default: adam, and lm, br and lbfgs where quick]"),
    ] = None,
    restarts: Annotated[
        int | None, Option(metavar="N", help="Starts for each network.  [default: 3; 1 over 10,000 rows]")
    ] = None,
    folds: Annotated[int, Option(metavar="K", help="The folds that every network is scored on.")] = 5,
    activation: options.Activation = None,
    epochs: options.Epochs = None,
    task: options.Task = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    split: options.SplitBy = "random",
    test_fraction: options.TestFraction = None,
    test_file: options.TestFile = None,
    test_sheet: options.TestSheet = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    json: options.Json = False,
) -> None:
    """Choose a hidden size and a solver by cross-validation.

    Saves the smallest network whose error is within one standard error of the best.
    """
    from bpnn.cli.job import Job
    from bpnn.cli.request import Request
    from bpnn.solvers import SOLVERS
    from bpnn.tabular import Settings
    from bpnn.tabular.progress import ProgressLine
    from bpnn.workflow import search as searching
    from bpnn.workflow.splits import split_rows

    hidden, names = _sizes(_items(sizes)), _items(solvers)
    for name in names:
        check_choice("A solver", name, SOLVERS)
    if plot:
        check_choice("The end of --plot's name", plot.suffix.lower(), (".png", ".svg", ".pdf"))
    settings = Settings(hidden=[1], activation=activation, epochs=epochs, seed=seed, device=device)
    reading = options.Reading(sheet, encoding, header, decimal, date_order)
    roles = options.Roles(target, features, ignore, categorical, task)
    testing = options.Testing(split, test_fraction, test_file, sheet=test_sheet)
    place = options.Place(stream=False, scheduler=scheduler)
    job = Job(Request(file, reading, roles, testing, seed), out, report, plot, place)

    rows = job.split.frame
    inner = split_rows(rows, job.tasks, seed, ordered=split == "ordered", n_folds=folds)
    if len(inner.parts) < 2:
        raise SettingError("No class has rows to spare, so networks cannot be compared. Use `bpnn train`.")
    tried = searching.candidates(rows, job.tasks, settings, hidden, names, restarts)
    networks, starts = counted(len(tried), "network"), counted(tried[0].restarts, "start")
    note(f"Comparing {networks} on {len(inner.parts)} folds of {len(rows):,} rows, with {starts} each.")
    with job.on_cluster(), ProgressLine() as progress:
        outcome = searching.search(inner, job.tasks, tried, progress.count)
    for each in outcome.record["candidates"]:
        if "failure" in each:
            size = "x".join(map(str, each["hidden"]))
            job.notes.add(f"Could not train {size} with {each['solver']}. {each['failure']}")
    if searching.larger_may_be_better(outcome.record):
        job.notes.add(
            "The largest size did best, so a larger one may do better still. Try more with --sizes."
        )
    if job.split.method in ("folds", "none"):  # no row is left to test on
        job.split = inner
    model, _ = job.fit(outcome.settings, folds=False)
    if not json:
        _print_comparison(outcome.record)
    job.finish(model, outcome.fold_models, json, outcome.record)
    if plot:
        from bpnn.reporting.page import write_search_plot

        write_search_plot(plot, outcome.record)
        (note if json else say)(f"Wrote {plot}.")


def _items(given: list[str] | None) -> list[str]:
    return list(dict.fromkeys(item for option in given or () for item in option.replace(",", " ").split()))


def _sizes(items: list[str]) -> list[tuple[int, ...]]:
    sizes: list[tuple[int, ...]] = []
    for item in items:
        if (span := re.fullmatch(r"(\d{1,9})[-:](\d{1,9})", item)) and 0 < int(span[1]) <= int(span[2]):
            sizes += [(size,) for size in range(int(span[1]), int(span[2]) + 1)[: MOST_SIZES + 1]]
        elif re.fullmatch(r"[1-9]\d{0,8}([x×][1-9]\d{0,8})*", item):
            sizes.append(tuple(map(int, re.split("[x×]", item))))
        else:
            raise SettingError(
                f"--sizes takes sizes, ranges and layers, such as 3-10,20,16x16; got {item!r}."
            )
        if len(sizes) > MOST_SIZES:
            raise SettingError(f"--sizes may list {MOST_SIZES:,} sizes. List fewer, such as 5,10,20,40.")
    return list(dict.fromkeys(sizes))


def _print_comparison(record: Mapping[str, Any]) -> None:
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
