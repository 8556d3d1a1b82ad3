"""Telling a target of classes from a quantity. Whole numbers are in doubt: 0-9 may be digits or counts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bpnn.errors import DataError
from bpnn.support.arrays import Array
from bpnn.tables import Table
from bpnn.tabular.preprocessing.columns import as_floats, kind_of, name_words

_CLASS_WORDS = {"class", "label", "category", "type", "species", "digit", "cluster", "类别", "分类", "标签"}
_QUANTITY_WORDS = {"count", "cnt", "score", "rating", "age", "amount", "quantity", "total", "price"}


class Guess(NamedTuple):
    task: str
    reason: str


def guess_task(cells: pd.Series) -> Guess:
    """Judge a target without gaps."""
    if kind_of(cells) != "number":
        return Guess("classification", "it holds labels")
    values, counts = np.unique(cells if cells.dtype == np.int64 else as_floats(cells), return_counts=True)
    words = name_words(str(cells.name))
    if len(values) == 2 < len(cells):
        return Guess("classification", "it has only two values")
    if (values % 1).any():
        return Guess("regression", "it holds fractions")
    if len(cells) < 2 * len(values):
        return Guess("regression", "its values seldom repeat")
    if not _QUANTITY_WORDS.isdisjoint(words):
        return Guess("regression", "it is named like a quantity")
    if not _CLASS_WORDS.isdisjoint(words):
        return Guess("classification", "it holds whole numbers and is named like a class")
    if len(values) == 3:
        return Guess("classification", "it has only three values")
    span = f"{len(values):,} whole numbers from {values[0]:.0f} to {values[-1]:.0f}"
    numbered = values[0] in (0, 1) and values[-1] <= len(values) + 1  # one code may be unused
    few = len(values) <= 10 or (len(values) <= 50 and counts.min() >= max(5, counts.max() / 2))
    if numbered and few and not _tails_off(counts):
        return Guess("classification", f"its {span} look like class codes")
    return Guess("regression", f"its {span} look like counts or scores")


def _tails_off(counts: Array) -> bool:
    """Whether the counts fall away from one peak, within chance, as a measurement's do and codes' do not."""
    peak = int(counts.argmax())
    if len(counts) < 5 or min(counts[0], counts[-1]) > counts[peak] / 4:
        return False
    sides = (np.sqrt(counts[peak:]), np.sqrt(counts[peak::-1]))  # a count's root has a deviation of 1/2
    return all((side <= np.minimum.accumulate(side) + 1.5).all() for side in sides)


def guess_tasks(table: Table, targets: pd.DataFrame, task: str | None) -> dict[str, Guess]:
    tasks = {}
    for name in targets.columns:
        cells, kind = targets[name], table.kinds[name]
        distinct, first = cells.nunique(), str(cells.iloc[0])
        if kind == "date":
            raise DataError(f"The target {name!r} holds dates. Choose numbers or labels with --target.")
        if distinct == 1:
            raise DataError(
                f"The target {name!r} is {first!r} in every row of {table.path}, so there is nothing to "
                "learn. Add rows, or choose another column with --target."
            )
        if kind == "text" and task == "regression":
            row = int(table.frame[name].notna().argmax())
            raise DataError(
                f"{table.where(row, name)}: {first!r} is a label, but regression needs numbers. "
                "Leave out --task, or choose another column with --target."
            )
        if kind == "text" and task is None and distinct > max(50, len(cells) / 2):
            raise DataError(
                f"The target {name!r} has {distinct:,} different texts in {len(cells):,} rows, such as "
                f"{first[:40]!r}, so it looks like ids or free text. Choose another column with --target, "
                "or insist with --task classification."
            )
        tasks[name] = Guess(task, "--task says so") if task else guess_task(cells)
    numeric = [name for name in tasks if table.kinds[name] == "number"]
    if any(tasks[name].task == "regression" for name in numeric):
        doubtful = [name for name in numeric if tasks[name].task != "regression"]
        tasks |= dict.fromkeys(doubtful, Guess("regression", "it holds numbers, like another target"))
    return tasks


def task_in_words(table: Table, name: str, guess: Guess, asked: bool) -> str:
    words = f"Target {name!r}: {guess.task}, since {guess.reason}."
    if asked or table.kinds[name] != "number" or guess.reason == "it holds fractions":
        return words
    return f"{words} --task {'regression' if guess.task != 'regression' else 'classification'} overrules."
