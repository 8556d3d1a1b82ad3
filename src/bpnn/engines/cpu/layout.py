"""The rule that fits a pass to the CPU: how many threads, how they share, the block size, and directions."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from bpnn.engines.cpu import tiling
from bpnn.engines.cpu.codegen.target import Target
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.matrix import dense, padded
from bpnn.nn.layers import Architecture

THREAD_CYCLES = 4000  # the least work between two meetings that is worth a thread
MOST_BLOCK_ROWS = 512


class Layout(NamedTuple):
    threads: int
    # True: each thread takes its own rows through the whole network, and their gradients are summed.
    # False: the threads share each product, so each keeps to its own units and their weights.
    splits_rows: bool
    block_rows: int
    # For each layer from the input: whether a vector holds one unit of many samples, or many units of one.
    along_samples: tuple[bool, ...]


@lru_cache(1024)
def useful_threads(target: Target, code: str, architecture: Architecture, rows: int, learns: bool) -> int:
    """Count cycles: three products a layer at two multiply-adds a cycle, the update, and the activations."""
    lanes = target.vector_bytes // SIZES[code]
    products = architecture.n_parameters * (rows * (3 if learns else 1) / 2 + (8 if learns else 1))
    return max(1, int((products + 8 * rows * sum(architecture.sizes)) / lanes / THREAD_CYCLES))


def choose_layout(
    target: Target, code: str, architecture: Architecture, rows: int, threads: int, learns: bool, sparse: bool
) -> Layout:
    lanes, signals = target.vector_bytes // SIZES[code], sum(architecture.widths[sparse:])
    # Threads must trade either the signals, or all the weights with every thread. Choose the smaller.
    splits_rows = threads == 1 or (
        rows >= threads and architecture.n_parameters * threads < 2 * rows * signals
    )
    own_rows = -(-rows // threads) if splits_rows else rows
    # A block's signals should stay in the cache, unless the weights do not: then it should reuse them well.
    budget = max(target.cache_bytes, 4 * architecture.n_parameters * SIZES[code])
    row_bytes = (signals + learns * sum(architecture.sizes[1:])) * SIZES[code]  # the inputs have no δ
    most = min(max(budget // row_bytes, 64), MOST_BLOCK_ROWS)
    blocks = -(-own_rows // (most if splits_rows else MOST_BLOCK_ROWS))
    block_rows = min(rows, -(-own_rows // (blocks * lanes)) * lanes)
    return Layout(
        threads, splits_rows, block_rows, _directions(target, code, architecture, block_rows, learns, sparse)
    )


def _directions(
    target: Target, code: str, architecture: Architecture, rows: int, learns: bool, sparse: bool
) -> tuple[bool, ...]:
    """Find the cheapest directions, layer by layer: a layer's cost depends only on those at its two ends."""
    n_inputs = architecture.sizes[0]
    inputs = dense("", code, rows, n_inputs)
    best = {
        False: (tiling.elementwise_cycles(target, inputs), (False,)),
        True: (tiling.transpose_cycles(target, inputs), (True,)),
    }
    if architecture.embedding and rows >= 16:  # its many small operations suit vectors of samples
        del best[False]
    for layer, (n_in, n_out) in enumerate(pairwise(architecture.widths)):
        if sparse and layer == 0:
            best = {False: (0.0, (False, False))}  # type: ignore[dict-item]
            continue

        def cycles(
            before: bool, after: bool, n_in: int = n_in, n_out: int = n_out, layer: int = layer
        ) -> float:
            a, z = (
                padded("", code, rows, n_in + 1, transposed=before),
                padded("", code, rows, n_out, transposed=after),
            )
            W = dense("", code, n_in + 1, n_out)
            products = [(a, W, z), (a.T, z, W), (z, W.rows(0, n_in).T, a.columns(0, n_in))]
            return sum(
                tiling.best_method(target, *p).cycles
                for p in products[: (2 + (layer > 0 or bool(architecture.embedding))) if learns else 1]
            )

        best = {
            after: min(
                (so_far + cycles(before, after), (*path, after)) for before, (so_far, path) in best.items()
            )  # type: ignore[misc]
            for after in (False, True)
        }
    return min(best.values())[1]
