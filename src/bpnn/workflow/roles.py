"""Which of a table's columns are targets, which are inputs, and which are left out."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bpnn.errors import DataError, SettingError
from bpnn.streaming.table import GROUP, with_hidden
from bpnn.tables import Table
from bpnn.tabular.preprocessing.columns import as_text
from bpnn.tabular.screening.leaks import predictions_of
from bpnn.tabular.splitter import group_keys
from bpnn.tabular.training_data import reasons
from bpnn.workflow.identifiers import RUNNING, identifiers
from bpnn.workflow.options import Columns, Request


def as_list(option: Any) -> list[Any]:
    return [] if option is None else list(option) if pd.api.types.is_list_like(option) else [option]


def _parts(option: str) -> list[str]:
    return [part.strip() for part in re.split("[,，]", option)]


def columns_named(table: Table, options: Columns) -> list[str]:
    """An option may be repeated, or list columns with commas; a name that holds a comma comes first."""
    names = []
    for option in map(as_text, as_list(options)):
        try:
            names.append(table.column(option))
        except DataError:
            for part in _parts(option):
                names += table.variables.get(part) or [table.column(part)]
    return list(dict.fromkeys(names))


def with_categorical(read_as: Callable[..., Iterator[Table]], *named_by: Columns) -> Iterator[Table]:
    """The names are not known yet, so an option may be one name that holds commas, or several names."""
    categorical = [name for option in named_by for name in as_list(option)]
    options = [as_text(option) for option in categorical]
    blocks = read_as(kinds={name: "text" for option in options for name in (option, *_parts(option))})
    named = columns_named(first := next(blocks), categorical)
    if any(_parts(option)[1:] and option in named for option in options):
        return read_as(kinds=dict.fromkeys(named, "text"))
    return itertools.chain([first], blocks)


def default_targets(table: Table, ignored: Sequence[str] = ()) -> list[str]:
    """Return the last column or, of a MAT-file's matrix of targets, all: one would give another away.

    An earlier model's predictions are no target.
    """
    free = [name for name in table.frame.columns if name not in ignored]
    outputs = {name for other in free[-200:] for name in predictions_of(other, free[-20:])}
    last = [name for name in free if name not in outputs][-1:]
    return [name for name in table.outputs if name in free] or last


def assign_roles(table: Table, request: Request) -> tuple[list[str], dict[str, str]]:
    """Return the targets, and the columns that the options leave out. Check the cells of those in use."""
    wanted, ignored = columns_named(table, request.features), columns_named(table, request.ignore)
    groups = columns_named(table, request.group)
    targets = columns_named(table, request.target) or default_targets(table, ignored + groups)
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
    left_out |= {name: "it names the groups" for name in groups if name in others and name not in wanted}
    table.check([*targets, *(name for name in others if name not in left_out)])
    return targets, left_out


def with_groups(table: Table, request: Request) -> pd.DataFrame:
    names = columns_named(table, request.group)
    return with_hidden(table.frame, GROUP, group_keys(table.frame, names)) if names else table.frame


def find_identifiers(
    table: Table,
    request: Request,
    targets: Sequence[str],
    left_out: Mapping[str, str],
    sample: pd.DataFrame | None = None,
    n_rows: int = 0,
) -> dict[str, str]:
    """Of a large file, `table` is the first block, and `sample` is drawn from the `n_rows` with targets."""
    inputs = [name for name in table.frame.columns if name not in targets and name not in left_out]
    keep = columns_named(table, request.features) + columns_named(table, request.categorical)
    ids = identifiers(table.frame[inputs], keep)
    if sample is not None:  # which shows ids better, but shows no row number running
        running = [n for n in ids if ids[n] == RUNNING and (np.diff(sample[n].dropna()) > 0).all()]
        ids = dict.fromkeys(running, RUNNING) | identifiers(sample[inputs], keep, n_rows)
    if len(ids) == len(inputs):
        raise DataError(
            f"{table.path} has no input column beside the target.{reasons({**left_out, **ids})} "
            "Add one, or name it in --features."
        )
    return ids
