"""For the few tests that must reach below the estimators."""

from bpnn.streaming.local import LocalTable
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.model import Source


def dataset_of(frame, tasks=None, *, streamed=False):
    blocks = LocalTable.over(frame) if streamed else None
    return Dataset(frame, tasks or {"y": "regression"}, Source(list(frame.columns)), blocks)
