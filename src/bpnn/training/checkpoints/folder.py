"""A checkpoint's folder: who may use it, and its header, which says what job it belongs to."""

import secrets
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bpnn.engines.threads import thread_limit
from bpnn.errors import SettingError
from bpnn.solvers.monitor import State
from bpnn.support.files import PathLike
from bpnn.support.version import __version__
from bpnn.training.checkpoints.checkpointer import SUFFIX, CheckpointManager, read_state, write_state

HEADER, LOCK = f"bpnn-checkpoint{SUFFIX}", "bpnn-checkpoint.lock"
AFRESH = "To start afresh, delete the folder or name another."


class Identity(NamedTuple):
    """What tells one job from another. The keys are the words that a message uses."""

    data: Mapping[str, str | None]  # digests
    settings: Mapping[str, Any]
    n_jobs: int | None = None

    def described(self) -> dict[str, dict[str, Any]]:
        settings = {name: _plain(value) for name, value in self.settings.items()}
        return {"data": dict(self.data), "settings": settings, "machine": _machine(self.n_jobs)}


class Checkpoint(NamedTuple):
    """It pickles, so that other processes can train parts of the job."""

    folder: Path
    name: str  # begins the names of its fits' files
    drawn: State  # whatever the job's first run drew at random, to start from again

    def part(self, number: int) -> "Checkpoint":
        """Return the checkpoint of one of several models that are trained in any order."""
        return self._replace(name=f"{self.name}.{number}")

    def manager(self) -> CheckpointManager:
        return CheckpointManager(self.folder, self.name)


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


def _locked(folder: Path) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(exist_ok=True)
        return FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise SettingError(
            f"Another run is using the checkpoint {folder}. Wait for it to end, or name another folder."
        ) from None
    except OSError as error:
        raise SettingError(f"Cannot write {folder}: {error.strerror or error}.") from error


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
    faults = _changes(then["settings"], now["settings"])
    faults += [f"{name} changed" for name in _differing(then["data"], now["data"])]
    if faults:
        raise other_job(folder, faults)
    # A job that a scheduler has moved to another machine must not lose its work.
    if moves := _changes(then["machine"], now["machine"]):
        warnings.warn(
            f"Resuming {folder}, but {'; '.join(moves)}. Rounding may differ, so the model may not equal "
            "that of an unbroken run bit for bit.",
            stacklevel=2,
        )
    return then


def _changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [f"{name} was {then.get(name)!r} and is now {now.get(name)!r}" for name in _differing(then, now)]


def _differing(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [name for name in {**then, **now} if then.get(name) != now.get(name)]


def _machine(n_jobs: int | None) -> dict[str, Any]:
    import llvmlite
    import scipy

    from bpnn.engines.cpu.codegen.target import host

    libraries = {"NumPy": np.__version__, "SciPy": scipy.__version__, "llvmlite": llvmlite.__version__}
    return {"the CPU": host().cpu, "the number of threads": int(thread_limit(n_jobs)), **libraries}


def _plain(value: Any) -> Any:
    """Return it as it would come back from JSON."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    return [_plain(each) for each in value] if np.iterable(value) else str(value)
