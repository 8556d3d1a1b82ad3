"""`bpnn inspect`: how a table is read, or what a model holds."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bpnn.cli.options import Json, options_of
from bpnn.cli.printing import print_json, print_rows, say
from bpnn.support.wording import counted, listed
from bpnn.workflow import api
from bpnn.workflow.options import READING, Request


@options_of(api.train, "categorical", *READING)
def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="A table, a folder of tables, or a model.")],
    json: Json = False,
    **keywords: Any,
) -> None:
    """Show how a table is read, or what a model holds."""
    from bpnn.storage.model_file import starts_like_model
    from bpnn.workflow.table_summary import table_summary

    if file.suffix.lower() == ".bpnn" or (file.is_file() and starts_like_model(file)):
        _inspect_model(file, json)
        return
    about = table_summary(Request(file, **keywords))
    if json:
        print_json(about)
    else:
        _print_table(file, about)


def _print_table(file: Path, about: dict[str, Any]) -> None:
    from bpnn.cli.describing import print_left_out

    names = "" if about["has_header"] else ", and no header"
    say(f"{file} has {counted(about['rows'], 'row')} and {counted(len(about['columns']), 'column')}{names}.")
    rows = ([position, *column.values()] for position, column in enumerate(about["columns"], 1))
    print_rows(["", "column", "kind", "gaps", "distinct", "values"], rows)
    for line in [*about["notes"], *about["problems"].values()]:
        say(line)
    print_left_out(about["left_out"])
    targets = listed([repr(name) for name in about["targets"]])
    if about["task"]:
        say(f"Without --target, train predicts {targets}, by {about['task']}.")
    else:
        say(f"The last column, {targets}, cannot be predicted. Give train another with --target.")


def _inspect_model(file: Path, json: bool) -> None:
    from bpnn.cli.describing import print_networks, print_record
    from bpnn.storage.loading import load_bare
    from bpnn.storage.model_file import read_model, reporting_damage
    from bpnn.tabular.model import TableModel
    from bpnn.workflow.result import model_summary

    model, (kind, _, arrays) = load_bare(file), read_model(file)
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    if not isinstance(model, TableModel):
        if json:
            print_json({"kind": kind, "arrays": shapes})
        else:
            say(f"{file} holds a {type(model).__name__}. Open it in Python with bpnn.load.")
            print_rows(["array", "shape"], ([name, tuple(shape)] for name, shape in shapes.items()))
        return
    with reporting_damage(file):  # loading does not check the record, as predictions do not use it
        about = model_summary(model)
        if json:
            print_json({"kind": kind, **about, "arrays": shapes})
            return
        say(f"{file} holds a {model.task} model of {listed([repr(name) for name in about['targets']])}.")
        for name, labels in about["classes"].items():
            say(f"Classes of {name!r}: {listed([repr(label) for label in labels], most=30)}")
        print_networks(model)
        print_record(model.record)
