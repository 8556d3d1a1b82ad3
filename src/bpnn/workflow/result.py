"""What `train`, `search` and `evaluate` return, and the notes that they gather on the way."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.reporting.networks import kinds_in
from bpnn.support.caching import cached_property
from bpnn.support.files import PathLike, check_outputs
from bpnn.support.wording import harmless
from bpnn.tabular.model import TableModel
from bpnn.tabular.targets import ClassificationTarget

if TYPE_CHECKING:  # `bpnn inspect` needs no scikit-learn
    from bpnn.inspection.baselines import Assessment


class Notes(list[str]):
    """What was skipped or guessed. With `verbose`, each is also shown at once, on stderr."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose

    def add(self, *lines: str) -> None:
        self.extend(lines)
        self.status(*lines)

    def status(self, *lines: str) -> None:
        """Show what is going on, without keeping it."""
        for line in lines if self.verbose else ():
            print(harmless(line), file=sys.stderr, flush=True)


@dataclass(repr=False)
class Result:
    """A model with its figures.

    model: a fitted Regressor, Classifier or MixedEstimator.
    metrics: the object that the command prints with --json. `metrics["test"]` has the held-out figures.
    notes: what was skipped, retyped or guessed, in words.
    """

    model: Any
    metrics: dict[str, Any]
    notes: list[str]
    _assessment: "Assessment"  # of a sample, if the rows were many
    _scored: Callable[[], Iterable[EvaluationSet]]  # all the rows that were held out
    _record: Mapping[str, Any]  # what the report says of them
    _files: Sequence[Path] = field(default_factory=list)  # the table first; a report must not replace one

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """Each scored row's `actual` and `predicted` value of each `target`, and any class's probability.

        `row` is its label in the frame, or for a file in the frame that `read_table` gives.
        """
        parts = [self._rows_of(scored, j) for scored in self._scored() for j in range(len(scored.targets))]
        empty = pd.DataFrame(columns=["row", "target", "actual", "predicted"])
        return pd.concat(parts or [empty], ignore_index=True)

    def _rows_of(self, scored: EvaluationSet, index: int) -> pd.DataFrame:
        target, predicted, probabilities = scored.targets[index], scored.estimates[index], {}
        actual = scored.frame[target.name].to_numpy()
        if isinstance(target, ClassificationTarget):
            classes = self.model._classes[self.model.model_.class_targets.index(target)]
            probabilities = {
                f"probability_{name}": p for name, p in zip(target.spellings, predicted.T, strict=True)
            }
            truths, predicted = scored.truths[index], classes[predicted.argmax(axis=1)]
            actual = (
                classes[truths]
                if truths.min() >= 0
                else np.where(truths < 0, actual, classes[truths].astype(object))
            )
        rows = {"row": scored.frame.index.to_flat_index(), "target": target.name}
        return pd.DataFrame({**rows, "actual": actual, "predicted": predicted, **probabilities})

    def report(self, path: PathLike) -> Path:
        """Write the figures and plots to an HTML page, and return its path."""
        from bpnn.reporting.page import write_page

        check_outputs([Path(path)], self._files)
        source = self._files[0].name if self._files and "rows" in self._record else ""
        write_page(
            path, self._assessment, kinds_in(self.model.model_), self._record, source=source, notes=self.notes
        )
        return Path(path)

    def __getstate__(self) -> dict[str, Any]:
        """Rows that are read on demand cannot be pickled, so they are read now."""
        return vars(self) | {"held_out": self.held_out, "_scored": list}

    def __repr__(self) -> str:
        figures = self.metrics["test"] or self.metrics.get("validation") or {}
        shown = [
            f"{key} {figures[key]:.4g}" for key in ("r2", "rmse", "accuracy") if figures.get(key) is not None
        ]
        basis = f"{', '.join(shown)} on {figures['rows']:,} rows" if figures else "no row was held out"
        return f"<Result: {self.metrics['task']}, {basis}; {len(self.notes)} notes>"


def model_summary(model: TableModel) -> dict[str, Any]:
    """Return what --json shows of a model."""
    records = model.record.get("networks") or [{}] * len(model.members)
    return {
        "task": model.task,
        "targets": [target.name for target in model.targets],
        "classes": {target.name: list(target.spellings) for target in model.class_targets},
        "losses": {target.name: target.criterion for target in model.quantities},
        "inputs": {column.name: column.kind for column in model.columns},
        **model.record,
        "networks": [
            member.network.architecture.summary() | {k: v for k, v in record.items() if k != "curve"}
            for member, record in zip(model.members, records, strict=True)
        ],
    }


def as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    """Return it as JSON would. That has no infinity, and a figure that overflowed is as good as undefined."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)
