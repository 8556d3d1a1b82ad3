"""Choosing a hidden size and a solver by cross-validation."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bpnn.errors import BpnnError, DivergenceError, SettingError, check_choice
from bpnn.inspection.baselines import ConstantBaseline
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.solvers import SOLVERS
from bpnn.support.arrays import Array
from bpnn.support.wording import counted
from bpnn.tabular.dataset import Dataset, without_wild_rows
from bpnn.tabular.fitting import fit_fold
from bpnn.tabular.metrics import error_of, truths_of
from bpnn.tabular.model import TableModel
from bpnn.tabular.preprocessing.columns import as_text
from bpnn.tabular.preprocessing.features import width_of
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.settings import Settings
from bpnn.tabular.targets import TASKS, ClassificationTarget
from bpnn.training.executor import run_jobs
from bpnn.workflow.experiment import Experiment
from bpnn.workflow.options import Request
from bpnn.workflow.result import Result
from bpnn.workflow.roles import as_list
from bpnn.workflow.splits import Split, split_rows

SIZES = ((1,), (2,), (4,), (8,), (16,), (32,), (32, 32))
DEFAULT_SOLVERS = ("lm", "br", "lbfgs", "adam")
# Multiply-adds of one iteration, past which a solver is tried only if it is asked for.
AFFORDABLE = {"lm": 1e8, "br": 1e7, "lbfgs": 5e6}
ROW_WORK = 200  # what a row costs beside its weights
LARGE_SIZES, ROWS_FOR_LARGE = ((64, 64), (128, 128)), 2000
RESTARTS, MOST_ROWS_FOR_RESTARTS = 3, 10_000  # on more rows, starts end much alike
MOST_SIZES, MOST_FITS = 1000, 100_000


def run_search(
    request: Request, settings: Settings, sizes: Any, solvers: Any, restarts: int | None, n_folds: int
) -> Result:
    sizes, solvers = _sizes(_items(sizes)), _items(solvers)
    for name in solvers:
        check_choice("A solver", name, SOLVERS)
    if request.plot:
        check_choice("The end of --plot's name", request.plot.suffix.lower(), (".png", ".svg", ".pdf"))
    experiment = Experiment(request, settings)
    dataset, notes = experiment.split.train, experiment.notes
    inner = split_rows(dataset, settings.seed, n_folds=n_folds)
    if len(inner.folds) < 2:
        raise SettingError("No class has rows to spare, so networks cannot be compared. Use `bpnn train`.")
    tried = candidates(dataset, settings, sizes, solvers, restarts)
    networks, starts = counted(len(tried), "network"), counted(tried[0].restarts, "start")
    rows = f"{len(inner.folds)} folds of {len(dataset.frame):,} rows"
    notes.status(f"Comparing {networks} on {rows}, with {starts} each.")
    with experiment.on_cluster(), ProgressLine(request.verbose) as progress:
        record, fold_models = cross_validate(inner, tried, progress.count)
    for each in record["candidates"]:
        if "failure" in each:
            size = "x".join(map(str, each["hidden"]))
            notes.add(f"Could not train {size} with {each['solver']}. {each['failure']}")
    if larger_may_be_better(record):
        notes.add("The largest size did best, so a larger one may do better still. Try more with --sizes.")
    if experiment.split.method in ("folds", "none"):  # no row is left to test on
        experiment.split = inner
    experiment.settings = tried[record["chosen"]]
    experiment.fit(experiment.settings, with_folds=False)
    result = experiment.finish(fold_models, record)
    if request.plot:
        from bpnn.reporting.page import write_search_plot

        write_search_plot(request.plot, record)
    return result


def _items(given: Any) -> list[str]:
    """Spell Python's lists as the command line does: (16, 16) in one is 16x16."""
    texts = ("x".join(map(as_text, as_list(option))) for option in as_list(given))
    return list(dict.fromkeys(item for text in texts for item in text.replace(",", " ").split()))


