"""Turns a kernel's emitting function into the address of machine code, by way of a cache on disk.

Each cached file is a checksum and then the code. A cache that is missing, damaged or read-only costs a
compilation and nothing else.
"""

import hashlib
import os
import re
import signal
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from platformdirs import user_cache_path

from bpnn import nn
from bpnn.engines.cpu.codegen.emitter import Emitter
from bpnn.engines.cpu.codegen.target import CpuTarget, host
from bpnn.engines.threads import held_across_fork
from bpnn.errors import BpnnError
from bpnn.support.files import replacing
from bpnn.support.version import __version__

Kernel = Callable[..., None]  # (Emitter, *choices)

_lock = held_across_fork(threading.RLock())  # a child must not inherit half a compilation
MOST_KERNELS = 16_384  # about 70 MB; a fit uses some dozens
_CACHE_FILE = re.compile(r"(\.bpnn-\d+-)?kernel_[0-9a-f]{32}")  # the folder may hold other files too


@cache
def kernel_address(target: CpuTarget, kernel: Kernel, *choices: Hashable) -> int:
    """Return the code for one variant of a kernel. It lives as long as the process."""
    name = kernel_name(_spelled((_TOOLCHAIN, target, kernel, choices)))
    with _lock, _ctrl_c_postponed():
        loader = _loader()
        if not loader.get_function_address(name):
            code = read_cached(name)
            if code is None:
                code = _machine(target).emit_object(optimised(target, name, kernel, *choices))
                write_cached(name, code)
            loader.add_object_file(llvm.ObjectFileRef.from_data(code))
            loader.finalize_object()
        return loader.get_function_address(name)


@contextmanager
def _ctrl_c_postponed() -> Iterator[None]:
    """llvmlite's finalisers and callbacks would swallow it. A kernel takes some hundredths of a second."""
    handler, caught = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for arguments in caught:
            handler(*arguments)


def optimised(target: CpuTarget, name: str, kernel: Kernel, *choices: Hashable) -> llvm.ModuleRef:
    emitter = Emitter(target, name)
    kernel(emitter, *choices)
    module = llvm.parse_assembly(emitter.finish())
    module.data_layout = str(_machine(target).target_data)
    module.verify()
    # Kernels are vectorised and unrolled as emitted, so the full pipeline would only cost time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(_machine(target), llvm.create_pipeline_tuning_options()))
    return module


@cache
def _machine(target: CpuTarget) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, jit=True)


@cache
def _loader() -> llvm.ExecutionEngine:
    # It takes ownership of its machine, so it gets one of its own.
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine.__wrapped__(host()))


def _spelled(choice: Any) -> str:
    """Like repr, but the same in every process."""
    if isinstance(choice, tuple):
        return f"({','.join(map(_spelled, choice))})"
    return f"{choice.__module__}.{choice.__qualname__}" if callable(choice) else repr(choice)


def _toolchain() -> str:
    """Changes whenever the same kernel might compile to other code."""
    folders = [Path(__file__).parents[2], Path(nn.__file__).parent]
    sources = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return f"{__version__} {llvm.llvm_version_info} {hashlib.sha256(sources).hexdigest()}"


_TOOLCHAIN = _toolchain()  # now, while the files are those that were imported: an upgrade may replace them


def cache_folder() -> Path:
    return Path(os.environ.get("BPNN_CACHE_DIR") or user_cache_path("bpnn", appauthor=False))


def kernel_name(key: str) -> str:
    return "kernel_" + hashlib.sha256(key.encode()).hexdigest()[:32]


def read_cached(name: str) -> bytes | None:
    with suppress(OSError):
        stored = (cache_folder() / name).read_bytes()
        if stored[:32] == _checksum(name, stored[32:]):
            return stored[32:]
    return None


def write_cached(name: str, code: bytes) -> None:
    with suppress(OSError, BpnnError):
        (folder := cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        _prune(folder)
        with replacing(folder / name, durable=False) as temporary:
            temporary.write_bytes(_checksum(name, code) + code)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@cache  # once a process
def _prune(folder: Path) -> None:
    """Halve a full cache. Those longest unused go, which are first of all those of earlier releases."""
    with suppress(OSError):  # another process is at it too, or the folder is read-only
        kernels = [entry for entry in os.scandir(folder) if _CACHE_FILE.fullmatch(entry.name)]
        if len(kernels) > MOST_KERNELS:
            kernels.sort(key=lambda entry: max(entry.stat().st_atime, entry.stat().st_mtime))
            for entry in kernels[: -MOST_KERNELS // 2]:
                Path(entry).unlink(missing_ok=True)
