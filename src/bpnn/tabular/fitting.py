"""Fitting a TableModel: learn the preprocessing from the rows given, then train its networks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.errors import DataError
from bpnn.solvers import FULL_BATCH_SOLVERS
from bpnn.storage.model_file import Description
from bpnn.streaming.local import LocalTable
from bpnn.streaming.sample import sample_size
from bpnn.streaming.table import LargeTable, is_too_large_to_hold
from bpnn.support.arrays import Array
from bpnn.tabular import Settings
from bpnn.tabular.best_so_far import Draft, untrained
from bpnn.tabular.calibration import calibrated
from bpnn.tabular.ensemble.training import fit_blend
from bpnn.tabular.full_dataset import Bulk
from bpnn.tabular.model import Member, Source, TableModel
from bpnn.tabular.preprocessing.columns import Column, as_matrix, with_columns
from bpnn.tabular.preprocessing.features import Feature, width_of
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.tabular.problem import Problem, Solution
from bpnn.tabular.runs import Budget, Progress
from bpnn.tabular.single_network import fit_plain
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target
from bpnn.tabular.training_data import Weighted, counted_rows, from_frame, from_large_table, thinned

FARTHEST = 1e12  # standard deviations; the square of a larger error could overflow float32


class _Solved(NamedTuple):
    group: list[int]  # the targets' numbers
    targets: Sequence[Target]
    solution: Solution


def fit_table_model(
    table: pd.DataFrame | LargeTable,
    tasks: Mapping[str, str],
    settings: Settings,
    progress: Progress | None = None,
    *,
    weight: Array | None = None,
    validation: Weighted | None = None,
    draft: Draft[TableModel] | None = None,
) -> TableModel:
    """Learn the columns that `tasks` names, which must have no gaps, from all the other columns.

    Quantities share their networks, and each target of classes has its own. `validation` rows take the place
    of those that would be held out. `progress` is called from several threads. A large table carries
    its own weights. `draft` gives the best model so far, during the fit or after an interrupt.
    """
    budget = _budget(settings, progress)
    rows, targets, large = (
        from_frame(table, weight, tasks)
        if isinstance(table, pd.DataFrame)
        else from_large_table(table, tasks)
    )
    columns, features, left_out = learn_inputs(
        rows.frame.drop(columns=list(tasks)), large.tallies if large else None
    )
    if not columns:
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in list(left_out.items())[:5])
        raise DataError(f"No column is left to learn from.{reasons} Add a column whose values vary.")
    if isinstance(table, pd.DataFrame) and _would_outgrow_memory(table, features):
        blocks = LocalTable.over(with_columns(table), weight)
        return fit_table_model(blocks, tasks, settings, progress, validation=validation, draft=draft)
    if large and not large.sample.is_whole:
        rows, large = thinned(rows, large, width_of(features))
    parts, frame = [rows, *([counted_rows(validation, tasks)] if validation else [])], rows.frame
    matrix = _joined([as_matrix(columns, part.frame) for part in parts])
    weight = None
    if any(part.weight is not None for part in parts):
        weight = _joined([np.ones(len(rows)) if own is None else own for rows, own in parts])

    bulk = Bulk(large.table, large.sample, columns, large.mean_weight) if large else None
    n_beyond = int(large.sample.counts.sum()) - len(frame) if large else 0

    groups, problems, solved = _groups(targets), [], list[_Solved]()
    for group in groups:
        own = [targets[index] for index in group]
        Y = np.column_stack([_joined([_encoded(target, part.frame) for part in parts]) for target in own])
        problems.append(Problem(matrix, features, own, Y, weight, len(frame), n_beyond))
    drafts, source = [Draft[Solution]() for _ in groups], Source(list(frame.columns))

    def settled(number: int, solution: Solution) -> _Solved:
        problem = problems[number]
        # A plain network's probabilities stay its own outputs, so that they can be checked by hand.
        is_raw = settings.is_plain and problem.classes is not None
        return _Solved(groups[number], problem.targets if is_raw else calibrated(problem, solution), solution)

    def so_far() -> TableModel | None:
        known, record = solved[:], dict[str, object](seed=settings.seed, left_out=left_out)
        if (turn := len(known)) < len(groups):
            if solution := drafts[turn].make():
                known.append(settled(turn, solution))
            if not known:
                return None
            record["interrupted"] = {"untrained": [targets[index].name for [index] in groups[len(known) :]]}
            known += [settled(n, untrained(problems[n])) for n in range(len(known), len(groups))]
        return _assembled(columns, known, source, record)

    draft, rng = draft or Draft(), RandomState(settings.seed)
    draft.maker = so_far
    for number, problem in enumerate(problems):
        own_budget = budget.part(1 / (len(groups) - number))
        if settings.is_plain:
            solution = fit_plain(problem, settings, rng, own_budget, drafts[number], bulk)
        else:
            solution = fit_blend(problem, rng, own_budget, drafts[number], bulk)
        solved.append(settled(number, solution))
    model = so_far()
    assert model
    draft.maker = lambda: model
    return model


def _would_outgrow_memory(frame: pd.DataFrame, features: Sequence[Feature]) -> bool:
    """Levels of text can make a table that fits into float32 inputs that do not."""
    n_rows, n_columns = frame.shape
    return n_rows > sample_size(n_columns) and is_too_large_to_hold(4 * n_rows * width_of(features))


def _budget(settings: Settings, progress: Progress | None) -> Budget:
    if settings.max_time and (not settings.is_plain or settings.solver in FULL_BATCH_SOLVERS):
        import_module("scipy.optimize")  # or this would use up the time of a process's first model
    journals = settings.checkpoint.journals() if settings.checkpoint else None
    budget = Budget(
        settings.n_jobs, math.inf, progress, settings.precision == "bf16", settings.device, journals
    )
    return replace(budget, deadline=budget.now() + (settings.max_time or math.inf))


def _assembled(
    columns: Sequence[Column], solved: Sequence[_Solved], source: Source, record: Description
) -> TableModel:
    members, records, targets = [], [], dict[int, Target]()
    encodings: list[Sequence[Feature]] = []
    for group, own, solution in solved:
        targets.update(zip(group, own, strict=True))
        for network, encoding, blend, own_record in solution.members:
            if encoding not in encodings:
                encodings.append(encoding)
            members.append(Member(network, encodings.index(encoding), group, blend))
            records.append(own_record)
    ordered = [targets[index] for index in sorted(targets)]
    return TableModel(columns, encodings, members, ordered, source, record | {"networks": records})


def _groups(targets: Sequence[Target]) -> list[list[int]]:
    quantities = [index for index, target in enumerate(targets) if isinstance(target, RegressionTarget)]
    alone = [[index] for index in range(len(targets)) if index not in quantities]
    return [quantities, *alone] if quantities else alone


def _encoded(target: Target, frame: pd.DataFrame) -> Array:
    with np.errstate(over="ignore"):
        codes = target.encode(frame[target.name])
    if isinstance(target, RegressionTarget) and abs(codes).max() > FARTHEST:
        raise DataError(
            f"The validation rows have the value {frame[target.name].iloc[abs(codes).argmax()]} for "
            f"{target.name!r}, whose training values are around {target.centre:.3g}. That is too far off to "
            "measure an error against: correct it, or leave out its row."
        )
    if isinstance(target, ClassificationTarget) and codes.min() < 0:
        raise DataError(
            f"The validation rows have the class {str(frame[target.name].iloc[codes.argmin()])!r}, "
            "which no training row has. Leave out its rows, or train on some of them."
        )
    return codes


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def fit_rows(frame: pd.DataFrame, rows: Array, tasks: Mapping[str, str], settings: Settings) -> TableModel:
    """The rows are copied only now, so that many waiting jobs can share one frame."""
    try:
        return fit_table_model(frame.iloc[rows], tasks, settings)
    except DataError as error:
        if len(rows) == len(frame):
            raise
        raise DataError(f"One fold cannot be trained. {error} Or train with --test-fraction 0.") from None
