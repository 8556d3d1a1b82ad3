"""How large a table is, from a glance at it."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from bpnn.errors import DataError
from bpnn.support.files import PathLike
from bpnn.tables.formats.decoding import read_chunks, reporting_faults, unpacked_size
from bpnn.tables.formats.detection import format_of, is_parquet
from bpnn.tables.formats.folders import table_files
from bpnn.tables.parsing import BlockParser
from bpnn.tables.structure.raw_blocks import ReadOptions, read_raw_blocks

_SAMPLE_BYTES = 2**18
_MOST_MEASURED = 4  # of a folder's files


def memory_needed(path: PathLike) -> int:
    """Estimate the bytes that a table takes as a DataFrame, from its first rows and its size.

    What cannot be glanced at, such as a workbook or a damaged file, counts as its own size, and a pipe as 0.
    """
    return _summed(Path(path), _frame_size)


def size_of(path: Path) -> int:
    """Estimate the bytes of a file or of a folder's tables, once unpacked."""
    return _summed(path, lambda file: _frame_size(file) if is_parquet(file) else unpacked_size(file))


def _summed(path: Path, measure: Callable[[Path], int]) -> int:
    with reporting_faults(path):
        if not path.is_dir():
            return measure(path) if path.is_file() else 0
        sizes = {file: file.stat().st_size for file in table_files(path, [])}
    largest = sorted(sizes, key=lambda file: -sizes[file])[:_MOST_MEASURED]
    return sum(map(measure, largest)) * sum(sizes.values()) // sum(sizes[file] for file in largest)


def _frame_size(file: Path) -> int:
    with suppress(DataError):
        if is_parquet(file):
            from bpnn.tables.formats.parquet import count_rows

            return int(_row_size(file) * count_rows(file))
        start, size = bytes(next(read_chunks(file, _SAMPLE_BYTES)).data), unpacked_size(file)
        if start and format_of(file, start) == "text":
            lines = max(start.count(b"\n"), start.count(b"\r"), 1)
            return int(_row_size(file) * lines * size / len(start))
    return file.stat().st_size


def _row_size(file: Path) -> float:
    with closing(read_raw_blocks(file, ReadOptions(), [], _SAMPLE_BYTES)) as blocks:
        frame = BlockParser(file, ReadOptions()).parse(next(blocks)).frame
    return frame.memory_usage(index=False).sum() / len(frame)
