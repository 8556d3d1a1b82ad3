"""Kernels that run other kernels: in sequence, in a loop, or on several threads.

A routine is a run of calls, each [kernel, its length in bytes, arguments...], and then a 0.

The calling thread leads. It posts each share of parallel work in a helper's mailbox, does its own, and
takes back any share that is still unclaimed. So a helper that is late, descheduled or absent costs
little, and the result never depends on who did a share.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from bpnn.engines.cpu.codegen.emitter import VOID, Emitter
from bpnn.engines.cpu.codegen.values import I32, I64, IrValue, call

Word = TypeVar("Word")

IDLE, POSTED, CLAIMED, QUIT = range(4)
MAILBOX_BYTES = 128  # CPUs fetch cache lines in pairs
ROUTINE, POSITION = 8, 16  # after the state
# The leader keeps these in its own mailbox, the first.
ALONE, STEP, QUICKEST_BEFORE, QUICKEST = 8, 16, 24, 32
TRIAL_EVERY, SETTLING_STEPS, TRIAL_STEPS = 256, 2, 6
SPINS = 128  # then a waiting thread offers its core to others


def call_words(kernel: int, arguments: Sequence[Word]) -> list[int | Word]:
    return [kernel, 8 * (2 + len(arguments)), *arguments]


def run_routine(k: Emitter, routine: IrValue, position: IrValue) -> None:
    at = k.variable(routine)
    with k.while_(lambda: k.load(at.value, "q").differs(0)):
        here = at.value
        at.value = here + k.load(here + 8, "q")
        k.call_pointer(k.load(here, "q"), VOID, here + 16, position)


def enter(k: Emitter) -> None:
    """Python's way in: its `arguments` are a routine."""
    with _denormals_flushed(k):
        run_routine(k, k.next_argument(), k.position)


def repeat(k: Emitter, relative: bool) -> None:
    """Once the word at `stop` is set, it ends after the turn that it is in."""
    count, first, stride = k.integers(3)
    routine, stop = k.pointers(2)
    origin, index = k.position + first if relative else first, k.variable(0)
    with k.while_(lambda: index.value < count):
        run_routine(k, routine, origin + index.value * stride)
        index.value = may_go_on(k, stop).select(index.value + 1, count)


def unless_stopped(k: Emitter) -> None:
    routine, stop = k.pointers(2)
    with k.when(may_go_on(k, stop)):
        run_routine(k, routine, k.position)


def may_go_on(k: Emitter, stop: IrValue) -> IrValue:
    return _state(k, stop).equals(0)


def fork(k: Emitter) -> None:
    """Run routines side by side and wait for them all."""
    count, give_way = k.integers(2)
    (mailboxes,) = k.pointers(1)
    routines = k.next_argument()
    alone = k.load(mailboxes + ALONE, "q").differs(0)
    with k.loop(alone.select(0, count), start=1) as share:
        mailbox = mailboxes + share * MAILBOX_BYTES
        k.store(k.load_pointer(routines + share * 8), mailbox + ROUTINE)
        k.store(k.position, mailbox + POSITION)
        _publish(k, mailbox, POSTED)
    with k.loop(alone.select(count, 1), never_empty=True) as share:
        run_routine(k, k.load_pointer(routines + share * 8), k.position)
    with k.loop(count, start=1) as share:
        _do_if_unclaimed(k, mailboxes + share * MAILBOX_BYTES)
    with k.loop(count, start=1) as share:
        _wait_while(k, lambda: _state(k, mailboxes + share * MAILBOX_BYTES).equals(CLAIMED), give_way)


def help_out(k: Emitter) -> None:
    """A helper thread's whole life. Its position is the number of its mailbox."""
    (give_way,) = k.integers(1)
    mailbox = k.pointers(1)[0] + k.position * MAILBOX_BYTES
    with k.while_(lambda: _state(k, mailbox).differs(QUIT)):
        _do_if_unclaimed(k, mailbox)
        _wait_while(k, lambda: (_state(k, mailbox) & 1).equals(0), give_way)  # idle, or taken back


