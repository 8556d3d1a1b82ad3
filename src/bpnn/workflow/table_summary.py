"""How a table is read, and what `train` would make of it."""

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from bpnn.errors import DataError
from bpnn.support.wording import listed
from bpnn.tables import RowSample, read_blocks
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.workflow.identifiers import RUNNING, identifiers
from bpnn.workflow.options import Request
from bpnn.workflow.roles import columns_named, default_targets, with_categorical
from bpnn.workflow.tasks import guess_tasks


def table_summary(request: Request) -> dict[str, Any]:
    """Rows, gaps and ranges are those of all blocks. The rest is from a sample, if they are many."""
    blocks = with_categorical(partial(read_blocks, request.data, **request.reading), request.categorical)
    sample, gaps, ends = RowSample(), Counter[str](), dict[str, tuple[Any, Any]]()
    for table in blocks:
        if not sample.n_seen:
            targets, keep = default_targets(table), columns_named(table, request.categorical)
            ids = identifiers(table.frame.drop(columns=[*targets, *table.problems]), keep)
            running = [name for name, why in ids.items() if why == RUNNING]  # which no sample shows
        sample.add(table.frame)
        for name, kind in table.kinds.items():
            cells = table.frame[name].dropna()
            gaps[name] += len(table.frame) - len(cells)
            if kind != "text" and len(cells):
                low, high = ends.get(name, (cells.iloc[0],) * 2)
                ends[name] = min(low, cells.min()), max(high, cells.max())
    frame = sample.frame()
    inputs = frame.drop(columns=[*targets, *table.problems])
    left_out = identifiers(inputs, keep) | {name: RUNNING for name in running if name in inputs}
    left_out |= learn_inputs(inputs.drop(columns=list(left_out))).left_out
    columns = []
    for name, kind in table.kinds.items():
        if name in ends:
            values = " to ".join(_end_in_words(end, kind) for end in ends[name])
        else:
            values = listed([repr(label[:20]) for label in frame[name].value_counts().index[:3]])
        counts = {"gaps": gaps[name], "distinct": frame[name].nunique()}
        columns.append({"name": name, "kind": kind, **counts, "values": values})
    task, answered = None, frame[targets].dropna()
    with suppress(DataError):
        table.check(targets)
        task = guess_tasks(table, answered, None)[targets[-1]].task if len(answered) else None
    notes = list(table.notes)
    if len(frame) < sample.n_seen:
        notes.append(f"Distinct values and the commonest labels are those of {len(frame):,} random rows.")
    return {
        "rows": sample.n_seen,
        "has_header": table.has_header,
        "columns": columns,
        "left_out": left_out,
        "targets": targets,
        "task": task,
        "notes": notes,
        "problems": table.problems,
    }


def _end_in_words(end: Any, kind: str) -> str:
    if kind == "date":
        return str(end).removesuffix(" 00:00:00")
    return f"{end:,.0f}" if 1e6 <= abs(end) < 1e12 else f"{end:.6g}"