def _sizes(items: list[str]) -> list[tuple[int, ...]]:
    sizes: list[tuple[int, ...]] = []
    for item in items:
        if (span := re.fullmatch(r"(\d{1,9})[-:](\d{1,9})", item)) and 0 < int(span[1]) <= int(span[2]):
            sizes += [(size,) for size in range(int(span[1]), int(span[2]) + 1)[: MOST_SIZES + 1]]
        elif re.fullmatch(r"[1-9]\d{0,8}([x×][1-9]\d{0,8})*", item):
            sizes.append(tuple(map(int, re.split("[x×]", item))))
        else:
            raise SettingError(
                f"--sizes takes sizes, ranges and layers, such as 3-10,20,16x16; got {item!r}."
            )
        if len(sizes) > MOST_SIZES:
            raise SettingError(f"--sizes may list {MOST_SIZES:,} sizes. List fewer, such as 5,10,20,40.")
    return list(dict.fromkeys(sizes))


def candidates(
    dataset: Dataset,
    settings: Settings,
    sizes: Sequence[Sequence[int]] | None,
    solvers: Sequence[str] | None,
    restarts: int | None = None,
) -> list[Settings]:
    """Pair each size with each solver or, if none is named, with those that are quick at that size."""
    frame, tasks = dataset.frame, dataset.tasks
    n_inputs = width_of(learn_inputs(frame[dataset.inputs]).features)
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
        for solver in solvers or [solver for solver in DEFAULT_SOLVERS if affordable(solver, hidden)]
    ]


def cross_validate(
    split: Split, tried: Sequence[Settings], progress: Callable[[int, int], None] | None = None
) -> tuple[dict[str, Any], list[TableModel]]:
    """Choose the network with the fewest weights whose error is within one standard error of the best's.

    All are scored on the same folds: by RMSE or log loss, or for several targets by the mean of those,
    each relative to a constant guess's. Return the record of that, and the chosen network's models.
    """
    if (count := len(tried) * len(split.folds) * tried[0].restarts) > MOST_FITS:
        raise SettingError(f"That is {count:,} fits; the limit is {MOST_FITS:,}. Try fewer sizes or folds.")
    jobs = [partial(_fit, split.train, fold.train_idx, each) for each in tried for fold in split.folds]
    # The largest go first, so that the cores finish together.
    fitted = run_jobs(jobs[::-1], progress, tried[0].device)[::-1]

    targets = [TASKS[task].learn(split.train.frame[name]) for name, task in split.train.tasks.items()]
    scales = [1.0]
    measure = "log loss" if isinstance(targets[0], ClassificationTarget) else "RMSE"
    if len(targets) > 1:
        guesses = ConstantBaseline(split.train.frame, targets).estimates(split.train.frame)
        scales = list(map(error_of, truths_of(targets, split.train.frame), guesses))
        measure = "relative error"

    rows, models, folds = [], [], len(split.folds)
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
                | _scores(
                    EvaluationSet.of(targets, [], models[-1], [*map(without_wild_rows, split.scored())]),
                    scales,
                )
            )
            rows[-1]["weights"] = max(
                sum(m.network.architecture.n_parameters for m in f.members) for f in models[-1]
            )
    if all("failure" in row for row in rows):
        raise SettingError(f"No network could be trained. {rows[0]['failure']}")
    best, chosen, threshold = smallest_within_one_standard_error(rows)
    record = {"measure": measure, "folds": folds, "restarts": tried[0].restarts, "candidates": rows}
    return record | {"best": best, "chosen": chosen, "threshold": threshold}, models[chosen]


def _fit(dataset: Dataset, train_idx: Array, settings: Settings) -> TableModel | BpnnError:
    try:
        return fit_fold(dataset, train_idx, settings)
    except (DivergenceError, SettingError) as error:  # this network's fault, so the others go on
        return error


def _scores(scored: EvaluationSet, scales: Sequence[float]) -> dict[str, Any]:
    by_target = list(zip(scored.truths, scored.estimates, scales, strict=True))
    errors = [
        np.mean(
            [error_of(truth[rows], estimate[rows]) / (scale or 1.0) for truth, estimate, scale in by_target]
        )
        for rows in (scored.model_of == fold for fold in range(len(scored.models)))
    ]
    size = max(errors) or 1.0  # so that no square overflows
    spread = size * np.std(np.divide(errors, size), ddof=1) / math.sqrt(len(errors))
    shown: dict[str, Any] = {key: scored.metrics[key] for key in ("r2", "accuracy") if key in scored.metrics}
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
