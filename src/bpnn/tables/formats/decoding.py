"""A file's bytes, unpacked, and those bytes as UTF-8: whole, or a chunk at a time."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bpnn.errors import DataError, SettingError, suggestion
from bpnn.tables import limits

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# Not Windows-1250 or EUC-KR: chardet would take tables in Windows-1252 or GBK for them.
ENCODINGS = (*_UNICODE, "cp1252", "cp1251", "koi8-r", "gb18030", "big5", "cp932")
# Text beyond ASCII between numbers, whose digits would mislead chardet. GB18030 has digits inside characters.
_PHRASE = re.compile(rb"[^0-9\n]{0,30}[\x80-\xff](?:[^0-9\n]|(?<=[\x80-\xff])[0-9])*")
# Tips a close call to Windows-1252: without it chardet misreads 1 in 10 columns of two Western words, and
# with it none of 4,560. A longer one costs files in GBK.
_WESTERN_PREFIX = b"in der Tabelle "
_REMEDY = "Name its encoding with --encoding (encoding= in Python), or save it as UTF-8."
_GZIP = b"\x1f\x8b"
_GZIP_BYTES = 2**27  # a gzip file that unpacks to more is measured first
_LINE_BYTES = _HEAD_BYTES = 2**16


class Chunk(NamedTuple):
    data: memoryview
    is_last: bool = True


@contextmanager
def reporting_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        near = suggestion(path.name, [other.name for other in path.parent.glob("*")])
        raise DataError(f"{path} does not exist.{near}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} is a damaged gzip file ({error}). Copy or pack it again.") from None
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or path}: {error.strerror}.") from None


def read_whole(path: Path) -> memoryview:
    with _unpacking(path) as (stream, file):
        limits.check_bytes(path, size := path.stat().st_size)
        if stream is file and size:  # a pipe has no size
            data = np.empty(size, np.uint8).data  # on huge pages, which fill four times as fast as bytes
            return data[: file.readinto(data)]
        whole = io.BytesIO()
        while block := stream.read(_GZIP_BYTES // 32):
            whole.write(block)
            limits.check_bytes(path, whole.tell())
            if size and whole.tell() == _GZIP_BYTES:
                with gzip.open(path) as ahead:
                    limits.check_bytes(path, ahead.seek(limits.MAX_BYTES + 1))  # keeps nothing
        return whole.getbuffer()


def read_chunks(path: Path, size: int) -> Iterator[Chunk]:
    """Yield about `size` bytes at a time, up to the end of a line."""
    with _unpacking(path) as (stream, _):
        is_last = False
        while not is_last:
            data = np.empty(size + _LINE_BYTES, np.uint8).data
            length = stream.readinto(data[:size])
            rest = stream.readline(min(size, _LINE_BYTES))
            data[length : length + len(rest)] = rest
            is_last = not stream.peek(1)
            yield Chunk(data[: length + len(rest)], is_last)


def unpacked_size(path: Path) -> int:
    """Return the file's size or, if it is packed, an estimate from its first megabytes."""
    with _unpacking(path) as (stream, file):
        if stream is file:
            return path.stat().st_size
        return len(stream.read(2**23)) * path.stat().st_size // file.tell()


@contextmanager
def _unpacking(path: Path) -> Iterator[tuple[gzip.GzipFile | io.BufferedReader, io.BufferedReader]]:
    with reporting_faults(path), path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file, file


def as_utf8(
    path: Path, chunks: Iterable[Chunk], encoding: str | None, likely_encoding: str | None, notes: list[str]
) -> Iterator[Chunk]:
    """While the text is ASCII, its encoding is left open. `likely_encoding` yields only to Unicode."""
    decoder, offset = encoding and _decoder(encoding), 0
    for data, is_last in chunks:
        start, offset = offset, offset + len(data)
        codes = np.frombuffer(data, np.uint8)
        has_zeros = start == 0 and not codes[:_HEAD_BYTES].all()  # UTF-16, or not text
        is_ascii = not has_zeros and codes.max(initial=0) < 128
        if not decoder and not is_ascii:
            import chardet

            first = max(int(np.argmax(codes >= 128)) - 30, 0) // 2 * 2  # even, for UTF-16
            head = bytes(data[first : first + _HEAD_BYTES + 1])  # one more tells chardet that it goes on
            sample = head if has_zeros else _WESTERN_PREFIX + b"".join(dict.fromkeys(_PHRASE.findall(head)))
            encoding = chardet.detect(sample, max_bytes=_HEAD_BYTES, include_encodings=ENCODINGS)["encoding"]
            if likely_encoding and (encoding or "").lower() not in _UNICODE:
                encoding = likely_encoding
            if not encoding:
                raise DataError(f"{path} is not text, a workbook, Parquet or a MAT-file. If text: {_REMEDY}")
            decoder = _decoder(encoding := "utf-8" if encoding == "ascii" else encoding)
            notes += [] if encoding.lower().startswith("utf-8") else [f"The text was read as {encoding}."]
        is_utf8 = codecs.lookup(encoding or "utf-8").name.startswith("utf-8")
        if decoder and not (is_utf8 and is_ascii and not decoder.getstate()[0]):
            is_cut = decoder.getstate()[0]  # a character that the last chunk began
            try:
                text = decoder.decode(data, is_last)
            except UnicodeError as error:
                row = _lines_in(path, start) + bytes(data[: getattr(error, "start", 0)]).count(b"\n") + 1
                raise DataError(f"{path}, row {row}: the text is not {encoding}. {_REMEDY}") from None
            if not is_utf8 or is_cut or decoder.getstate()[0]:
                data = memoryview(text.encode(errors="replace"))
        yield Chunk(data[3:] if start == 0 and bytes(data[:3]) == codecs.BOM_UTF8 else data, is_last)


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # refuses the codecs that are not for text, such as zip
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        raise SettingError(f"{encoding!r} is not an encoding. Try one of {', '.join(ENCODINGS)}.") from None


def _lines_in(path: Path, size: int) -> int:
    """Count the line ends in the first `size` bytes. Only an error needs them, so they are read again."""
    lines = 0
    for data, _ in read_chunks(path, 2**22) if size else ():
        lines += bytes(data[:size]).count(b"\n")
        if (size := size - len(data)) <= 0:
            break
    return lines
