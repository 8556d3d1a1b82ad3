"""A model's answers for a file, as the columns that `bpnn predict` adds, a block of rows at a time."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bpnn.support.prefetch import prefetch
from bpnn.tables import Table, check_length, check_output, write_with
from bpnn.tabular.matching import Matcher
from bpnn.tabular.model import TableModel
from bpnn.tabular.targets import ClassificationTarget


def predict_file(
    model: TableModel, file: Path, out: Path | None, interval: float | None, collect: bool, **reading: Any
) -> dict[str, Any]:
    """Write the rows and their answers to `out` or to stdout or, with `collect`, return the answers."""
    matcher = Matcher.of(model)
    if interval is not None:
        model.check_coverage(interval)
    if out is not None:
        check_output(out, file)
        check_length(
            out, file, lambda: (b.table for b in Matcher.of(model).blocks(file, **reading) if b.table)
        )

    def answered() -> Generator[tuple[Table, pd.DataFrame], None, None]:
        with closing(prefetch(matcher.blocks(file, **reading))) as blocks:
            for frame, table in blocks:
                assert table
                yield table, _added_columns(model, frame, interval)

    where: dict[str, Any] = {"out": str(out)}
    with closing(answered()) as blocks:
        if collect:  # JSON has no infinity
            added = pd.concat(answers for _, answers in blocks).replace([np.inf, -np.inf, np.nan], None)
            where = {"predictions": {name: cells.tolist() for name, cells in added.items()}}
        else:
            write_with(blocks, out)
    return {"task": model.task, "rows": matcher.n_rows, **where, "notes": matcher.notes}


def _added_columns(model: TableModel, frame: pd.DataFrame, interval: float | None) -> pd.DataFrame:
    predictions, bounds, probabilities = [], [], []
    for target, estimate in zip(model.targets, estimates := model.estimates(frame), strict=True):
        if isinstance(target, ClassificationTarget):
            # Whole numbers stay numbers, so that in a workbook they equal the user's own cells.
            plain = all(
                type(a) is int and str(a) == b for a, b in zip(target.labels, target.spellings, strict=True)
            )
            for spelling, column in zip(target.spellings, estimate.T, strict=True):
                probabilities.append(pd.Series(column, name=f"probability_{target.name}_{spelling}"))
            estimate = np.array(target.labels if plain else target.spellings)[estimate.argmax(axis=1)]
        predictions.append(pd.Series(estimate, name=f"predicted_{target.name}"))
    if interval is not None:
        for target, own in zip(model.quantities, model.bounds(frame, estimates, interval).T, strict=True):
            bounds += [
                pd.Series(own[:, j], name=f"{side}_{target.name}")
                for j, side in enumerate(("lower", "upper"))
            ]
    return pd.concat(predictions + bounds + probabilities, axis="columns")
