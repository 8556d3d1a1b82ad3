"""Which pieces of a table share a buffer, and how buffers are cut into whole batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bpnn.engines.interface import Rows
from bpnn.support.arrays import Array

PIECE_BYTES, FEWEST_PIECE_ROWS, MOST_PIECE_ROWS = 2**18, 16, 2048
BUFFER_BYTES, FEWEST_PIECES = 2**24, 16  # a buffer; fewer pieces would not mix a sorted table


class Pieces(NamedTuple):
    read: Callable[[Array], Rows]  # joins the pieces of these rising numbers; safe on any thread
    n_pieces: int
    piece_bytes: int  # roughly


def rows_a_piece(row_bytes: float) -> int:
    return min(max(int(PIECE_BYTES // row_bytes), FEWEST_PIECE_ROWS), MOST_PIECE_ROWS)


def in_order(n_pieces: int, piece_bytes: int, fewest: int = 1) -> list[Array]:
    """Return each buffer's pieces."""
    return np.array_split(np.arange(n_pieces), max(_n_buffers(n_pieces, piece_bytes), min(fewest, n_pieces)))


def mixed(n_pieces: int, piece_bytes: int, rng: np.random.Generator) -> list[Array]:
    """Give each buffer a random piece of every stretch of the table, so that it is like the whole."""
    n_buffers = _n_buffers(n_pieces, piece_bytes)
    stretches = np.arange(n_pieces + -n_pieces % n_buffers).reshape(-1, n_buffers)
    return [pieces[pieces < n_pieces] for pieces in rng.permuted(stretches, axis=1).T]


def _n_buffers(n_pieces: int, piece_bytes: int) -> int:
    return -(-n_pieces // max(BUFFER_BYTES // piece_bytes, FEWEST_PIECES))


def in_whole_batches(
    buffers: Iterable[Rows], batch_size: int, n_rows: int, rng: np.random.Generator | None
) -> Iterator[tuple[Rows, Array, int]]:
    """Yield rows, an order for them, and how many batches to take in that order.

    Rows that fill no batch wait for more, so that only the epoch's last batch is short.
    """
    waiting: list[Rows] = []
    for rows in buffers:
        n_rows -= rows.n_rows
        order = (rng.permutation(rows.n_rows) if rng else np.arange(rows.n_rows)).astype(np.uint32)
        whole, rest = divmod(rows.n_rows, batch_size)
        if whole:
            yield rows, order, whole
        if rest:
            waiting.append(rows.take(order[-rest:]))
        count = sum(part.n_rows for part in waiting)
        if count >= batch_size or (count and not n_rows):
            rows = joined(waiting)
            whole = count // batch_size if n_rows else -(-count // batch_size)
            yield rows, np.arange(count, dtype=np.uint32), whole
            waiting = [rows.take(slice(whole * batch_size, None))]


def joined(parts: list[Rows]) -> Rows:
    X, Y, weights = zip(*parts, strict=True)
    return Rows(np.concatenate(X), np.concatenate(Y), None if weights[0] is None else np.concatenate(weights))
