"""`bpnn inspect`: how a table is read, or what a model holds."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from bpnn.cli.options import Categorical, DateOrder, Decimal, Encoding, Header, Json, Reading, Sheet
from bpnn.cli.printing import print_json, print_rows, say
from bpnn.errors import DataError
from bpnn.support.wording import counted

if TYPE_CHECKING:
    from bpnn.tables import Table


def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="A table, a folder of tables, or a model.")],
    categorical: Categorical = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    json: Json = False,
) -> None:
    """Show how a table is read, or what a model holds."""
    from bpnn.cli.choosing import blocks_for_training
    from bpnn.storage.model_file import starts_like_model
    from bpnn.tables import read_blocks

    if file.suffix.lower() == ".bpnn" or (file.is_file() and starts_like_model(file)):
        _inspect_model(file, json)
        return
    reading = Reading(sheet, encoding, header, decimal, date_order)
    about = _about_table(blocks_for_training(partial(read_blocks, file), reading, categorical), categorical)
    if json:
        print_json(about)
    else:
        _print_table(file, about)


def _about_table(blocks: "Iterable[Table]", categorical: list[str] | None) -> dict[str, Any]:
    """Rows, gaps and ranges are those of all blocks. The rest is judged from a sample, if they are many."""
    from bpnn.cli.choosing import columns_named, default_targets, guess_tasks
    from bpnn.tables.sampling import RowSample
    from bpnn.tables.wording import listed
    from bpnn.tabular.preprocessing.learning import learn_inputs
    from bpnn.workflow.identifiers import RUNNING, identifiers

    sample, gaps, ends = RowSample(), Counter[str](), dict[str, tuple[Any, Any]]()
    for table in blocks:
        if not sample.n_seen:
            targets, keep = default_targets(table), columns_named(table, categorical)
            ids = identifiers(table.frame.drop(columns=[*targets, *table.problems]), keep)
            running = [name for name, why in ids.items() if why == RUNNING]  # which no sample shows
        sample.add(table.frame)
        for name, kind in table.kinds.items():
            cells = table.frame[name].dropna()
            gaps[name] += len(table.frame) - len(cells)
            if kind != "text" and len(cells):
                low, high = ends.get(name, (cells.iloc[0],) * 2)
                ends[name] = min(low, cells.min()), max(high, cells.max())
    frame = sample.frame()
    inputs = frame.drop(columns=[*targets, *table.problems])
    left_out = identifiers(inputs, keep) | {name: RUNNING for name in running if name in inputs}
    left_out |= learn_inputs(inputs.drop(columns=list(left_out))).left_out
    columns = []
    for name, kind in table.kinds.items():
        if name in ends:
            values = " to ".join(_end_in_words(end, kind) for end in ends[name])
        else:
            values = listed([repr(label[:20]) for label in frame[name].value_counts().index[:3]])
        counts = {"gaps": gaps[name], "distinct": frame[name].nunique()}
        columns.append({"name": name, "kind": kind, **counts, "values": values})
    task, answered = None, frame[targets].dropna()
    with suppress(DataError):
        table.check(targets)
        task = guess_tasks(table, answered, None)[targets[-1]].task if len(answered) else None
    notes = list(table.notes)
    if len(frame) < sample.n_seen:
        notes.append(f"Distinct values and the commonest labels are those of {len(frame):,} random rows.")
    return {
        "rows": sample.n_seen,
        "has_header": table.has_header,
        "columns": columns,
        "left_out": left_out,
        "targets": targets,
        "task": task,
        "notes": notes,
        "problems": table.problems,
    }


def _end_in_words(end: Any, kind: str) -> str:
    if kind == "date":
        return str(end).removesuffix(" 00:00:00")
    return f"{end:,.0f}" if 1e6 <= abs(end) < 1e12 else f"{end:.6g}"


def _print_table(file: Path, about: dict[str, Any]) -> None:
    from bpnn.cli.describing import print_left_out
    from bpnn.tables.wording import listed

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
    from bpnn.cli.describing import print_networks, print_record, summary
    from bpnn.storage.loading import load
    from bpnn.storage.model_file import read_model, reporting_damage
    from bpnn.tables.wording import listed
    from bpnn.tabular.model import TableModel

    loaded, (kind, _, arrays) = load(file), read_model(file)
    model = getattr(loaded, "model_", loaded)  # a Classifier or Regressor holds one
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    if not isinstance(model, TableModel):
        if json:
            print_json({"kind": kind, "arrays": shapes})
        else:
            say(f"{file} holds a {type(model).__name__}. Open it in Python with bpnn.load.")
            print_rows(["array", "shape"], ([name, tuple(shape)] for name, shape in shapes.items()))
        return
    with reporting_damage(file):  # loading does not check the record, as predictions do not use it
        about = summary(model)
        if json:
            print_json({"kind": kind, **about, "arrays": shapes})
            return
        say(f"{file} holds a {model.task} model of {listed([repr(name) for name in about['targets']])}.")
        for name, labels in about["classes"].items():
            say(f"Classes of {name!r}: {listed([repr(label) for label in labels], most=30)}")
        print_networks(model)
        print_record(model.record)
