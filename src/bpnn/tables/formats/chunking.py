"""Cutting text into pieces of whole rows, each of which can be split into cells on its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bpnn.tables import limits
from bpnn.tables.cells import HEAD_ROWS, TAIL_ROWS
from bpnn.tables.formats.decoding import Chunk

_BLANK = b' \t\r\n,;|"'
_END_BYTES = 2**22  # of long rows, the head and the tail need no more
_RUNS = 16  # taken from each piece, when skimming


class TextChunker:
    """The first piece holds the table's head, and the last its tail, where totals and footnotes are."""

    def __init__(self, path: Path, chunks: Iterator[Chunk], share: float) -> None:
        self._path, self._chunks, self._share = path, chunks, share
        self._has_head = False
        self.sampled_share = 1.0  # of the latest piece
        self.start, self._is_last = next(chunks)
        while not self._is_last and len(self.start) < 2 * _END_BYTES:
            if bytes(self.start).count(self._line_end()) > HEAD_ROWS + 2 * TAIL_ROWS:
                break
            self._add(self.start)

    def whole(self) -> str:
        parts, size = [self.start], len(self.start)
        for data, _ in self._chunks:
            limits.check_bytes(self._path, size := size + len(data), can_stream=False)
            parts.append(data)
        return str(b"".join(parts), "utf-8")

    def cut(self, separator: str | None, padded: bool) -> Iterator[Chunk]:
        """Without a `separator`, each line is a row. If `padded`, spaces may come before a quote."""
        rows = _RowScanner((separator or " ").encode(), separator is not None, self._line_end(), padded)
        while not self._is_last:
            data = _as_bytes(self.start)
            end = rows.safe_start(data, rows.tail_start(data))
            if not end and len(data) > limits.MAX_ROW_BYTES:
                # An open quote, which the parser will name, or nothing but blank rows.
                end = data.rfind(rows.line_end) + 1
                limits.check_row(self._path, len(data) - end)
            if end:
                yield Chunk(self._sampled(rows, data, end), False)
            rest = data[end:]
            del data
            self._add(rest)
        yield Chunk(self._sampled(rows, self.start, len(self.start)))

    def _add(self, before: bytes | memoryview) -> None:
        self.start = memoryview(b"")
        data, self._is_last = next(self._chunks)
        self.start = memoryview(b"".join([before, data]))

    def _line_end(self) -> bytes:
        return b"\n" if re.search(b"\n", self.start) or not re.search(b"\r", self.start) else b"\r"

    def _sampled(self, rows: "_RowScanner", text: bytes | memoryview, end: int) -> memoryview:
        if self._share >= 1:
            return memoryview(text)[:end]
        data, step = _as_bytes(memoryview(text)), end / _RUNS
        runs, done = [], 0
        for start in (int(i * step) for i in range(_RUNS)):
            stop = start + int(step * self._share)
            if not self._has_head:
                self._has_head, stop = True, max(stop, rows.head_end(data))
            low = max(rows.row_start(data, start), done)
            done = max(low, rows.row_start(data, min(data.find(rows.line_end, stop) + 1 or end, end)))
            runs.append(data[low:done])
        self.sampled_share = max(sum(map(len, runs)), 1) / max(end, 1)
        return memoryview(b"".join(runs))


@dataclass(frozen=True)
class _RowScanner:
    """Finds where rows begin, in text that itself begins with one."""

    separator: bytes
    has_quotes: bool
    line_end: bytes
    padded: bool

    def head_end(self, data: bytes) -> int:
        end = 0
        for _ in range(HEAD_ROWS):
            if end < _END_BYTES:
                end = data.find(self.line_end, end) + 1 or len(data)
        return end

    def tail_start(self, data: bytes) -> int:
        """Return where the rows begin that would be the tail, if only blank ones came after this text."""
        end = len(data)
        while end and not (filled := data[(low := max(end - 4096, 0)) : end].rstrip(_BLANK)):
            end = low
        start = end = end and low + len(filled)
        for _ in range(TAIL_ROWS + 1):
            if start and end - start < _END_BYTES:
                start = max(data.rfind(self.line_end, 0, start), 0)
        return start

    def safe_start(self, data: bytes, end: int) -> int:
        """Return a row's start near `end` that does not part a title or blank row from what follows it."""
        first = start = self.row_start(data, end)
        for _ in range(20):
            lines = data[max(start - 2**16, 0) : start].rsplit(self.line_end, 3)[-3:-1]
            cells = (line.replace(self.separator, b"\n", 200).split(b"\n") for line in lines)
            if not start or all(sum(bool(cell.strip(_BLANK)) for cell in row) > 1 for row in cells):
                return start
            start = self.row_start(data, start - 1)
        return first

    def row_start(self, data: bytes, end: int) -> int:
        """Return the last start of a row up to `end`: after a line end that is not inside quotes."""
        while (end := data.rfind(self.line_end, 0, end)) >= 0:
            toggles = self._toggles(data, end) if self.has_quotes else []
            if len(toggles) % 2 == 0:
                return end + 1
            # Quoted cells lie between the pairs of toggles, so a line end between two cells will do.
            for opening, closing in zip(toggles[::2], toggles[1::2], strict=False):
                if (found := data.rfind(self.line_end, closing, opening)) >= 0:
                    return found + 1
            end = toggles[-1]
        return 0

    def _toggles(self, data: bytes, end: int) -> list[int]:
        """Return, last first, the quotes before `end` that open or close a cell, back to one that settles it.

        Doubled quotes change nothing. A lone one that cannot begin a cell either closes one or is a sign
        for inches, and in both cases what follows is outside quotes.
        """
        toggles = []
        while (last := data.rfind(b'"', 0, end)) >= 0:
            end = last
            while data.endswith(b'"', 0, end):
                end -= 1
            if (last - end) % 2:
                continue
            before = end
            while self.padded and data.endswith(b" ", 0, before):
                before -= 1
            if before and not data.endswith((self.separator, b"\n", b"\r"), 0, before):
                break
            toggles.append(end)
        return toggles


def _as_bytes(view: memoryview) -> bytes:
    """Searching needs bytes, which most views stand for whole."""
    return view.obj if isinstance(view.obj, bytes) and len(view.obj) == len(view) else bytes(view)
