"""Choosing a hidden size and a solver by cross-validation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bpnn.errors import BpnnError, DivergenceError, SettingError
from bpnn.inspection.baselines import Constant
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.tabular import Settings
from bpnn.tabular.fitting import fit_rows
from bpnn.tabular.metrics import error_of, truths_of
from bpnn.tabular.model import TableModel
from bpnn.tabular.preprocessing.features import width_of
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.tabular.targets import TASKS, ClassificationTarget
from bpnn.training.workers import on_all_cores
from bpnn.workflow.splits import Part, Split

SIZES = ((1,), (2,), (4,), (8,), (16,), (32,), (32, 32))
SOLVERS = ("lm", "br", "lbfgs", "adam")
# Multiply-adds of one iteration, past which a solver is tried only if it is asked for.
AFFORDABLE = {"lm": 1e8, "br": 1e7, "lbfgs": 5e6}
ROW_WORK = 200  # what a row costs beside its weights
LARGE_SIZES, ROWS_FOR_LARGE = ((64, 64), (128, 128)), 2000
RESTARTS, MOST_ROWS_FOR_RESTARTS = 3, 10_000  # on more rows, starts end much alike
MOST_FITS = 100_000


class Outcome(NamedTuple):
    settings: Settings  # of the chosen network
    fold_models: list[TableModel]  # the same
    record: dict[str, Any]


def candidates(
    frame: pd.DataFrame,
    tasks: Mapping[str, str],
    settings: Settings,
    sizes: Sequence[Sequence[int]] | None,
    solvers: Sequence[str] | None,
    restarts: int | None = None,
) -> list[Settings]:
    """Pair each size with each solver or, if none is named, with those that are quick at that size."""
    n_inputs = width_of(learn_inputs(frame.drop(columns=list(tasks))).features)
    n_outputs = sum(TASKS[task].learn(frame[name]).width for name, task in tasks.items())

    if restarts is None:
        restarts = RESTARTS if len(frame) <= MOST_ROWS_FOR_RESTARTS else 1

    def affordable(solver: str, hidden: Sequence[int]) -> bool:
        layers = [n_inputs, *hidden, n_outputs]
        weights, residuals = int(np.dot(np.add(layers[:-1], 1), layers[1:])), len(frame) * n_outputs
        work = len(frame) * (weights + ROW_WORK)
        if solver in ("lm", "br"):
            work += weights * residuals * min(weights, residuals)
        return work <= AFFORDABLE.get(solver, math.inf)

    return [
        replace(settings, hidden=list(hidden), solver=solver, restarts=restarts)
        for hidden in sizes or SIZES + LARGE_SIZES * (len(frame) >= ROWS_FOR_LARGE)
        for solver in solvers or [solver for solver in SOLVERS if affordable(solver, hidden)]
    ]


def search(
    split: Split,
    tasks: Mapping[str, str],
    tried: Sequence[Settings],
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Choose the network with the fewest weights whose error is within one standard error of the best's.

    All are scored on the same folds: by RMSE or log loss, or for several targets by the mean of those,
    each relative to a constant guess's.
    """
    if (count := len(tried) * len(split.parts) * tried[0].restarts) > MOST_FITS:
        raise SettingError(f"That is {count:,} fits; the limit is {MOST_FITS:,}. Try fewer sizes or folds.")
    jobs = [partial(_fit, split.frame, part, tasks, each) for each in tried for part in split.parts]
    # The largest go first, so that the cores finish together.
    fitted = on_all_cores(jobs[::-1], progress, tried[0].device)[::-1]

    targets = [TASKS[task].learn(split.frame[name]) for name, task in tasks.items()]
    scales = [1.0]
    measure = "log loss" if isinstance(targets[0], ClassificationTarget) else "RMSE"
    if len(targets) > 1:
        guesses = Constant(split.frame, targets).estimates(split.frame)
        scales, measure = list(map(error_of, truths_of(targets, split.frame), guesses)), "relative error"

    rows, models, folds = [], [], len(split.parts)
    for index, each in enumerate(tried):
        own = fitted[index * folds : (index + 1) * folds]
        row: dict[str, Any] = {"hidden": each.hidden, "solver": each.solver}
        models.append([model for model in own if isinstance(model, TableModel)])
        if len(models[-1]) < folds:
            failure = next(str(error) for error in own if isinstance(error, BpnnError))
            rows.append(row | dict.fromkeys(("weights", "error", "standard_error")) | {"failure": failure})
        else:
            rows.append(
                row
                | _scores(EvaluationSet.of(targets, [], models[-1], [p.scored for p in split.parts]), scales)
            )
            rows[-1]["weights"] = max(
                sum(m.network.architecture.n_parameters for m in f.members) for f in models[-1]
            )
    if all("failure" in row for row in rows):
        raise SettingError(f"No network could be trained. {rows[0]['failure']}")
    best, chosen, threshold = smallest_within_one_standard_error(rows)
    record = {"measure": measure, "folds": folds, "restarts": tried[0].restarts, "candidates": rows}
    return Outcome(
        tried[chosen], models[chosen], record | {"best": best, "chosen": chosen, "threshold": threshold}
    )


def _fit(
    frame: pd.DataFrame, part: Part, tasks: Mapping[str, str], settings: Settings
) -> TableModel | BpnnError:
    try:
        return fit_rows(frame, part.training, tasks, settings)
    except (DivergenceError, SettingError) as error:  # this network's fault, so the others go on
        return error


def _scores(trial: EvaluationSet, scales: Sequence[float]) -> dict[str, Any]:
    by_target = list(zip(trial.truths, trial.estimates, scales, strict=True))
    errors = [
        np.mean(
            [error_of(truth[rows], estimate[rows]) / (scale or 1.0) for truth, estimate, scale in by_target]
        )
        for rows in (trial.model_of == fold for fold in range(len(trial.models)))
    ]
    size = max(errors) or 1.0  # so that no square overflows
    spread = size * np.std(np.divide(errors, size), ddof=1) / math.sqrt(len(errors))
    shown: dict[str, Any] = {key: trial.figures[key] for key in ("r2", "accuracy") if key in trial.figures}
    return {"error": float(np.mean(errors)), "standard_error": float(spread), **shown}


def smallest_within_one_standard_error(rows: Sequence[Mapping[str, Any]]) -> tuple[int, int, float]:
    """Return the indices of the best and of the chosen, and the error that the chosen had to reach."""
    usable = [index for index, row in enumerate(rows) if row["error"] is not None]
    best = min(usable, key=lambda index: rows[index]["error"])
    threshold = rows[best]["error"] + rows[best]["standard_error"]
    near = [index for index in usable if rows[index]["error"] <= threshold]
    return best, min(near, key=lambda index: (rows[index]["weights"], rows[index]["error"])), threshold


def larger_may_be_better(record: Mapping[str, Any]) -> bool:
    """Tell whether the best of the sizes that a search compared is the largest."""
    sizes = [row["weights"] for row in record["candidates"] if row["error"] is not None]
    return min(sizes) < max(sizes) == record["candidates"][record["best"]]["weights"]
