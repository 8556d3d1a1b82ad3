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
from bpnn.streaming.table import with_hidden
from bpnn.support.files import check_outputs
from bpnn.support.prefetch import prefetch
from bpnn.support.wording import counted
from bpnn.tables import RowSample
from bpnn.tabular.dataset import Dataset, without_wild_rows
from bpnn.tabular.matching import Matcher, looking_up
from bpnn.tabular.metrics import measure
from bpnn.tabular.model import TableModel
from bpnn.tabular.screening.wild_cells import IN_TESTING, find_wild_rows
from bpnn.workflow.options import Request
from bpnn.workflow.result import Notes, Result, as_json

_NUMBER = "\0number"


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
                sample.add(with_hidden(block.frame, _NUMBER, block.row_numbers().to_numpy()))
                yield block.frame

    every, frame, notes = measure(model, frames()), sample.frame(), Notes(request.verbose)
    if every["rows"] == model.record.get("rows"):
        notes.add(
            "This table is as long as the one that the model was made from. If it is the same, the figures "
            "flatter the model; `bpnn inspect` shows those of its test rows."
        )
    numbers, tasks = frame.pop(_NUMBER), {target.name: target.task for target in model.targets}
    mark, wild = find_wild_rows(Dataset(frame, tasks, model.source), looking_up(numbers), IN_TESTING)
    notes.add(*matcher.notes, *wild)
    if is_sample := len(frame) < every["rows"]:
        rows = counted(every["rows"], "row")
        notes.add(f"The baselines and any report are from {len(frame):,} of the {rows}, drawn at random.")
    inputs = [column.name for column in model.columns]
    assessment = assess(model, inputs, frame := without_wild_rows(mark(frame)))

    def scored_frames() -> Iterator[pd.DataFrame]:
        again = Matcher.of(model, with_targets=True).blocks(request.data, **request.reading)
        blocks = (without_wild_rows(mark(block.frame)) for block in again) if is_sample else [frame]
        return (rows for rows in blocks if len(rows))

    def held_out() -> Iterator[EvaluationSet]:
        if not is_sample:
            return iter([assessment.scored])
        return (EvaluationSet.of(model.targets, inputs, [model], [rows]) for rows in scored_frames())

    record: dict[str, Any] = {"with_wild_cells": every} if wild else {}
    metrics = {
        "task": model.task,
        "rows": every["rows"],
        "rows_without_target": len(matcher.without_target),
        "test": measure(model, scored_frames()) if wild else every,
        **record,
        "baselines": assessment.baselines,
        "notes": notes,
    }
    record["split"] = {
        "method": "given",
        "file": request.data.name if isinstance(request.data, Path) else None,
    }
    result = Result(estimator, as_json(metrics), list(notes), assessment, held_out, record, files)
    if request.report:
        result.report(request.report)
    return result
