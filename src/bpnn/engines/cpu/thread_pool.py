"""Helper threads. They change only the speed, and none outlives the fit or prediction that needed it."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue

import numpy as np

from bpnn.engines.cancellation import check_cancelled
from bpnn.engines.cpu.codegen.compiler import kernel_address
from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.kernels import control
from bpnn.nn.layers import aligned_zeros
from bpnn.support.arrays import Array

POLL = 0.05  # seconds; on Windows a wait without a limit ignores Ctrl-C


class ThreadPool:
    """The mailboxes of up to `size` threads, the leader's included, and the helpers that watch them."""

    def __init__(self, target: CpuTarget, size: int) -> None:
        self.mailboxes = aligned_zeros(size * control.MAILBOX_BYTES // 8, np.int64, control.MAILBOX_BYTES)
        self._states = self.mailboxes[:: control.MAILBOX_BYTES // 8]
        self._enter, self._depth = entry(target), 0
        arguments = (give_way(), self.mailboxes.ctypes.data)
        words = control.call_words(kernel_address(target, control.help_out), arguments)
        self._routine = np.array([*words, 0], np.int64)
        self._helpers: list[threading.Thread] = []

    @contextmanager
    def running(self, threads: int = 1) -> Iterator[None]:
        """Have that many at work, the caller included. Helpers leave when the outermost such block ends."""
        self._depth += 1
        try:
            for number in range(len(self._helpers) + 1, threads):
                self._states[number] = control.IDLE
                self._helpers.append(threading.Thread(target=self._help, args=(number,), daemon=True))
                self._helpers[-1].start()
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self._states[:] = control.QUIT
                helpers, self._helpers = self._helpers, []
                for helper in filter(threading.Thread.is_alive, helpers):
                    helper.join()

    @property
    def is_running(self) -> bool:
        return self._depth > 0

    def _help(self, number: int) -> None:
        self._enter(self._routine.ctypes.data, number)


def call_interruptibly(call: Callable[[], None], stop: Array) -> None:
    """Make a long native call on a thread of its own, so that this one can take Ctrl-C and set `stop`."""
    # Ctrl-C can strike between any two lines, and an interrupted `join` would take the thread for ended.
    ended: SimpleQueue[None] = SimpleQueue()
    busy, wanted = threading.Lock(), True

    def work() -> None:
        with busy:
            if wanted:
                call()
                stop[...] = 0
        ended.put(None)

    thread = threading.Thread(target=work)
    try:
        thread.start()
        while True:
            with suppress(Empty):
                ended.get(timeout=POLL)
                return thread.join()
            check_cancelled()
    except BaseException:
        wanted, stop[...] = False, 1
        with busy:
            stop[...] = 0
        if thread.is_alive():
            thread.join()
        raise


@cache
def entry(target: CpuTarget) -> "ctypes._CFunctionType":
    """The function that runs a routine at a position. It releases the GIL."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(kernel_address(target, control.enter))


@cache
def give_way() -> int:
    """The address of the system's function that offers this core to another thread."""
    function = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
