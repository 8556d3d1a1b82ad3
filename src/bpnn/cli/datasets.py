"""From a file to the rows to train and to test on. Here they are held; `streaming` leaves them on disk."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bpnn.cli.choosing import Choice, choose, read_for_training, spellings_in, task_in_words
from bpnn.cli.matching import answered_blocks, has_names
from bpnn.cli.printing import Notes, note
from bpnn.cli.request import Request
from bpnn.streaming.local import LocalTable
from bpnn.support.wording import counted
from bpnn.tables import Table
from bpnn.tabular.model import Source
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.tabular.targets import TASKS
from bpnn.workflow.splits import Split, against, oldest_first, split_rows, time_column


class AsRead(NamedTuple):
    """What a model keeps of its file."""

    source: Source
    tasks: dict[str, str]
    left_out: dict[str, str]  # column: why
    spellings: Counter[tuple[str, str, str]]
    n_read: int
    n_answered: int  # the rows that have their targets


class Dataset(NamedTuple):
    as_read: AsRead
    split: Split  # of samples, if the rows are on disk
    training: LocalTable | None = None
    tested: LocalTable | None = None


def held(request: Request, notes: Notes) -> Dataset:
    table = read_for_training(request.file, request.reading, request.roles.categorical)
    choice = choose(table, request.roles)
    spellings = spellings_in(table, choice.labelled)
    as_read = introduce(request, table, choice, spellings, (len(table.frame), len(choice.frame)), notes)
    frame, (how, fraction, test_file, folds, _) = choice.frame, request.testing
    tested = pd.concat(test_file_blocks(request, as_read, frame, notes)) if test_file else None
    if how == "ordered":
        frame, dates = oldest_first(frame)
        if dates:
            notes.add(f"Sorted the rows by {dates!r}, oldest first. --ignore it to keep the order.")
    if tested is not None:
        return Dataset(as_read, against(frame, tested))
    split = split_rows(
        frame, as_read.tasks, request.seed, ordered=how == "ordered", fraction=fraction, n_folds=folds
    )
    if split.method in ("random", "folds"):
        note_time_order(frame, notes)
    if split.method == "folds" and (lone := len(frame) - sum(len(part.scored) for part in split.parts)):
        notes.add(f"Did not score {counted(lone, 'row')} that a class could not spare in training.")
    return Dataset(as_read, split)


def introduce(
    request: Request,
    table: Table,
    choice: Choice,
    spellings: Counter[tuple[str, str, str]],
    counts: tuple[int, int],
    notes: Notes,
) -> AsRead:
    """Tell the user what was read. `counts` are of all the rows, and of those with targets."""
    note(f"Read {counted(counts[0], 'row')} from {request.file}.")
    notes.add(*table.notes, *choice.notes)
    notes.add(*(task_in_words(table, *task, request.roles.task is not None) for task in choice.tasks.items()))
    source = Source(list(table.frame.columns), has_names(table), table.formats)
    tasks = {name: guess.task for name, guess in choice.tasks.items()}
    return AsRead(source, tasks, choice.left_out, spellings, *counts)


def test_file_blocks(
    request: Request,
    as_read: AsRead,
    training: pd.DataFrame,
    notes: Notes,
    labels: pd.DataFrame | None = None,
) -> Iterator[pd.DataFrame]:
    """Read the test file as a model of the `training` rows would. `labels` add any rare classes to those."""
    file, tasks = request.testing.file, as_read.tasks
    assert file
    columns = learn_inputs(training.drop(columns=list(tasks))).columns
    answers = pd.concat([training[list(tasks)], labels])
    targets = [TASKS[task].learn(answers[name]) for name, task in tasks.items()]
    reading, lines = request.reading._replace(sheet=request.testing.sheet), list[str]()
    yield from answered_blocks(as_read.source, columns, targets, file, reading, lines)
    notes.add(*(f"{file}: {line}" for line in lines))


def note_time_order(frame: pd.DataFrame, notes: Notes) -> None:
    if dates := time_column(frame):
        notes.add(f"The rows are in the order of {dates!r}. To test forecasts, pass --split ordered.")
