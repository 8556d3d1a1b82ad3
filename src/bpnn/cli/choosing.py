"""From a table and the user's options to the rows, inputs, targets and tasks to train on."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bpnn.cli.options import Reading, Roles
from bpnn.errors import DataError, SettingError
from bpnn.tables import Kind, Table, read
from bpnn.tables.wording import rows_in_words
from bpnn.tabular.preprocessing.columns import as_labels
from bpnn.tabular.targets import MOST_CLASSES, ClassificationTarget, Target
from bpnn.workflow.identifiers import RUNNING, identifiers
from bpnn.workflow.tasks import Guess, guess_task


@dataclass(frozen=True)
class Choice:
    frame: pd.DataFrame  # the inputs and targets of the rows that have their targets
    tasks: dict[str, Guess]
    left_out: dict[str, str]  # column: why
    notes: list[str]

    @property
    def labelled(self) -> list[str]:
        return [name for name, guess in self.tasks.items() if guess.task == ClassificationTarget.task]


def read_for_training(path: Path, reading: Reading, categorical: Sequence[str] | None) -> Table:
    return next(blocks_for_training(lambda **how: iter([read(path, **how)]), reading, categorical))


def blocks_for_training(
    read_blocks: Callable[..., Iterator[Table]], reading: Reading, categorical: Sequence[str] | None
) -> Iterator[Table]:
    # The names are not known yet, so an option may be one name that holds commas, or several names.
    kinds: dict[str, Kind] = {
        name: "text" for option in categorical or () for name in (option, *_parts(option))
    }
    blocks = read_blocks(kinds=kinds, **reading._asdict())
    named = columns_named(first := next(blocks), categorical)
    if any(_parts(option)[1:] and option in named for option in categorical or ()):
        return read_blocks(kinds=dict.fromkeys(named, "text"), **reading._asdict())
    return itertools.chain([first], blocks)


def columns_named(table: Table, options: Sequence[str] | None) -> list[str]:
    """An option may be repeated, or list columns with commas; a name that holds a comma comes first."""
    names = []
    for option in options or ():
        try:
            names.append(table.column(option))
        except DataError:
            for part in _parts(option):
                names += table.layout.grid.variables.get(part) or [table.column(part)]
    return list(dict.fromkeys(names))


def _parts(option: str) -> list[str]:
    return [part.strip() for part in re.split("[,，]", option)]


def default_targets(table: Table, ignored: Sequence[str] = ()) -> list[str]:
    """Return the last column or, of a MAT-file's matrix of targets, all: one would give another away."""
    free = [name for name in table.frame.columns if name not in ignored]
    return [name for name in table.layout.grid.outputs if name in free] or free[-1:]


class Assigned(NamedTuple):
    targets: list[str]
    inputs: list[str]
    left_out: dict[str, str]


def assign(table: Table, roles: Roles) -> Assigned:
    """Give the columns the roles that the options ask for, and check the cells of those in use."""
    wanted, ignored = columns_named(table, roles.features), columns_named(table, roles.ignore)
    targets = columns_named(table, roles.target) or default_targets(table, ignored)
    if not targets:
        raise SettingError("--ignore names every column. Leave a target and at least one input.")
    for name in wanted + ignored:
        if name in targets or (name in wanted and name in ignored):
            role = "the target (see --target)" if name in targets else "in --ignore"
            option = "--features" if name in wanted else "--ignore"
            raise SettingError(f"Column {name!r} is in {option}, but is also {role}. Give it one role.")
    others = [name for name in table.frame.columns if name not in targets]
    left_out = {name: "not in --features" for name in others if wanted and name not in wanted}
    left_out |= dict.fromkeys(ignored, "named in --ignore")
    inputs = [name for name in others if name not in left_out]
    table.check([*targets, *inputs])
    return Assigned(targets, inputs, left_out)


def choose(
    table: Table,
    roles: Roles,
    sample: pd.DataFrame | None = None,
    labels: pd.DataFrame | None = None,
    n_rows: int = 0,
) -> Choice:
    """Of a large file, `table` is the first block, `sample` is drawn from the `n_rows` with targets, and
    `labels` are rows of the targets alone that show even their rarest values.
    """
    targets, inputs, left_out = assign(table, roles)
    keep = columns_named(table, roles.features) + columns_named(table, roles.categorical)
    ids = identifiers(table.frame[inputs], keep)
    if sample is not None:  # which judges better, but shows no row number running
        running = [n for n in ids if ids[n] == RUNNING and (np.diff(sample[n].dropna()) > 0).all()]
        ids = dict.fromkeys(running, RUNNING) | identifiers(sample[inputs], keep, n_rows)
    left_out |= ids
    if len(ids) == len(inputs):
        reasons = "".join(f" {name!r} is left out: {why}." for name, why in list(left_out.items())[:5])
        raise DataError(
            f"{table.path} has no input column beside the target.{reasons} Add one, or name it in --features."
        )
    frame, notes = rows_with(table, targets) if sample is None else (sample, [])
    frame = frame.drop(columns=list(left_out), errors="ignore")
    return Choice(frame, guess_tasks(table, pd.concat([frame[targets], labels]), roles.task), left_out, notes)


def rows_with(table: Table, targets: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have every target, and a note on the others."""
    lacking = table.frame[list(targets)].isna().any(axis="columns").to_numpy()
    if lacking.all():
        raise no_target(table, targets)
    if not lacking.any():
        return table.frame, []
    rows = rows_in_words(table.layout.row_numbers[lacking])
    return table.frame[~lacking], [lacking_in_words(lacking.sum(), len(lacking), rows)]


def lacking_in_words(n_lacking: int, n_rows: int, which: str = "") -> str:
    return f"Left out {n_lacking:,} of {n_rows:,} rows with no target{which and ': '}{which}."


def no_target(table: Table, targets: Sequence[str]) -> DataError:
    names = " and ".join(map(repr, targets))
    return DataError(f"No row of {table.path} has a value for {names}. Fill in the target.")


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


def spellings_in(table: Table, names: Iterable[str]) -> Counter[tuple[str, str, str]]:
    """Count the cells of each column, label and spelling: the reader makes 1 of 01, and True of TRUE."""
    counts: Counter[tuple[str, str, str]] = Counter()
    if few := [name for name in names if table.frame[name].nunique() <= MOST_CLASSES]:
        originals = dict(zip(table.frame.columns, table.layout.original(), strict=True))
    for name in few:
        cells = originals[name].to_pandas()
        if pd.api.types.is_string_dtype(cells):  # numbers that are stored as such have no spelling
            labels = as_labels(table.frame[name]).reset_index(drop=True)
            pairs = pd.DataFrame({"name": name, "label": labels, "text": cells.str.strip()})
            counts.update(pairs.value_counts().to_dict())  # type: ignore[arg-type]
    return counts


def as_spelled(targets: Sequence[Target], spellings: Counter[tuple[str, str, str]]) -> list[Target]:
    """Give each class the commonest spelling of its cells."""
    commonest = {(name, label): text for (name, label, text), _ in reversed(spellings.most_common())}

    def spelled(target: ClassificationTarget) -> ClassificationTarget:
        labels = as_labels(pd.Series(target.labels, dtype=object))
        own = [commonest.get((target.name, label), label) for label in labels]
        return replace(target, spellings=own) if len(set(own)) == len(own) else target

    return [spelled(target) if isinstance(target, ClassificationTarget) else target for target in targets]
