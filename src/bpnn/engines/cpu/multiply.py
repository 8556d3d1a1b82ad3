"""Matrix products: blocked for the cache, packed where that pays, and cut into register tiles."""

from bpnn.engines import fused
from bpnn.engines.cpu import tiling
from bpnn.engines.cpu.algebra import ROWS_AHEAD, Algebra, even_spans, spans, store
from bpnn.engines.cpu.kernels import copies, products
from bpnn.engines.cpu.kernels.products import Tile
from bpnn.engines.cpu.matrix import LINE, Effect, Matrix, dense

PACK_ROWS = 96  # from this many uses on, copying B into panels pays for itself
PACK_BYTES = 2**15  # a smaller B stays in the nearest cache wherever it lies
BF16_SIDE = 32  # a product with a shorter side gains less than the conversion costs


def product(algebra: Algebra, a: Matrix, b: Matrix, work: Effect) -> None:
    """Apply `work` to the elements of A B."""
    assert (a.height, a.width, b.width) == (work.model.height, b.height, work.model.width)
    method = tiling.best_method(algebra.target, a, b, work.model, _in_bf16(algebra, a, b))
    if method.transposed:
        a, b, work = b.T, a.T, work.T
    compute = _dots if method.by_dots else _outer
    rows, columns, unit = a.height, b.width, LINE // b.size
    if columns >= rows or columns >= 4 * unit * algebra.threads:  # then each thread packs only its part of B
        for one, first, count in algebra.shares(method.cycles, columns, unit):
            compute(one, a, b.columns(first, count), work.part(0, rows, first, count))
    else:
        for one, first, count in algebra.shares(method.cycles, rows, unit):
            compute(one, a.rows(first, count), b, work.part(first, count, 0, columns))


def _in_bf16(algebra: Algebra, a: Matrix, b: Matrix) -> bool:
    return algebra.program.bf16 and min(a.height, a.width, b.width) >= BF16_SIDE


