"""A finished model's figures on a table of new rows that have the true answers."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from bpnn.errors import SettingError
from bpnn.inspection.baselines import assess
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.reporting.networks import kinds_in
from bpnn.storage.loading import load_table_model
from bpnn.storage.model_file import reporting_damage
from bpnn.support.files import check_outputs
from bpnn.support.prefetch import prefetch
from bpnn.support.wording import counted
from bpnn.tables import RowSample
from bpnn.tabular.matching import Matcher
from bpnn.tabular.metrics import measure
from bpnn.tabular.model import TableModel
from bpnn.workflow.options import Request
from bpnn.workflow.result import Notes, Result, as_json


def run_evaluate(estimator: Any, request: Request) -> Result:
    model_file = Path(estimator) if isinstance(estimator, str | os.PathLike) else None
    files = [each for each in (request.data, model_file) if isinstance(each, Path)]
    check_outputs([request.report], files)
    if model_file:
        estimator = load_table_model(model_file, as_estimator=True)
        with reporting_damage(model_file):  # loading does not check the record, which a report reads
            kinds_in(estimator.model_)
    if not isinstance(model := getattr(estimator, "model_", None), TableModel):
        raise SettingError(
            "evaluate takes a fitted Regressor or Classifier, the model of a result, or their file; got "
            f"{type(estimator).__name__}."
        )
    matcher, sample = Matcher.of(model, with_targets=True, name="data"), RowSample()

    def frames() -> Iterator[pd.DataFrame]:
        with closing(prefetch(matcher.blocks(request.data, **request.reading))) as blocks:
            for block in blocks:
                sample.add(block.frame)
                yield block.frame

    figures, frame, notes = measure(model, frames()), sample.frame(), Notes(request.verbose)
    if figures["rows"] == model.record.get("rows"):
        notes.add(
            "This table is as long as the one that the model was made from. If it is the same, the figures "
            "flatter the model; `bpnn inspect` shows those of its test rows."
        )
    notes.add(*matcher.notes)
    if is_sample := len(frame) < figures["rows"]:
        rows = counted(figures["rows"], "row")
        notes.add(f"The baselines and any report are from {len(frame):,} of the {rows}, drawn at random.")
    assessment = assess(model, inputs := [column.name for column in model.columns], frame)

    def held_out() -> Iterator[EvaluationSet]:
        if not is_sample:
            yield assessment.scored
            return
        for block in Matcher.of(model, with_targets=True).blocks(request.data, **request.reading):
            if len(block.frame):
                yield EvaluationSet.of(model.targets, inputs, [model], [block.frame])

    counts = {"rows": figures["rows"], "rows_without_target": len(matcher.without_target)}
    metrics = {
        "task": model.task,
        **counts,
        "test": figures,
        "baselines": assessment.baselines,
        "notes": notes,
    }
    split = {"method": "given", "file": request.data.name if isinstance(request.data, Path) else None}
    result = Result(estimator, as_json(metrics), list(notes), assessment, held_out, {"split": split}, files)
    if request.report:
        result.report(request.report)
    return result
