"""The loop over training steps: shuffle, set the step's scalars, run it, and log its sums."""

from contextlib import nullcontext

from bpnn.engines.cpu.codegen.emitter import Emitter
from bpnn.engines.cpu.codegen.values import ELEMENTS, I32, SIZES, IrValue
from bpnn.engines.cpu.kernels.control import MAILBOX_BYTES, run_routine, trying_both_ways
from bpnn.engines.interface import StepLog, Steps

# The 64-bit words that Python fills in. The table has a float64 for each step in each of its ROWS.
JOB = ("first_batch", "steps", "table", "decay", "batch_decay")
ROWS = (*StepLog._fields, *Steps._fields)
# What each step's kernels read, 8 bytes apart.
SCALARS = ("inverse_weight", "decay", *Steps._fields)
# Each thread's float64 sums.
LOSS, SQUARES = 0, 1


def run_steps(
    k: Emitter, code: str, weighted: bool, given: tuple[str, ...], measures: bool, in_doubt: bool
) -> None:
    """`given` names the fields of `Steps` that the kernels use; `in_doubt`, whether helpers pay."""
    n_rows, batch_size, threads = k.integers(3)
    job, scalars, sums, mailboxes, order, new_epoch, whole_batch, last_batch = k.pointers(8)
    weights = k.pointers(1)[0] if weighted else None
    measure = k.pointers(1)[0] if measures else None
    word = {name: job + 8 * index for index, name in enumerate(JOB)}
    steps, table = k.load(word["steps"], "q"), k.load_pointer(word["table"])
    position, double = k.variable(k.load(word["first_batch"], "q") * batch_size), ELEMENTS["d"]

    def set_scalar(name: str, value: IrValue) -> None:
        cast = ("fptoui", I32) if name == "dropout_key" else ("fptrunc", ELEMENTS[code])
        k.store(value.convert(*cast), scalars + 8 * SCALARS.index(name))

    def cell(name: str, step: IrValue) -> IrValue:
        return table + (steps * ROWS.index(name) + step) * 8

    def collect(which: int) -> IrValue:
        total = k.variable(k.wrap(double(0.0)))
        with k.loop(threads, never_empty=True) as thread:
            address = sums + thread * MAILBOX_BYTES + 8 * which
            total.value += k.load(address, "d")
            k.store(total.value.like(0.0), address)
        return total.value

    with k.loop(steps) as step:
        start = position.value
        is_last = start + batch_size >= n_rows
        end = is_last.select(n_rows, start + batch_size)
        with k.when(start.equals(0)):
            run_routine(k, new_epoch, start)
        weight = k.variable((end - start).convert("sitofp", double))
        if weights is not None:
            weight.value = weight.value.like(0.0)
            with k.loop(end, start=start) as row:
                own = k.load(weights + k.load_index(order, row) * SIZES[code], code)
                weight.value += own.convert("fpext", double)
        with k.when(weight.value.differs(0.0)):
            inverse = 1.0 / weight.value
            set_scalar("inverse_weight", inverse)
            set_scalar("decay", k.load(word["batch_decay"], "d") * inverse + k.load(word["decay"], "d"))
            for name in given:
                set_scalar(name, k.load(cell(name, step), "d"))
            with trying_both_ways(k, mailboxes) if in_doubt else nullcontext():
                run_routine(k, is_last.select(last_batch, whole_batch), start)
        k.store(weight.value, cell("weight", step))
        k.store(collect(LOSS), cell("loss", step))
        k.store(collect(SQUARES), cell("squares", step))
        if measure is not None:
            with k.when(is_last):
                run_routine(k, measure, k.integer(0))
                k.store(collect(LOSS), cell("loss_after", step))
                k.store(collect(SQUARES), cell("squares_after", step))
        position.value = is_last.select(0, end)