def _outer(algebra: Algebra, a: Matrix, b: Matrix, work: Effect) -> None:
    rows, columns, paired = a.height, b.width, _in_bf16(algebra, a, b)
    if not work.has_vector_rows:
        result = algebra.scratch("result", rows, columns)
        _outer(algebra, a, b, store(result))
        _apply(algebra, result, work)
        return
    depth, (_, lanes, _) = -(-a.width // 2) if paired else a.width, algebra.vectors(columns)
    _, height, width = tiling.outer_tile(algebra.target.registers, rows, columns, lanes, a.T.has_vector_rows)
    panel = width * lanes  # the columns of B that one tile reads
    panels = algebra.target.cache_bytes // (depth * panel * b.size) if rows > height else columns
    if not panels:
        _in_two_halves(algebra, a, b, work)
        return
    awkward = b.row_stride % LINE or b.offset % LINE or b.row_stride % (8 * LINE) == 0
    packs = rows >= PACK_ROWS and awkward and depth * columns * b.size > PACK_BYTES
    if paired:
        a = _paired(algebra, a, "paired a")
    for left, group in even_spans(columns, -(-columns // (panels * panel)), panel):
        source, column_stride = b.columns(left, group), b.size
        if packs or paired or not b.has_vector_rows:
            source, column_stride = _packed(algebra, source, panel, paired), depth * b.size
        for down in tiling.even_runs(rows, height):
            for across in tiling.vector_runs(group, lanes, width):
                tile = Tile(b.code, lanes, down.tile, across.tile, across.length % lanes != 0, paired)
                wiring, operands = algebra.wired(work.part(*down[:2], left + across.first, across.length))
                algebra.program.call(
                    (products.outer_products, tile, a.T.has_vector_rows, depth >= 8, wiring),
                    *(down.length, across.length, depth, a.row_stride, a.column_stride),
                    *(column_stride, source.row_stride, a.rows(*down[:2])),
                    source._replace(offset=source.offset + across.first * column_stride, width=1),
                    *operands,
                )


def _in_two_halves(algebra: Algebra, a: Matrix, b: Matrix, work: Effect) -> None:
    """For a product too deep for even one panel of B to stay in the cache."""
    partial = algebra.scratch(("partial", a.width, work.outputs), a.height, b.width)
    rest = Effect((fused.on_total, 2, work.formula), (partial, *work.inputs), work.outputs, work.total)
    for half, own in zip(even_spans(a.width, 2, 1), (store(partial), rest), strict=True):
        _outer(algebra, a.columns(*half), b.rows(*half), own)


def _packed(algebra: Algebra, b: Matrix, panel: int, paired: bool) -> Matrix:
    """Copy B into panels that lie one after another, so that a tile reads memory in sequence."""
    pieces, depth = spans(b.width, panel), -(-b.height // 2) if paired else b.height
    packed = algebra.program.buffer(dense(("packed", algebra.thread), b.code, len(pieces) * depth, panel))
    for index, (first, count) in enumerate(pieces):
        source, out = b.columns(first, count), packed.part(index * depth, depth, 0, count)
        if not source.has_vector_rows:
            algebra.copy_rows(_paired(algebra, source.T, "paired b") if paired else source.T, out.T)
        elif paired:
            _pair_up(algebra, source, out, across=True)
        else:
            algebra.copy_rows(source, out)
    return packed.rows(0, depth)


def _paired(algebra: Algebra, a: Matrix, name: str) -> Matrix:
    """Round to bf16, and join each two neighbours of a row into one 32-bit element."""
    across = not a.has_vector_rows
    out = algebra.scratch(name, a.height, -(-a.width // 2), transposed=across)
    _pair_up(algebra, *((a.T, out.T) if across else (a, out)), across=across)
    return out


def _pair_up(algebra: Algebra, source: Matrix, out: Matrix, across: bool) -> None:
    sizes = (source.height, source.width, ROWS_AHEAD, source.row_stride, 0, out.row_stride, 0)
    algebra.program.call((copies.pair_rows if across else copies.pair_columns,), *sizes, source, out)


def _dots(algebra: Algebra, a: Matrix, b: Matrix, work: Effect) -> None:
    rows, depth, columns = a.height, a.width, b.width
    plain = work.formula == (fused.same,)
    result = work.model if plain else algebra.scratch("result", rows, columns)
    _, lanes, ragged = algebra.vectors(depth)
    tiles = max(1, algebra.target.cache_bytes // (depth * b.size * tiling.DOT_WIDTH))
    for left, group in spans(columns, tiles * tiling.DOT_WIDTH if rows > 1 else columns):
        for down in tiling.even_runs(rows, tiling.dot_height(algebra.target)):
            for across in tiling.vector_runs(group, 1, tiling.DOT_WIDTH):
                out = result.part(*down[:2], left + across.first, across.length)
                algebra.program.call(
                    (products.dot_products, Tile(b.code, lanes, down.tile, across.tile, ragged)),
                    *(down.length, across.length, depth, a.row_stride, b.column_stride, out.row_stride),
                    *(a.rows(*down[:2]), b.columns(left + across.first, across.length), out),
                )
    if not plain:
        _apply(algebra, result, work)


def _apply(algebra: Algebra, result: Matrix, work: Effect) -> None:
    """Apply to a stored product what would have followed it."""
    if work.formula == (fused.same,):
        algebra.copy(result, work.model)
        return
    if not work.has_vector_rows:
        turned = algebra.scratch("turned", result.height, result.width, transposed=True)
        algebra.copy(result, turned)
        result = turned
    algebra.map(work._replace(inputs=(result, *work.inputs)))


def sparse_product(
    algebra: Algebra, weights: Matrix, rows: Matrix, index_code: str, order: Matrix | None, transposed: bool
) -> None:
    """rows = X weights or, `transposed`, weights += Xᵀ rows; X is the program's CSR input."""
    csr = [dense(name, "I", 1, 0) for name in ("X", "indices", "indptr")]
    cycles = 10 * tiling.elementwise_cycles(algebra.target, rows)
    for _, left, columns in algebra.shares(cycles, rows.width, 2 * LINE // rows.size):
        code, lanes = algebra.vectors(columns)[:2]
        for first, count, width in tiling.vector_runs(columns, lanes, algebra.target.registers // 4):
            tile = Tile(code, lanes, 1, width, count % lanes != 0)
            algebra.program.call(
                (products.sparse_products, tile, index_code, order is not None, transposed),
                *(rows.height, count, weights.row_stride, rows.row_stride),
                *(weights.columns(left + first, count), rows.columns(left + first, count), *csr),
                *([] if order is None else [order]),
            )
