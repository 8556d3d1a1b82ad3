"""The commands that make and measure models: `bpnn train`, `search` and `evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bpnn.cli.example import EXAMPLE, write_example
from bpnn.cli.options import Json, ModelFile, TableFile, options_of
from bpnn.cli.printing import note, print_comparison, print_figures, print_json, say
from bpnn.errors import SettingError
from bpnn.support.wording import counted
from bpnn.workflow import api

INTERRUPTED = 130  # the exit status, as shells report SIGINT


@options_of(api.train)
def train(
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="The table to learn from, or a folder of its parts.")
    ] = None,
    example: Annotated[bool, Option("--example", help=f"Write {EXAMPLE} and train on that.")] = False,
    json: Json = False,
    **keywords: Any,
) -> None:
    """Train a network on a table, test it and save it.

    By default the model is a blend of networks, sized to the table. --hidden, --solver or another setting
    of a network asks for one plain network; those that you leave out then suit the solver and the table.
    """
    if example == (file is not None):
        raise SettingError("Give either a table, as in `bpnn train table.csv`, or --example.")
    file = file or write_example()
    try:
        result = api.train(file, **_with_out(file, keywords), verbose=True)
    except KeyboardInterrupt as interrupt:
        if not (path := getattr(interrupt, "result", None)):
            note("Interrupted before anything was trained. No model was saved.")
        if keywords["checkpoint"] and keywords["checkpoint"].is_dir():
            note("To go on, run the same command with --resume.")
        if json:
            print_json({"interrupted": True, "model": path and str(path)})
        raise SystemExit(INTERRUPTED) from None
    _print_training(result, json)


@options_of(api.search)
def search(file: TableFile, json: Json = False, **keywords: Any) -> None:
    """Choose a hidden size and a solver by cross-validation.

    Saves the smallest network whose error is within one standard error of the best.
    """
    result = api.search(file, **_with_out(file, keywords), verbose=True)
    if not json:
        print_comparison(result.metrics["search"])
    _print_training(result, json)
    if keywords["plot"]:
        (note if json else say)(f"Wrote {keywords['plot']}.")


@options_of(api.evaluate)
def evaluate(model_file: ModelFile, file: TableFile, json: Json = False, **keywords: Any) -> None:
    """Measure a model on a table that has the true answers."""
    metrics = api.evaluate(model_file, file, **keywords, verbose=True).metrics
    if json:
        print_json(metrics)
        return
    say(f"Figures on {counted(metrics['test']['rows'], 'row')} of {file}:")
    print_figures(metrics["test"], metrics["baselines"], wild=metrics.get("with_wild_cells"))
    if metrics["baselines"]:
        n_rows = metrics["baselines"]["linear"]["rows"]
        rows = "these rows" if n_rows == metrics["test"]["rows"] else f"{n_rows:,} of them, drawn at random"
        say(f"The linear model and the constant guess were cross-validated on {rows}.")
    if keywords["report"]:
        say(f"Wrote {keywords['report']}.")


def _with_out(file: Path, keywords: dict[str, Any]) -> dict[str, Any]:
    """Unlike a function, a command always saves its model."""
    name = file.resolve().name if file.is_dir() else file.name  # "." has no name
    return keywords | {"out": keywords["out"] or Path(Path(name.removesuffix(".gz")).stem + ".bpnn")}


def _print_training(result: Any, json: bool) -> None:
    from bpnn.cli.describing import print_networks, print_record

    if json:
        print_json(result.metrics)
        return
    print_networks(result.model.model_)
    print_record(metrics := result.metrics)
    replaced = ", in place of the earlier file" * metrics["replaced"]
    say(f"Trained in {metrics['seconds']:.1f} s. Saved {metrics['model']}{replaced}.")
    if metrics["report"]:
        say(f"Wrote {metrics['report']}.")
