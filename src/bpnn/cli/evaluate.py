"""`bpnn evaluate`: a saved model's figures on a table that has the targets."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from bpnn.cli import options
from bpnn.cli.printing import note, print_figures, print_json, say
from bpnn.support.files import check_outputs
from bpnn.support.wording import counted

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    model_file: options.ModelFile,
    file: options.TableFile,
    report: options.Report = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    json: options.Json = False,
) -> None:
    """Measure a model on a table that has the true answers."""
    from bpnn.cli.matching import Answers, ModelInput, load_table_model
    from bpnn.inspection.assessment import assess_on
    from bpnn.reporting.networks import kinds_in
    from bpnn.storage.model_file import reporting_damage
    from bpnn.support.prefetch import prefetch
    from bpnn.tables.sampling import RowSample
    from bpnn.tabular.metrics import measure_blocks

    check_outputs([report], [model_file, file])
    model = load_table_model(model_file)
    reading = options.Reading(sheet, encoding, header, decimal, date_order)
    blocks, answers, sample = (
        ModelInput(model, file, reading, targets=True),
        Answers(model.targets),
        RowSample(),
    )
    notes: list[str] = []

    def frames() -> "Iterator[pd.DataFrame]":
        for matched in coming:
            sample.add(frame := answers.rows_of(matched))
            yield frame
        notes.extend(blocks.notes + answers.notes(matched))

    with closing(prefetch(blocks)) as coming:
        figures = measure_blocks(model, frames())
    frame, rows = sample.frame(), counted(figures["rows"], "row")
    some = f"{len(frame):,} of the {rows}, drawn at random" if len(frame) < figures["rows"] else ""
    if figures["rows"] == model.record.get("rows"):
        notes.insert(
            0,
            "This table is as long as the one that the model was made from. If it is the same, the figures "
            "flatter the model; `bpnn inspect` shows those of its test rows.",
        )
    if some and report:
        notes.append(f"The report shows {some}.")
    for line in notes:
        note(line)
    assessment = assess_on(model, [column.name for column in model.columns], frame)
    baselines = assessment.baselines
    if report:
        from bpnn.reporting.page import write_page

        with reporting_damage(model_file):  # loading does not check the record
            kinds = kinds_in(model)
        write_page(report, assessment, kinds, {"split": {"method": "given", "file": file.name}}, notes=notes)
    if json:
        counts = {"rows": figures["rows"], "rows_without_target": len(answers.lacking)}
        print_json({"task": model.task, **counts, "test": figures, "baselines": baselines, "notes": notes})
        return
    say(f"Figures on {rows} of {file}:")
    print_figures(figures, baselines)
    if baselines:
        say(f"The linear model and the constant guess were cross-validated on {some or 'these rows'}.")
    if report:
        say(f"Wrote {report}.")
