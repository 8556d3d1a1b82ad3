"""A checkpoint's folder: who may use it, and its header, which says what job it belongs to."""

import secrets
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bpnn.errors import SettingError
from bpnn.solvers.monitor import State
from bpnn.support.files import PathLike
from bpnn.support.version import __version__
from bpnn.training.checkpoints.identity import Identity, changes, differing
from bpnn.training.checkpoints.journals import Journals
from bpnn.training.checkpoints.storage import SUFFIX, read_state, write_state

HEADER, LOCK = f"bpnn-checkpoint{SUFFIX}", "bpnn-checkpoint.lock"
AFRESH = "To start afresh, delete the folder or name another."


class Checkpoint(NamedTuple):
    """It pickles, so that other processes can train parts of the job."""

    folder: Path
    name: str  # begins the names of its fits' files
    drawn: State  # whatever the job's first run drew at random, to start from again

    def part(self, number: int) -> "Checkpoint":
        """Return the checkpoint of one of several models that are trained in any order."""
        return self._replace(name=f"{self.name}.{number}")

    def journals(self) -> Journals:
        return Journals(self.folder, self.name)


def check_resume(path: PathLike | None, resume: bool) -> None:
    """Refuse what can be refused before any data is read."""
    if not isinstance(resume, bool | np.bool_):
        raise SettingError(f"resume must be True or False; got {resume!r}. The path goes in checkpoint.")
    if path is None:
        if resume:
            raise SettingError(
                "To resume, also name the first run's folder with --checkpoint (checkpoint= in Python)."
            )
        return
    try:
        folder = Path(path)
    except TypeError:
        raise SettingError(f"checkpoint must be the path of a folder; got {path!r}.") from None
    if (folder / HEADER).is_file():
        if not resume:
            raise SettingError(
                f"{folder} holds the checkpoint of an earlier run. To continue that run, pass --resume "
                f"(in Python, resume=True). {AFRESH}"
            )
    elif folder.exists() and not (folder.is_dir() and all(map(_is_left_by_a_start, folder.iterdir()))):
        raise SettingError(f"{folder} exists and is not a checkpoint. Name a new or an empty folder.")
    elif not folder.parent.is_dir():
        raise SettingError(
            f"Cannot write {folder}: the folder {folder.parent} does not exist. Create it first."
        )


def _is_left_by_a_start(path: Path) -> bool:
    return path.name == LOCK or path.name.startswith(".bpnn-")


@contextmanager
def checkpointing(path: PathLike, resume: bool, identity: Identity, drawn: State) -> Iterator[Checkpoint]:
    """Hold the folder for this run alone. `drawn` is stored for a new job, and comes back when it resumes."""
    check_resume(folder := Path(path), resume)
    with _locked(folder):
        check_resume(folder, resume)  # another process may have come and gone meanwhile
        header: State = {"version": __version__, **identity.described()}
        if resumes := (folder / HEADER).exists():
            header = _matching_header(folder, header)
        else:
            # A name of its own, in case a helper process of an earlier job here is still at work.
            header |= {"name": secrets.token_hex(4), "drawn": drawn}
            write_state(folder / HEADER, header)
        try:
            yield Checkpoint(folder.resolve(), header["name"], header["drawn"])
        except Exception:
            if not (resumes or any(folder.glob(f"{header['name']}*"))):
                (folder / HEADER).unlink(missing_ok=True)  # so that the corrected job is not refused
            raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise SettingError(
            f"Another run is using the checkpoint {folder}. Wait for it to end, or name another folder."
        ) from None
    except OSError as error:
        raise SettingError(f"Cannot write {folder}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()


def other_job(folder: PathLike, faults: Sequence[str]) -> SettingError:
    return SettingError(
        f"The checkpoint {folder} is of a run with other data or settings: {'; '.join(faults)}. "
        f"Resume it as it was started. {AFRESH}"
    )


def _matching_header(folder: Path, now: State) -> State:
    if (then := read_state(folder / HEADER)) is None:
        raise SettingError(f"The checkpoint {folder} is damaged: its header cannot be read. {AFRESH}")
    if then["version"] != now["version"]:
        raise SettingError(
            f"The checkpoint {folder} was written by bpnn {then['version']}, and this is {now['version']}. "
            f"Resume it with that release. {AFRESH}"
        )
    faults = changes(then["settings"], now["settings"])
    faults += [f"{name} changed" for name in differing(then["data"], now["data"])]
    if faults:
        raise other_job(folder, faults)
    # A job that a scheduler has moved to another machine must not lose its work.
    if moves := changes(then["machine"], now["machine"]):
        warnings.warn(
            f"Resuming {folder}, but {'; '.join(moves)}. Rounding may differ, so the model may not equal "
            "that of an unbroken run bit for bit.",
            stacklevel=2,
        )
    return then
