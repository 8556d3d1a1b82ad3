"""A large table that this process reads itself: in pieces of a few thousand rows, in any order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from bpnn.engines.interface import LargeRows
from bpnn.streaming.buffers import PIECE_BYTES, Pieces, in_order, rows_a_piece
from bpnn.streaming.scratch import StoredFrames, stored_rows
from bpnn.streaming.streamed import StreamedRows
from bpnn.streaming.table import Encoded
from bpnn.support.arrays import Array
from bpnn.support.prefetch import prefetch

T = TypeVar("T")

PASSES_WORTH_STORING = 5  # with fewer, encoding each time costs little beside the disk that it saves
MOST_GROWTH = 1.25  # levels of text can make encoded rows many times as large, which would fill the disk
MOST_ENCODED_BYTES = 2**22  # of a piece, for the same reason: a buffer holds at least 16


@dataclass(frozen=True)
class LocalTable:
    read: Callable[[Array], pd.DataFrame]  # joins the pieces of these rising numbers; safe on any thread
    n_pieces: int
    piece_rows: int  # the most
    piece_bytes: int = PIECE_BYTES
    scratch: Path | None = None  # a folder where encoded rows may be kept

    @classmethod
    def over(cls, frame: pd.DataFrame) -> "LocalTable":
        """Copies a few pieces at a time, so the frame may be a view of a memory-mapped array."""
        frame, size = frame.reset_index(drop=True), rows_a_piece(row_bytes := 8 * frame.shape[1])

        def read(pieces: Array) -> pd.DataFrame:
            if pieces[-1] - pieces[0] < len(pieces):
                return frame.iloc[pieces[0] * size : (pieces[-1] + 1) * size]
            rows = (size * pieces[:, None] + np.arange(size)).ravel()
            return frame.take(rows[rows < len(frame)])

        return cls(read, -(-len(frame) // size), size, size * row_bytes)

    @classmethod
    def stored(cls, frames: StoredFrames) -> "LocalTable":
        return cls(frames.read, len(frames.pieces), frames.piece_rows, frames.piece_bytes, frames.file.folder)

    def frames(self) -> Iterator[pd.DataFrame]:
        return (frame for frame in self.map(lambda frame: frame) if len(frame))

    def map(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        return map(function, prefetch(map(self.read, in_order(self.n_pieces, self.piece_bytes))))

    def then(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "LocalTable":
        return replace(self, read=lambda pieces: change(self.read(pieces)))

    def _read_parts(self, n_parts: int, numbers: Array) -> pd.DataFrame:
        """Read as if each piece were that many, among which its rows are dealt."""
        pieces, parts = np.divmod(numbers, n_parts)
        frames = ((part, self.read(pieces[parts == part])) for part in np.unique(parts))
        return pd.concat([frame[frame.index % n_parts == part] for part, frame in frames])

    def rows(self, encoded: Encoded) -> LargeRows:
        X, Y, _ = encoded.sample
        encoded_bytes = self.piece_rows * (X[:1].nbytes + Y[:1].nbytes)
        n_parts = -(-encoded_bytes // MOST_ENCODED_BYTES)
        read = partial(self._read_parts, n_parts) if n_parts > 1 else self.read
        size = self.piece_bytes + encoded_bytes // n_parts
        pieces = Pieces(lambda numbers: encoded.encode(read(numbers)), self.n_pieces * n_parts, size)
        if (
            self.scratch
            and encoded.passes >= PASSES_WORTH_STORING
            and encoded_bytes <= MOST_GROWTH * self.piece_bytes
        ):
            pieces = stored_rows(pieces, encoded.sample, self.scratch)
        return StreamedRows(pieces, int(encoded.counts.sum()), encoded.total_weight, encoded.sample)
