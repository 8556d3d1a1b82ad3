"""From a file to rows that stay on disk. Samples stand in for them wherever a figure allows that."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from bpnn.cli.choosing import assign, blocks_for_training, choose, lacking_in_words, no_target, spellings_in
from bpnn.cli.datasets import Dataset, introduce, note_time_order, test_file_blocks
from bpnn.cli.options import Place
from bpnn.cli.printing import Notes, note
from bpnn.cli.request import Request
from bpnn.errors import DataError, SettingError
from bpnn.streaming import sample as survey
from bpnn.streaming.local import LocalTable
from bpnn.streaming.scratch import StoredFrames
from bpnn.streaming.table import is_too_large_to_hold
from bpnn.support.prefetch import prefetch
from bpnn.support.wording import counted
from bpnn.tables import Table, limits, read_blocks
from bpnn.tables.sizes import memory_needed, size_of
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.targets import MOST_CLASSES
from bpnn.tabular.training_data import with_every_label
from bpnn.workflow import large_splits
from bpnn.workflow.splits import TEST_FRACTION, against, check_has_classes, oldest_first


class _Copy(NamedTuple):
    rows: StoredFrames  # those with targets, less the columns that the options leave out
    first: Table  # the first block, with the notes and formats of all
    labels: pd.DataFrame  # the targets, in the first row of each label
    spellings: Counter[tuple[str, str, str]]
    n_read: int


def should_stream(file: Path, place: Place) -> bool:
    """A table no larger than the sample that streaming would hold is simply held."""
    if place.stream is False or not file.exists():
        return False
    asked, size = bool(place.stream or place.scheduler), size_of(file)
    if not asked and size <= min(limits.MAX_CELLS, limits.MAX_BYTES) and not is_too_large_to_hold(8 * size):
        return False  # even if every byte were a cell
    if (needed := memory_needed(file)) <= 8 * survey.CELLS:
        if place.stream:
            why = "is a pipe; save it as a file to stream it" if file.is_fifo() else "is too small to stream"
            note(f"Holding the table in memory, as {file} {why}.")
        return False
    return asked or size > limits.MAX_BYTES or needed > 8 * limits.MAX_CELLS or is_too_large_to_hold(needed)


def streamed(request: Request, scratch: Path, notes: Notes) -> Dataset:
    how, fraction, test_file, folds, _ = request.testing
    if folds:
        raise SettingError(
            "--folds needs the table in memory, and one this large is tested well by a single split. "
            "Leave out --folds, or pass --no-stream."
        )
    note(f"Streaming, with a working copy of the rows in {scratch.resolve()}.")
    stored, first, labels, spellings, n_read = _copy(request, scratch)
    drawn = survey.draw_sample(whole := LocalTable.stored(stored)).frame
    choice = choose(first, request.roles, drawn, labels, stored.n_rows)
    if lacking := n_read - stored.n_rows:
        choice.notes.append(lacking_in_words(lacking, n_read))
    as_read = introduce(request, first, choice, spellings, (n_read, stored.n_rows), notes)
    sample, names = choice.frame, list(choice.frame.columns)
    rows = whole.then(lambda frame: frame[names])

    if test_file:
        given = StoredFrames(scratch)
        for frame in test_file_blocks(request, as_read, sample, notes, labels):
            given.append(frame)
        tested = LocalTable.stored(given)
        return Dataset(as_read, against(sample, survey.draw_sample(tested).frame), rows, tested)
    if not (fraction := TEST_FRACTION if fraction is None else fraction):
        return Dataset(as_read, against(sample, sample, "none"), rows)
    firsts = with_every_label(choice.labelled, labels).index if choice.labelled else ()
    if how != "ordered":
        is_tested = large_splits.at_random(fraction, request.seed, firsts)
        note_time_order(sample, notes)
    elif dates := oldest_first(sample)[1]:
        is_tested = large_splits.latest(fraction, sample[dates])
        notes.add(f"Tested on the latest rows by {dates!r}. --ignore it to test on the last.")
    else:
        is_tested = large_splits.last_rows(fraction, stored.n_rows)
    tested = rows.then(lambda frame: frame[is_tested(frame)])
    split = against(sample[~is_tested(sample)], survey.draw_sample(tested).frame, how)
    if how == "ordered" and choice.labelled:
        shown = whole.then(lambda frame: frame[frame.index.isin(firsts)]).frames()
        early = pd.concat([split.frame, *(frame[~is_tested(frame)] for frame in shown)])
        check_has_classes(early, choice.labelled, round((1 - fraction) * stored.n_rows))
    if len(split.frame) < 2 or not len(split.parts[0].scored):
        raise DataError(f"A test fraction of {fraction} leaves no rows to train or to test on. Change it.")
    return Dataset(as_read, split, rows.then(lambda frame: frame[~is_tested(frame)]), tested)


def _copy(request: Request, scratch: Path) -> _Copy:
    stored, n_read, spellings = StoredFrames(scratch), 0, Counter[tuple[str, str, str]]()
    first: Table | None = None
    labels: pd.DataFrame | None = None
    file, reading, roles, *_ = request
    with ProgressLine() as progress:
        for block in prefetch(blocks_for_training(partial(read_blocks, file), reading, roles.categorical)):
            targets, _, left_out = assign(block, roles)
            first = replace(first or block, notes=block.notes, formats=block.formats)
            frame = block.frame.drop(columns=list(left_out)).dropna(subset=targets)
            frame.index = pd.RangeIndex(stored.n_rows, stored.n_rows + len(frame))
            stored.append(frame)
            labels = with_every_label(targets, pd.concat([labels, frame[targets]]))
            spellings.update(spellings_in(block, [n for n in targets if labels[n].nunique() <= MOST_CLASSES]))
            n_read += len(block.frame)
            progress.show(f"Read {counted(n_read, 'row')} so far")
    assert first and labels is not None
    if not stored.n_rows:
        raise no_target(first, targets)
    pa.default_memory_pool().release_unused()  # the reader's, which training cannot reuse
    return _Copy(stored, first, labels, spellings, n_read)
