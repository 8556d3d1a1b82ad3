"""What a checkpoint must know of a table's fit."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from bpnn.support.arrays import digest
from bpnn.support.files import PathLike
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.settings import Settings
from bpnn.training.checkpoints import Identity, checkpointing


@contextmanager
def with_checkpoint(
    dataset: Dataset, settings: Settings, path: PathLike, resume: bool, choices: Mapping[str, Any]
) -> Iterator[Settings]:
    """Yield the settings to fit with. `choices` are the user's others, and take the place of any namesake.

    A seed that was drawn at random is no choice: name it with None, and the first run's is used again.
    """
    data = {
        "the choice of columns": repr([*dataset.inputs, *dataset.tasks]),
        # A large table's digest depends on its blocks too, as its training does.
        "the training rows or their weights": _text_digest(*dataset.map(_frame_digest)),
        "the validation rows": None if dataset.validation is None else _frame_digest(dataset.validation),
    }
    asked = {name: value for name, value in asdict(settings).items() if name not in ("n_jobs", "checkpoint")}
    identity = Identity(data, asked | dict(choices), settings.n_jobs)
    with checkpointing(path, resume, identity, {"seed": settings.seed}) as checkpoint:
        yield replace(settings, seed=checkpoint.drawn["seed"], checkpoint=checkpoint)


def _frame_digest(frame: pd.DataFrame) -> str:
    return _text_digest(*(f"{name!r} {_column_digest(cells)}" for name, cells in frame.items()))


def _column_digest(cells: pd.Series) -> str:
    if cells.dtype == object:  # it may mix types, and 1 is not "1"
        cells = cells.map(repr)
    return f"{cells.dtype} {digest(pd.util.hash_pandas_object(cells, index=False).to_numpy())}"


def _text_digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()
