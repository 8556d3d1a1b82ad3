"""The rules that fit a pass to the CPU: threads and their shares, call and block sizes, and directions."""

from typing import NamedTuple

from bpnn.engines.cpu import tiling
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.layers import implementations
from bpnn.engines.cpu.matrix import dense
from bpnn.engines.cpu.signals import TaskSpec
from bpnn.nn.layers import Architecture

THREAD_CYCLES = 4000  # the least work between two meetings that is worth a thread
MOST_BLOCK_ROWS = 512
HELPER_SHARES = 350  # starting and joining a thread costs as much as about half this many shares of work
CALL_PRODUCTS = 2**32  # rows times weights in one call: about a tenth of a second, so Ctrl-C gets through
SPARSE_INPUTS = 500  # a sparse row costs about as much as a dense one of this many


class PassLayout(NamedTuple):
    threads: int
    # True: each thread takes its own rows through the whole network, and their gradients are summed.
    # False: the threads share each product, so each keeps to its own units and their weights.
    splits_rows: bool
    block_rows: int
    # For each level from the input: whether a vector holds one unit of many samples, or many units of one.
    along_samples: tuple[bool, ...]


def useful_threads(spec: TaskSpec, rows: int, learns: bool = True) -> int:
    """Count cycles: three products a layer at two multiply-adds a cycle, the update, and the activations."""
    architecture, lanes = spec.architecture, spec.target.vector_bytes // SIZES[spec.code]
    products = architecture.n_parameters * (rows * (3 if learns else 1) / 2 + (8 if learns else 1))
    return max(1, int((products + 8 * rows * sum(architecture.sizes)) / lanes / THREAD_CYCLES))


def choose_layout(spec: TaskSpec, rows: int, threads: int, learns: bool) -> PassLayout:
    architecture, n_parameters, size = spec.architecture, spec.architecture.n_parameters, SIZES[spec.code]
    lanes, signals = spec.target.vector_bytes // size, sum(architecture.widths[bool(spec.sparse_index) :])
    # Threads must trade either the signals, or all the weights with every thread. Choose the smaller.
    splits_rows = threads == 1 or (rows >= threads and n_parameters * threads < 2 * rows * signals)
    own_rows = -(-rows // threads) if splits_rows else rows
    # A block's signals should stay in the cache, unless the weights do not: then it should reuse them well.
    budget = max(spec.target.cache_bytes, 4 * n_parameters * size)
    row_bytes = (signals + learns * sum(architecture.sizes[1:])) * size  # the inputs have no δ
    most = min(max(budget // row_bytes, 64), MOST_BLOCK_ROWS)
    blocks = -(-own_rows // (most if splits_rows else MOST_BLOCK_ROWS))
    block_rows = min(rows, -(-own_rows // (blocks * lanes)) * lanes)
    return PassLayout(threads, splits_rows, block_rows, _directions(spec, block_rows, learns))


def _directions(spec: TaskSpec, rows: int, learns: bool) -> tuple[bool, ...]:
    """Find the cheapest directions, layer by layer: a layer's cost depends only on those at its two ends."""
    inputs = dense("", spec.code, rows, spec.architecture.sizes[0])
    best: list[tuple[float, tuple[bool, ...]]] = [  # the cycles and the path so far, for each last direction
        (0.0 if spec.sparse_index else tiling.elementwise_cycles(spec.target, inputs), (False,)),
        (tiling.transpose_cycles(spec.target, inputs), (True,)),
    ]
    for level, (kind, layer) in enumerate(implementations(spec)):
        products = 1 if not learns else 3 if level else 2  # the inputs need no δ
        best = [
            min(
                (cost + kind.cycles(spec, layer, rows, products, path[-1], after), (*path, after))
                for cost, path in best
            )
            for after in (False, True)
        ]
    return min(best)[1]


def as_costly(spec: TaskSpec) -> TaskSpec:
    """Return a dense task of about the same cost."""
    n_inputs, *others = spec.architecture.sizes
    if not spec.sparse_index or n_inputs <= SPARSE_INPUTS:
        return spec
    narrow = Architecture.mlp((SPARSE_INPUTS, *others), spec.architecture.activations)
    return spec._replace(architecture=narrow)


def rows_in_one_call(spec: TaskSpec) -> float:
    return CALL_PRODUCTS / (as_costly(spec).architecture.n_parameters + 200)  # 200 for a row's other costs


def threads_worth_starting(spec: TaskSpec, rows: int, learns: bool = True) -> int:
    """For a call that takes so many rows forward, and back if it learns."""
    return 1 + useful_threads(spec, rows, learns) // HELPER_SHARES
