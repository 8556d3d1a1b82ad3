"""Calling a native parser in a process of its own. A damaged file can crash one, or take all memory.

loky's executor took 0.2 s to start where this takes 0.05, and refuses to start in a multiprocessing worker.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from bpnn.errors import BpnnError, DataError

T = TypeVar("T")

# What the parser may use, and how much more for each byte of the file, which may be tightly packed.
_BYTES, _BYTES_A_BYTE = 5 * 2**29, 1000
_SECONDS, _SECONDS_A_BYTE = 60, 1e-4


def parse_isolated(parse: Callable[..., T], path: Path, data: bytes, *more: object, damaged: str) -> T:
    """Return `parse(path, data, *more)`. Any failure but our own errors says `damaged`, with its {cause}."""
    own = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(
        command, input=pickle.dumps((parse, path, data, more)), capture_output=True, env=os.environ | own
    )
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
    if done.returncode:
        cause = last_words if done.returncode == 1 else "its reader crashed or ran out of memory"
        raise DataError(f"{path} {damaged.format(cause=cause)}")
    if isinstance(result := pickle.loads(done.stdout), BpnnError):
        raise result
    return result


def _serve() -> None:
    parse, path, data, more = pickle.load(sys.stdin.buffer)
    if sys.platform != "win32":
        import resource

        for what, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_DATA, _BYTES + _BYTES_A_BYTE * len(data)),
            (resource.RLIMIT_CPU, _SECONDS + int(_SECONDS_A_BYTE * len(data))),
        ):
            with suppress(ValueError, OSError):  # a lower limit is in force
                resource.setrlimit(what, (most, most))
    try:
        result: Any = parse(path, data, *more)
    except BpnnError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _serve()
