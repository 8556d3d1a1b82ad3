"""`bpnn export`: a saved model in a form that runs without bpnn."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bpnn.cli.options import Json, ModelFile
from bpnn.cli.printing import note, print_json
from bpnn.errors import SettingError
from bpnn.exporting import FORMATS, choose_format, render, write
from bpnn.support.files import check_not_input
from bpnn.support.wording import counted


def export(
    model_file: ModelFile,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help=f"{', '.join(FORMATS)}.  [default: by the end of --out]")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The file to write. A .tex file gets the formula as LaTeX.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a model as ONNX, code, a workbook or equations.

    The preprocessing is inside, so raw inputs give predictions in the original units. matlab, xlsx and
    formula need a single plain network, such as `bpnn train --hidden 10` gives. Without --out, formula is
    printed.
    """
    from bpnn.exporting.describing import describe
    from bpnn.storage.loading import load_bare

    to = choose_format(out, to)
    if out is None and (to != "formula" or json):
        raise SettingError("Name the file to write with --out FILE.")
    check_not_input(out, model_file)
    model = describe(load_bare(model_file))
    if out is None:
        print(render(model, Path(), to), end="")
        return
    write(model, out, to)
    notes = []
    if to == "onnx" and model.too_fine_for_float32:
        from bpnn.exporting.onnx_graph import input_type

        notes.append(input_type(model))
    ends = f"{counted(model.inputs.size, 'input')} to {counted(model.result.size, 'output')}"
    for line in (f"Wrote {out}: {ends}. The file says what each means.", *notes):
        note(line)
    if json:
        inputs = [column.name for column in model.columns]
        print_json(
            {"to": to, "out": str(out), "inputs": inputs, "outputs": model.result.size, "notes": notes}
        )
