"""Binary copies on disk, from which any piece is read at once. A text or Parquet file allows no such thing.

The files have no name, so they vanish however the process ends.
"""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bpnn.engines.interface import Rows
from bpnn.errors import SettingError
from bpnn.streaming.buffers import Pieces, in_order, rows_a_piece
from bpnn.support.arrays import Array
from bpnn.support.prefetch import prefetch


class ScratchFile:
    def __init__(self, folder: Path) -> None:
        self.folder, self.size, self.lock = folder, 0, threading.Lock()
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self.file.raw.close)  # unlike the buffered file's, this cannot fail

    def append(self, data: memoryview) -> int:
        """Return where it begins."""
        try:
            self.file.seek(start := self.size)
            self.size += self.file.write(data)
            self.file.flush()
        except OSError as error:
            raise SettingError(
                f"Cannot keep a working copy of the rows in {self.folder.resolve()}: {error.strerror}. "
                "Make room for twice the table's size in memory, or name another folder: with --scratch, "
                "or in Python with TMPDIR."
            ) from error
        return start

    def read_into(self, data: memoryview, start: int) -> None:
        with self.lock:
            self.file.seek(start)
            self.file.readinto(data)


class StoredFrames:
    """A table's blocks as they were read, each cut into pieces in Arrow's format."""

    def __init__(self, folder: Path) -> None:
        self.file, self.n_rows, self.piece_rows, self.piece_bytes = ScratchFile(folder), 0, 0, 0
        self.pieces: list[tuple[pa.Schema, int, int, int]] = []  # with the start, bytes and first row

    def append(self, frame: pd.DataFrame) -> None:
        block = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata()
        schema = block.schema
        for piece in block.to_batches(rows_a_piece(max(block.nbytes, 1) / max(len(block), 1))):
            data = piece.serialize()
            self.pieces.append((schema, self.file.append(memoryview(data)), data.size, self.n_rows))
            self.n_rows += len(piece)
            self.piece_rows = max(self.piece_rows, len(piece))
            self.piece_bytes += (data.size - self.piece_bytes) // len(self.pieces)  # the mean

    def read(self, numbers: Array) -> pd.DataFrame:
        # Sharing NumPy's allocator lets each reuse what the other has freed.
        tables, index, pool = [], [], pa.system_memory_pool()
        for schema, start, size, first in (self.pieces[number] for number in numbers):
            self.file.read_into(memoryview(data := pa.allocate_buffer(size, pool)), start)
            tables.append(pa.Table.from_batches([pa.ipc.read_record_batch(data, schema)]))
            index.append(np.arange(first, first + len(tables[-1])))
        # A column may hold whole numbers in one block and fractions in another. They round as in one read.
        schema = pa.unify_schemas([table.schema for table in tables], promote_options="permissive")
        table = pa.concat_tables([t if t.schema == schema else t.cast(schema, safe=False) for t in tables])
        return table.to_pandas(pool, use_threads=False).set_axis(np.concatenate(index))


def pickled_pieces(file: ScratchFile, frame: pd.DataFrame) -> list[tuple[Callable[[], pd.DataFrame], int]]:
    """Return each piece's reader and its rows. Unlike Arrow's format, this keeps any cell as it is."""
    pieces, size = list[tuple[Callable[[], pd.DataFrame], int]](), rows_a_piece(8 * max(frame.shape[1], 1))
    for first in range(0, len(frame), size):
        data = pickle.dumps(piece := frame.iloc[first : first + size].reset_index(drop=True), -1)
        with file.lock:
            pieces.append((partial(_unpickled, file, file.append(memoryview(data)), len(data)), len(piece)))
    return pieces


def _unpickled(file: ScratchFile, start: int, size: int) -> pd.DataFrame:
    file.read_into(memoryview(data := bytearray(size)), start)
    return pickle.loads(data)  # only this process can reach the file


def stored_rows(pieces: Pieces, like: Rows, folder: Path) -> Pieces:
    """Encode all the rows once, and return pieces that need only be read."""
    files = [(ScratchFile(folder), array) for array in like if array is not None]
    n_rows, size = 0, rows_a_piece(row_bytes := like.X[:1].nbytes + like.Y[:1].nbytes)
    for rows in prefetch(map(pieces.read, in_order(pieces.n_pieces, pieces.piece_bytes))):
        n_rows += rows.n_rows
        for (file, _), array in zip(files, rows, strict=False):  # there may be no weights
            file.append(np.ascontiguousarray(array).reshape(-1).data)

    def gathered(file: ScratchFile, like: Array, firsts: Array) -> Array:
        array = np.empty((np.minimum(size, n_rows - firsts).sum(), *like.shape[1:]), like.dtype)
        for place, first in enumerate(firsts):  # only the last piece is short
            file.read_into(array[place * size : (place + 1) * size].reshape(-1).data, first * array[0].nbytes)
        return array

    def read(numbers: Array) -> Rows:
        return Rows(*(gathered(file, array, size * numbers) for file, array in files))

    return Pieces(read, -(-n_rows // size), size * row_bytes)
