"""What training needs of a table in blocks, whether they lie on disk or on a cluster's workers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import pandas as pd

from bpnn.engines.interface import LargeRows, Rows
from bpnn.support.arrays import Array
from bpnn.support.ram import SURELY_FITS, available_bytes

T = TypeVar("T")

# Columns that rows may have beside the user's: their weights, their groups, and a mark on wild cells.
WEIGHT, GROUP, WILD = HIDDEN = "\0weight", "\0group", "\0wild"
COPIES_IN_TRAINING = 8  # of a table that is held: as read, split, as a matrix, and encoded for each network


def should_stream(n_bytes: float, *, asked: bool | None = None, fits_in_sample: bool = False) -> bool:
    """The one decision between holding rows and taking them in blocks. `asked` is None if nobody has said.

    A table no larger than the sample that streaming would hold is simply held.
    """
    if asked is False or fits_in_sample:
        return False
    return asked or (n_bytes > SURELY_FITS and COPIES_IN_TRAINING * n_bytes > available_bytes())


class Encoded(NamedTuple):
    """How a table's blocks become a network's rows, and what is known of those beforehand."""

    encode: Callable[[pd.DataFrame], Rows]  # works row by row, and may leave rows out
    counts: Array  # the rows that it gives for each block, perhaps 0
    total_weight: float
    sample: Rows
    passes: int = 1  # roughly how often the rows will be read

    def in_float64(self) -> "Encoded":
        return self._replace(encode=partial(_in_float64, self.encode), sample=self.sample.in_float64())


def _in_float64(encode: Callable[[pd.DataFrame], Rows], frame: pd.DataFrame) -> Rows:
    return encode(frame).in_float64()


class LargeTable(Protocol):
    """A block is a DataFrame whose index holds its rows' numbers in the whole table, rising.

    The functions given here must pickle, and leave their argument as it is.
    """

    def map(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """Yield its result for each block, in order, holding only a few at a time."""

    def then(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "LargeTable":
        """Return the table after a change that works row by row and keeps the index. It may drop rows."""

    def rows(self, encoded: Encoded) -> LargeRows: ...


def with_hidden(frame: pd.DataFrame, name: str, values: Array) -> pd.DataFrame:
    """`assign` would warn of fragmentation on a frame of many columns."""
    return pd.concat([frame, pd.Series(values, frame.index, name=name)], axis="columns", sort=False)
