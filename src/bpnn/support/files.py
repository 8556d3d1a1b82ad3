"""Writing files safely: all at once, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bpnn.errors import SettingError

PathLike = str | os.PathLike[str]
_TABLES = (".csv", ".tsv", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".parquet", ".mat", ".arff")


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot become a file, so that a long job can fail before it starts."""
    target = Path(path)
    if target.is_dir():
        raise SettingError(f"{target} is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise SettingError(
            f"Cannot write {target}: the folder {target.parent} does not exist. Create it first."
        )
    if not _is_device(target) and not os.access(target.resolve().parent, os.W_OK):
        raise SettingError(f"Cannot write {target}: its folder is read-only. Choose another folder.")


def _is_device(output: Path) -> bool:
    """A pipe counts too."""
    return output.exists() and not output.is_file()


def folder_beside(output: Path) -> Path:
    """Return a folder for working files: the output's own, unless it is a device or a pipe."""
    return Path(tempfile.gettempdir()) if _is_device(output) else output.resolve().parent


def check_not_input(output: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuse an output that is one of the inputs, under any name or link. None stands for no file."""
    if output is None or not Path(output).exists():
        return
    for source in inputs:
        if source is not None and Path(source).exists() and Path(output).samefile(source):
            raise SettingError(f"Writing {output} would overwrite the input {source}. Choose another name.")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse models and pages that cannot be written, or would overwrite an input or each other."""
    places = set()
    for output in filter(None, outputs):
        check_writable(output)
        check_not_input(output, *inputs)
        if output.suffix.lower() in _TABLES:  # it would replace a table, or pass for one
            raise SettingError(
                f"{output} is named like a table. End a model's name with .bpnn and a report's with .html; "
                "`bpnn predict` writes tables."
            )
        if output.resolve() in places:
            raise SettingError(f"{output} is named for two outputs. Give each its own name.")
        places.add(output.resolve())


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds.

    A link is followed and an earlier file's permissions are kept. A device or pipe is written directly.
    """
    check_writable(path)
    try:
        if _is_device(Path(path)):
            yield Path(path)
            return
        target = Path(path).resolve()
        temporary = target.with_name(
            f".bpnn-{int.from_bytes(os.urandom(6))}-{target.stem[:40]}{Path(path).suffix}"
        )
        temporary.touch(exist_ok=False)  # mkstemp would make it private, whatever the umask
        try:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            if durable:  # against a power cut
                with temporary.open("rb+") as written:
                    os.fsync(written.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        note = " The earlier file is unchanged." if os.path.isfile(path) else ""  # noqa: PTH113 (never raises)
        raise SettingError(f"Cannot write {path}: {error.strerror or error}.{note}") from error