@contextmanager
def trying_both_ways(k: Emitter, mailboxes: IrValue) -> Iterator[None]:
    """Time the step inside, now and then try it with or without helpers, and keep to the quicker way.

    Passing data between two cores takes several times longer on some pairs than on others, and a virtual
    machine is not told which it has. For a short step that decides whether helpers gain or lose.
    """

    def clock() -> IrValue:
        return k.wrap(call(k.builder, "llvm.readcyclecounter", I64))

    started = clock()
    yield
    taken, step = clock() - started, k.load(mailboxes + STEP, "q")
    taken += k.load(mailboxes + ALONE, "q").equals(0).select(taken >> 4, 0)  # helpers must win clearly
    k.store((step + 1) & (TRIAL_EVERY - 1), mailboxes + STEP)
    with k.when(step < 2 * TRIAL_STEPS):
        restarts = step.equals(SETTLING_STEPS) | step.equals(TRIAL_STEPS + SETTLING_STEPS)
        quickest = restarts.select(taken, taken.intrinsic("umin", k.load(mailboxes + QUICKEST, "q").ir))
        k.store(quickest, mailboxes + QUICKEST)
        begins = step.equals(TRIAL_STEPS - 1)
        fails = step.equals(2 * TRIAL_STEPS - 1) & (quickest > k.load(mailboxes + QUICKEST_BEFORE, "q"))
        with k.when(begins | fails):
            k.store(quickest, mailboxes + QUICKEST_BEFORE)
            k.store(k.load(mailboxes + ALONE, "q") ^ 1, mailboxes + ALONE)


def _state(k: Emitter, mailbox: IrValue) -> IrValue:
    return k.wrap(k.builder.load_atomic(mailbox.ir, "acquire", 8, typ=I64))


def _publish(k: Emitter, mailbox: IrValue, state: int) -> None:
    typed = k.builder.inttoptr(k.builder.ptrtoint(mailbox.ir, I64), I64.as_pointer())  # llvmlite insists
    k.builder.store_atomic(I64(state), typed, "release", 8)


def _do_if_unclaimed(k: Emitter, mailbox: IrValue) -> None:
    with k.when(_state(k, mailbox).equals(POSTED)):
        swap = k.builder.cmpxchg(mailbox.ir, I64(POSTED), I64(CLAIMED), "acquire", "monotonic")
        with k.when(k.wrap(k.builder.extract_value(swap, 1))):
            run_routine(k, k.load_pointer(mailbox + ROUTINE), k.load(mailbox + POSITION, "q"))
            _publish(k, mailbox, IDLE)


def _wait_while(k: Emitter, waiting: Callable[[], IrValue], give_way: IrValue) -> None:
    spins = k.variable(0)
    with k.while_(waiting):
        spins.value += 1
        if k.target.is_x86:
            call(k.builder, "llvm.x86.sse2.pause", VOID)
        with k.when(spins.value > SPINS):
            k.call_pointer(give_way, I32)


@contextmanager
def _denormals_flushed(k: Emitter) -> Iterator[None]:
    """Dead units' moments decay into denormals, which are up to a hundred times slower."""
    if k.target.is_x86:
        register = k.stack(4)
        call(k.builder, "llvm.x86.sse.stmxcsr", VOID, register.ir)
        before = k.load(register, "I")

        def set_mode(mode: IrValue) -> None:
            k.store(mode, register)
            call(k.builder, "llvm.x86.sse.ldmxcsr", VOID, register.ir)

        set_mode(before | 0x8040)  # flush to zero, and denormals are zero
        yield
        set_mode(before)
    elif k.target.is_arm:
        before = k.wrap(call(k.builder, "llvm.aarch64.get.fpcr", I64))
        call(k.builder, "llvm.aarch64.set.fpcr", VOID, (before | 1 << 24).ir)
        yield
        call(k.builder, "llvm.aarch64.set.fpcr", VOID, before.ir)
    else:
        yield
