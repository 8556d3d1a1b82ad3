"""Builds one kernel: its arguments, memory accesses and control flow.

Every kernel is `void kernel(int64 *arguments, int64 position)`. The position is the first row of the
current block within the rows (or their order), and is all that changes from one call to the next.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import llvmlite.ir as ir

from bpnn.engines.cpu.codegen import values
from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.codegen.values import BIT, ELEMENTS, I32, I64, POINTER, IrValue, Operand, call, vector

VOID = ir.VoidType()
KERNEL = ir.FunctionType(VOID, [POINTER, I64])
Visitor = Callable[[IrValue, IrValue | None], None]


class Variable:
    """A value that may change in a loop. LLVM keeps it in a register."""

    def __init__(self, emitter: "Emitter", start: IrValue) -> None:
        self._start, self._slot = start, emitter.preamble.alloca(start.ir.type)
        self.value = start

    @property
    def value(self) -> IrValue:
        return self._start.wrap(self._start.builder.load(self._slot))

    @value.setter
    def value(self, new: IrValue) -> None:
        self._start.builder.store(new.ir, self._slot)


class Emitter:
    def __init__(self, target: CpuTarget, name: str) -> None:
        self.target, self.module = target, ir.Module()
        self.module.triple, self.module.target = target.triple, target
        self.function = ir.Function(self.module, KERNEL, name)
        self.function.attributes.add("nounwind")
        self.preamble = ir.IRBuilder(self.function.append_basic_block())
        self._body = self.function.append_basic_block()
        self.builder = ir.IRBuilder(self._body)
        self._next_argument, self.position = map(self.wrap, self.function.args)

    def finish(self) -> str:
        self.preamble.branch(self._body)
        self.builder.ret_void()
        return str(self.module)

    def wrap(self, value: ir.Value) -> IrValue:
        return IrValue(self.builder, value)

    def integer(self, number: Operand) -> IrValue:
        return self.position.like(number)

    def full(self, code: str, lanes: int, number: float) -> IrValue:
        return self.wrap(values.constant(vector(ELEMENTS[code], lanes), number))

    def variable(self, start: Operand) -> Variable:
        return Variable(self, self.integer(start))

    # Arguments are read in the order that the caller lists them.

    def integers(self, count: int) -> list[IrValue]:
        return [self.load(self.next_argument(), "q") for _ in range(count)]

    def pointers(self, count: int) -> list[IrValue]:
        return [self.load_pointer(self.next_argument()) for _ in range(count)]

    def next_argument(self) -> IrValue:
        """Return the argument's own address."""
        address, self._next_argument = self._next_argument, self._next_argument + 8
        return address

    # Memory

    def load(self, address: IrValue, code: str, lanes: int = 0, mask: IrValue | None = None) -> IrValue:
        """Load a vector, or a scalar if `lanes` is 0. Lanes outside the mask are not touched and read 0."""
        kind = vector(ELEMENTS[code], lanes) if lanes else ELEMENTS[code]
        if mask is None:
            return self.wrap(self.builder.load(address.ir, typ=kind, align=4))
        name, zeros = f"llvm.masked.load.{values.type_suffix(kind)}.p0", ir.Constant(kind, None)
        return self.wrap(call(self.builder, name, kind, address.ir, I32(4), mask.ir, zeros))

    def load_pointer(self, address: IrValue) -> IrValue:
        return self.wrap(self.builder.load(address.ir, typ=POINTER, align=8))

    def load_index(self, array: IrValue, index: IrValue, code: str = "I") -> IrValue:
        return self.load(array + index * (4 if code == "I" else 8), code).convert("zext", I64)

    def store(self, value: IrValue, address: IrValue, mask: IrValue | None = None) -> None:
        if mask is None:
            self.builder.store(value.ir, address.ir, align=4)
        else:
            name = f"llvm.masked.store.{values.type_suffix(value.ir.type)}.p0"
            call(self.builder, name, VOID, value.ir, address.ir, I32(4), mask.ir)

    def first_lanes(self, count: IrValue, lanes: int) -> IrValue:
        """Return the mask of the first `count` lanes."""
        numbers = self.wrap(ir.Constant(vector(I32, lanes), list(range(lanes))))
        return numbers < count.convert("trunc", I32).splat(lanes)

    def prefetch(self, address: IrValue) -> None:
        """Ask for a cache line. Any address is harmless."""
        call(self.builder, "llvm.prefetch.p0", VOID, address.ir, I32(0), I32(3), I32(1))

    def stack(self, size: int) -> IrValue:
        space = self.preamble.alloca(ir.ArrayType(ir.IntType(8), size))
        space.align, space.type = 64, POINTER
        return self.wrap(space)

    # Control flow

    @contextmanager
    def loop(
        self, stop: Operand, step: int = 1, start: Operand = 0, *, never_empty: bool = False
    ) -> Iterator[IrValue]:
        """Loop as over range(start, stop, step)."""
        counter, body, done = self.variable(start), *(self.function.append_basic_block() for _ in range(2))
        self.builder.cbranch(BIT(1) if never_empty else (counter.value < stop).ir, body, done)
        self.builder.position_at_end(body)
        yield counter.value
        counter.value += step
        self.builder.cbranch((counter.value < stop).ir, body, done)
        self.builder.position_at_end(done)

    @contextmanager
    def tiles(self, rows: IrValue, height: int, columns: IrValue, width: int) -> Iterator[list[IrValue]]:
        """Loop over the first row and column of each tile of a matrix that is not empty."""
        with self.loop(rows, height, never_empty=True) as r, self.loop(columns, width, never_empty=True) as c:
            yield [r, c]

    @contextmanager
    def while_(self, condition: Callable[[], IrValue]) -> Iterator[None]:
        head, body, done = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        self.builder.cbranch(condition().ir, body, done)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(head)
        self.builder.position_at_end(done)

    def when(self, condition: IrValue) -> AbstractContextManager[None]:
        return self.builder.if_then(condition.ir)

    def call_pointer(self, function: IrValue, returns: ir.Type, *arguments: IrValue) -> IrValue:
        signature = ir.FunctionType(returns, [argument.ir.type for argument in arguments])
        callee = self.builder.inttoptr(function.ir, signature.as_pointer())
        return self.wrap(self.builder.call(callee, [argument.ir for argument in arguments]))

    def sweep(self, count: IrValue, lanes: int, ragged: bool, visit: Visitor, start: Operand = 0) -> None:
        """Call visit(index, mask) for each vector of `count` elements; a ragged last one gets a mask."""
        whole = count & -lanes
        with self.loop(whole, lanes, start) as index:
            visit(index, None)
        if ragged:
            visit(whole, self.first_lanes(count - whole, lanes))
