"""`bpnn predict`: a table's rows, with a saved model's answers beside them."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bpnn.cli.options import Json, ModelFile, TableFile, options_of
from bpnn.cli.printing import note
from bpnn.support.files import check_not_input
from bpnn.support.wording import counted
from bpnn.workflow import api
from bpnn.workflow.options import READING


@options_of(api.evaluate, *READING)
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
    json: Json = False,
    **reading: Any,
) -> None:
    """Add a model's predictions to a table's rows.

    Each target gets a column predicted_<target>, and each class a column of its probability.
    With --interval, each quantity also gets lower_<target> and upper_<target>.
    """
    from bpnn.storage.loading import load_table_model
    from bpnn.workflow.prediction import predict_file

    check_not_input(out, model_file)
    result = predict_file(load_table_model(model_file), file, out, interval, json and out is None, **reading)
    for line in result["notes"]:
        note(line)
    if out is not None:
        note(f"Wrote {counted(result['rows'], 'row')} to {out}.")
    if json:
        print(dumps(result))  # json's fast encoder cannot indent
