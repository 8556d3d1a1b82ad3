"""Views of memory that does not exist yet. Plans are written in these, and given addresses when bound."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.kernels.elementwise import Formula

LINE = 64  # bytes


class Matrix(NamedTuple):
    """Strides and offsets count bytes."""

    space: Hashable
    offset: int
    code: str
    height: int
    width: int
    row_stride: int
    column_stride: int
    pace: int = 0  # how far the view moves for each unit of the position

    @property
    def T(self) -> "Matrix":
        space, offset, code, height, width, row_stride, column_stride, pace = self
        return Matrix(space, offset, code, width, height, column_stride, row_stride, pace)

    def rows(self, first: int, count: int) -> "Matrix":
        return self.part(first, count, 0, self.width)

    def columns(self, first: int, count: int) -> "Matrix":
        return self.part(0, self.height, first, count)

    def sliding(self, first: int, count: int, by: int) -> "Matrix":
        """Columns that move on by so many for each unit of the position."""
        return self.columns(first, count)._replace(pace=by * self.column_stride)

    def part(self, top: int, height: int, left: int, width: int) -> "Matrix":
        space, offset, code, old_height, old_width, row_stride, column_stride, pace = self
        assert 0 <= top < top + height <= old_height and 0 <= left < left + width <= old_width
        offset += top * row_stride + left * column_stride
        return Matrix(space, offset, code, height, width, row_stride, column_stride, pace)

    def broadcast(self, height: int, width: int) -> "Matrix":
        space, offset, code, old_height, old_width, row_stride, column_stride, pace = self
        assert old_height in (1, height) and old_width in (1, width)
        strides = row_stride * (old_height == height), column_stride * (old_width == width)
        return Matrix(space, offset, code, height, width, *strides, pace)

    @property
    def size(self) -> int:
        return SIZES[self.code]

    @property
    def has_vector_rows(self) -> bool:
        return self.width == 1 or self.column_stride == SIZES[self.code]

    @property
    def end(self) -> int:
        last = (self.height - 1) * self.row_stride + (self.width - 1) * self.column_stride
        return self.offset + last + self.size


def dense(space: Hashable, code: str, height: int, width: int, first: int = 0) -> Matrix:
    """A C-ordered matrix that starts at element `first` of a space."""
    size = SIZES[code]
    return Matrix(space, first * size, code, height, width, width * size, size)


def padded(space: Hashable, code: str, height: int, width: int, *, transposed: bool = False) -> Matrix:
    """A matrix whose rows (or columns) start on cache lines, spaced so as not to crowd a few cache sets."""
    if transposed:
        return padded(space, code, width, height).T
    lines = -(-width * SIZES[code] // LINE)
    return Matrix(space, 0, code, height, width, (lines + (lines % 8 == 0)) * LINE, SIZES[code])


class Effect(NamedTuple):
    """outputs = formula(inputs), element by element. After a product, that is the formula's first input."""

    formula: Formula
    inputs: tuple[Matrix, ...]
    outputs: tuple[Matrix, ...]
    total: int | None = None  # which of the thread's sums takes the formula's last result

    @property
    def model(self) -> Matrix:
        """The operand that gives the shape and the direction of the vectors."""
        return (self.outputs or self.inputs)[0]

    def viewed(self, view: Callable[[Matrix], Matrix]) -> "Effect":
        return Effect(self.formula, tuple(map(view, self.inputs)), tuple(map(view, self.outputs)), self.total)

    @property
    def T(self) -> "Effect":
        return self.viewed(lambda m: m.T)

    def part(self, top: int, height: int, left: int, width: int) -> "Effect":
        if (height, width) == (self.model.height, self.model.width):
            return self
        return self.viewed(lambda m: m.part(top, height, left, width))

    @property
    def has_vector_rows(self) -> bool:
        varying = (m for m in self.inputs if m.column_stride)
        return all(m.has_vector_rows for m in (*self.outputs, *varying))


def effect(formula: Formula, inputs: list[Matrix], outputs: list[Matrix], total: int | None = None) -> Effect:
    """Inputs of one row or one column are broadcast, as in NumPy."""
    model = (outputs or inputs)[0]
    broadcast = tuple(m.broadcast(model.height, model.width) for m in inputs)
    return Effect(formula, broadcast, tuple(outputs), total)
