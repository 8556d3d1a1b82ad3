"""Copies rows, as they are, transposed or rounded to bf16, optionally picked through the epoch's order."""

from bpnn.engines.cpu.codegen import bf16, vector_math
from bpnn.engines.cpu.codegen.emitter import Emitter
from bpnn.engines.cpu.codegen.values import SIZES, IrValue


class _CopyArguments:
    """The arguments that these kernels share."""

    def __init__(self, k: Emitter, ordered: bool) -> None:
        self.k = k
        self.count, self.columns, self.ahead = k.integers(3)
        self.stride, source_pace, self.out_stride, out_pace = k.integers(4)
        source, out = k.pointers(2)
        self.source, self.out = source + k.position * source_pace, out + k.position * out_pace
        self.order = (k.pointers(1)[0], k.integers(1)[0] - 1) if ordered else None

    def start(self, row: IrValue) -> IrValue:
        if self.order is not None:
            row = self.k.load_index(self.order[0], self.k.position + row)
        return self.source + row * self.stride

    def start_ahead(self, row: IrValue) -> IrValue:
        """The row to prefetch: shuffled rows are scattered, so the CPU cannot foresee them."""
        if self.order is None:
            return self.start(row + self.ahead)
        return self.start(vector_math.minimum(row + self.ahead, self.order[1] - self.k.position))


def copy_rows(k: Emitter, code: str, lanes: int, ragged: bool, ordered: bool) -> None:
    rows = _CopyArguments(k, ordered)
    with k.loop(rows.count, never_empty=True) as row:
        source, ahead, out = rows.start(row), rows.start_ahead(row), rows.out + row * rows.out_stride

        def visit(column: IrValue, mask: IrValue | None) -> None:
            offset = column * SIZES[code]
            k.prefetch(ahead + offset)
            k.store(k.load(source + offset, code, lanes, mask), out + offset, mask)

        k.sweep(rows.columns, lanes, ragged, visit)


def transpose_rows(
    k: Emitter, code: str, lanes: int, ragged: bool, ordered: bool, wide: bool, rest: int
) -> None:
    """Turn `lanes` rows at a time, 128 bits of each: first whole pieces if `wide`, then `rest` columns."""
    rows, size = _CopyArguments(k, ordered), SIZES[code]
    piece, whole = 16 // size, rows.columns - rest
    if ordered:
        with k.loop((rows.ahead > 0).select(rows.count, 0)) as row:
            k.prefetch(rows.start_ahead(row))
    with k.loop(rows.count, lanes, never_empty=True) as row:
        mask = k.first_lanes(rows.count - row, lanes) if ragged else None
        numbers = [row + r for r in range(lanes)]
        starts = [rows.start(vector_math.minimum(n, rows.count - 1) if ragged else n) for n in numbers]
        out = rows.out + row * size

        def turn(column: IrValue, count: int) -> None:
            offset = column * size
            pieces = [k.load(start + offset, code, count) for start in starts]
            if count == 1:
                vectors = [_joined(pieces)]
            else:
                pieces = [part.shuffle([min(c, count - 1) for c in range(piece)]) for part in pieces]
                vectors = _transposed_pieces([_joined(pieces[r::piece]) for r in range(piece)])
            for c in range(count):
                k.store(vectors[c], out + (column + c) * rows.out_stride, mask)

        if wide:
            with k.loop(whole, piece, never_empty=True) as column:
                turn(column, piece)
        if rest:
            turn(whole, rest)


def pair_columns(k: Emitter) -> None:
    """Round float32 rows to bf16. An odd last element gets a zero for its partner."""
    rows, lanes = _CopyArguments(k, False), bf16.LANES
    with k.tiles(rows.count, 1, rows.columns, 2 * lanes) as (row, column):
        left, source = rows.columns - column, rows.start(row) + column * 4
        halves = (
            k.load(source + 4 * first, "f", lanes, k.first_lanes(left - first, lanes)) for first in (0, lanes)
        )
        out = rows.out + row * rows.out_stride + column * 2
        k.store(bf16.rounded(*halves, interleaved=False), out, k.first_lanes((left + 1) >> 1, lanes))


def pair_rows(k: Emitter) -> None:
    """Round to bf16 and interleave each two rows into one. An odd last row gets zeros for its partner."""
    rows, lanes = _CopyArguments(k, False), bf16.LANES
    with k.tiles(rows.count, 2, rows.columns, lanes) as (row, column):
        left, offset = rows.columns - column, column * 4
        masks = k.first_lanes(left, lanes), k.first_lanes((row + 1 < rows.count).select(left, 0), lanes)
        for r in (0, 1):
            k.prefetch(rows.start_ahead(row + r) + offset)
        halves = (k.load(rows.start(row + r) + offset, "f", lanes, mask) for r, mask in enumerate(masks))
        out = rows.out + (row >> 1) * rows.out_stride + offset
        k.store(bf16.rounded(*halves, interleaved=True), out, masks[0])


def _joined(parts: list[IrValue]) -> IrValue:
    if len(parts) == 1:
        return parts[0]
    left, right = _joined(parts[: len(parts) // 2]), _joined(parts[len(parts) // 2 :])
    return left.shuffle(range(2 * left.lanes), right)


def _transposed_pieces(vectors: list[IrValue]) -> list[IrValue]:
    """Transpose the square that n vectors form within each run of n lanes, by repeated interleaving."""
    n, lanes = len(vectors), vectors[0].lanes
    low = [side + start + i for start in range(0, lanes, n) for i in range(n // 2) for side in (0, lanes)]
    high = [index + n // 2 for index in low]
    for _ in range(n.bit_length() - 1):
        pairs = zip(vectors[: n // 2], vectors[n // 2 :], strict=True)
        vectors = [x.shuffle(picks, y) for x, y in pairs for picks in (low, high)]
    return vectors
