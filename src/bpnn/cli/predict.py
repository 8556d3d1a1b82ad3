"""`bpnn predict`: a table's rows, with a saved model's answers beside them."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bpnn.cli.json_columns import JsonColumns
from bpnn.cli.options import DateOrder, Decimal, Encoding, Header, Json, ModelFile, Reading, Sheet, TableFile
from bpnn.cli.printing import note
from bpnn.support.files import check_not_input
from bpnn.support.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from bpnn.tables import Table
    from bpnn.tabular.model import TableModel


def predict(
    model_file: ModelFile,
    file: TableFile,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file.  [default: CSV on stdout]"),
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add bounds that hold this share of true values, such as 0.9."),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    json: Json = False,
) -> None:
    """Add a model's predictions to a table's rows.

    Each target gets a column predicted_<target>, and each class a column of its probability.
    With --interval, each quantity also gets lower_<target> and upper_<target>.
    """
    from bpnn.cli.matching import ModelInput, load_table_model
    from bpnn.support.prefetch import prefetch
    from bpnn.tables.writing import check_length, check_output, write_with

    if out is not None:
        check_not_input(out, model_file)
        check_output(out, file)
    model = load_table_model(model_file)
    margins = {} if interval is None else model.margins(interval)
    blocks = ModelInput(model, file, Reading(sheet, encoding, header, decimal, date_order), targets=False)
    if out is not None:
        check_length(out, file, lambda: (matched.table for matched in blocks))
    n_rows = 0

    def answered() -> "Generator[tuple[Table, pd.DataFrame], None, None]":
        nonlocal n_rows
        with closing(prefetch(blocks)) as coming:
            for matched in coming:
                n_rows += len(matched.table.frame)
                yield matched.table, _answers(model, matched.renamed(matched.table.frame), margins)
        for line in blocks.notes:
            note(line)

    with closing(answered()) as pairs, JsonColumns() as predictions:
        if out is not None or not json:
            write_with(pairs, out)
        else:
            for _, added in pairs:
                predictions.add({str(name): cells.tolist() for name, cells in added.items()})
        if out is not None:
            note(f"Wrote {counted(n_rows, 'row')} to {out}.")
        if json:
            where = {"predictions": predictions.stand_ins()} if out is None else {"out": str(out)}
            predictions.print({"task": model.task, "rows": n_rows, **where, "notes": blocks.notes})


def _answers(model: "TableModel", frame: "pd.DataFrame", margins: dict[str, float]) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    from bpnn.tabular.targets import ClassificationTarget

    predictions, bounds, probabilities = [], [], []
    for target, estimate in zip(model.targets, model.estimates(frame), strict=True):
        if isinstance(target, ClassificationTarget):
            # Whole numbers stay numbers, so that in a workbook they equal the user's own cells.
            plain = all(
                type(a) is int and str(a) == b for a, b in zip(target.labels, target.spellings, strict=True)
            )
            for spelling, column in zip(target.spellings, estimate.T, strict=True):
                probabilities.append(pd.Series(column, name=f"probability_{target.name}_{spelling}"))
            estimate = np.array(target.labels if plain else target.spellings)[estimate.argmax(axis=1)]
        predictions.append(pd.Series(estimate, name=f"predicted_{target.name}"))
        if target.name in margins:
            for side, sign in (("lower", -1), ("upper", 1)):
                bounds.append(pd.Series(estimate + sign * margins[target.name], name=f"{side}_{target.name}"))
    return pd.concat(predictions + bounds + probabilities, axis="columns")
