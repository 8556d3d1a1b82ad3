"""A step of back-propagation as a table of operations, which the kernel reads. So sizes compile nothing."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bpnn.nn.dropout import unit_keys
from bpnn.nn.layers import Architecture, Dense, PeriodicEmbedding
from bpnn.support.caching import cached_property

SMALL_TILE, LARGE_TILE = 32, 64  # rows and columns. Only products use the large one.
LARGE_TILES = 128  # a product with this many gives about every multiprocessor one
CUBLAS_WEIGHTS, CUBLAS_PRODUCTS = 2**18, 2**26  # a layer with so many of either is wide
PART_ROWS = 1024  # a gradient over more is summed in parts, side by side and with less rounding
LAUNCH_TILES = 4  # a guess at how many small tiles one program gets through in the time of a launch
NONE = -1

OpKind = IntEnum("OpKind", "FETCH FORWARD LOSS BACKWARD GRADIENT EMBEDDING_GRADIENT UPDATE")


class TileOp(NamedTuple):
    """One operation, cut into independent tiles. None reads what it writes, but for an update's own weights.

    A signal is a place in `signals`, (rows, width + 1). Its last column stays 1: the biases' input.
    """

    kind: OpKind
    down: int  # tiles
    across: int
    n_in: int
    n_out: int
    parts: int = 1  # of the rows, each with tiles and a gradient of its own
    a_in: int = NONE
    a_out: int = NONE
    slope: int = NONE  # or what an embedding's gains multiply, or the loss's curvature
    delta_in: int = NONE
    delta_out: int = NONE
    sums: int = NONE  # in `signals`: cuBLAS's product, or the parts' gradients. Else one is applied at once.
    n_sums: int = 0
    block: int = NONE  # where its parameters start
    n_penalised: int = 0
    activation: int = 0
    keys: int = NONE  # its units' dropout keys, which follow the table
    slot: int = NONE  # in a step's log, for its first tile's sum

    @property
    def n_tiles(self) -> int:
        return self.parts * self.down * self.across


class Header(NamedTuple):
    """What all operations share. It heads the table."""

    labelled: int
    weighted: int
    # Places in `vectors`, which starts with the parameters.
    moved: int = NONE  # what an update changes
    state_0: int = NONE
    state_1: int = NONE
    factors: int = NONE
    numbers: int = 0  # these three are the embedding's
    terms: int = 0
    mixtures: int = 0
    n_slots: int = 0


# The columns of a schedule, which has a row for each step. A step's rows are listed from `start` on.
STEP = (
    *("start", "n_rows", "dropout", "dropout_key", "inverse_weight", "size", "decay", "shrink"),
    *(f"constant_{number}" for number in range(5)),
)


class StepPlan:
    """`phases` follow one another. The operations of one phase do not depend on each other.

    If a layer is wide, cuBLAS makes every product ahead of its phase, and the kernel does what follows it.
    """

    def __init__(self, architecture: Architecture, rows: int, header: Header, may_use_cublas: bool) -> None:
        self.architecture, self.rows, self.learns = architecture, rows, header.moved != NONE
        last_vector = max(0, header.moved, header.state_0, header.state_1, header.factors)
        self.n_vectors = 1 + last_vector // architecture.n_parameters
        self.header, widths, hidden = header, architecture.widths, architecture.dense_layers[:-1]
        self.hidden = tuple(sorted({layer.activation for layer in hidden})) or ("identity",)
        large = _tiles(rows, LARGE_TILE) * _tiles(max(widths[1:]), LARGE_TILE) >= LARGE_TILES
        weights = max(layer.n_in * layer.n_out for layer in architecture.dense_layers)
        self.by_cublas = may_use_cublas and (weights >= CUBLAS_WEIGHTS or weights * rows >= CUBLAS_PRODUCTS)
        self.tile = LARGE_TILE if large and not self.by_cublas else SMALL_TILE
        self.n_signals = self.n_slots = 0
        self.product = self._room(rows * max(widths)) if self.by_cublas else NONE

        # By level: layer l reads level l and writes level l + 1. The last `a` is the outputs' z.
        self.a, self.slopes, self.deltas = (
            [NONE, *(self.signal(layer.n_out) for layer in architecture.layers)] for _ in range(3)
        )
        self.outputs = self.signal(widths[-1])
        layers = [LAYERS[type(layer)](self, layer, level) for level, layer in enumerate(architecture.layers)]
        loss = TileOp(OpKind.LOSS, _tiles(rows, SMALL_TILE), 1, widths[-1], widths[-1], a_in=self.a[-1])
        loss = loss._replace(a_out=self.outputs, slope=self.slopes[-1], delta_out=self.deltas[-1])
        self.phases = [[op] for layer in layers for op in layer.forward()] + [[self.logged(loss)]]
        self.n_loss_slots = self.n_slots
        if self.learns:  # every δ comes from the old weights, so the updates wait for the last
            self.updates: list[TileOp] = []
            self.phases += [[layer.backward(before)] for before, layer in reversed(list(pairwise(layers)))]
            self.phases.append([layer.gradient() for layer in reversed(layers)])
            self.phases += [self.updates] * bool(self.updates)
        self.ops = [op for phase in self.phases for op in phase]
        header = self.header._replace(n_slots=self.n_slots)
        keys = [unit_keys(layer.index, layer.units) for layer in hidden]
        end = len(header) + len(self.ops) * len(TileOp._fields)
        ops = [op if op.keys == NONE else op._replace(keys=end + op.keys) for op in self.ops]
        self.table = np.concatenate([header, *ops, *keys], dtype=np.int64)

    @cached_property
    def fits_one_program(self) -> bool:
        """Whether one multiprocessor would be done before all the phases could be launched."""
        work = 0
        for op in self.ops:
            depths = {OpKind.FORWARD: op.n_in, OpKind.BACKWARD: op.n_out, OpKind.GRADIENT: self.rows}
            work += op.n_tiles * _tiles(depths.get(op.kind, 1), SMALL_TILE)
        return not self.by_cublas and work <= LAUNCH_TILES * len(self.phases)

    def signal(self, width: int) -> int:
        return self._room(self.rows * (width + 1))

    def _room(self, count: int) -> int:
        place = _tiles(self.n_signals, SMALL_TILE) * SMALL_TILE  # cuBLAS prefers aligned matrices
        self.n_signals = place + count
        return place

    def logged(self, op: TileOp) -> TileOp:
        op = op._replace(slot=self.n_slots)
        self.n_slots += op.down * op.across
        return op

    def in_parts(self, op: TileOp, parts: int, count: int) -> TileOp:
        """Have the operation store so many gradients of `count` parameters, for an update to add up."""
        op = op._replace(sums=self._room(parts * count), n_sums=parts)
        update = TileOp(OpKind.UPDATE, _tiles(count, SMALL_TILE**2), 1, 0, count, sums=op.sums, n_sums=parts)
        self.updates.append(self.logged(update._replace(block=op.block, n_penalised=op.n_penalised)))
        return op


class GpuLayer:
    """A layer's operations: `forward`, `gradient` and, unless it is an input layer, `backward`."""

    has_slope = False

    def __init__(self, plan: StepPlan, layer: Any, level: int) -> None:
        self.plan, self.layer, self.level = plan, layer, level

    def op(self, kind: OpKind, height: int, width: int, tile: int) -> TileOp:
        """An operation on the layer whose result has that height and width."""
        plan, layer, level = self.plan, self.layer, self.level
        op = TileOp(kind, _tiles(height, tile), _tiles(width, tile), layer.n_in, layer.n_out)
        op = op._replace(a_in=plan.a[level], a_out=plan.a[level + 1], slope=plan.slopes[level + 1])
        op = op._replace(delta_in=plan.deltas[level], delta_out=plan.deltas[level + 1])
        return op._replace(sums=plan.product, block=layer.start, n_penalised=layer.n_penalised)


class GpuDense(GpuLayer):
    has_slope = True

    def forward(self) -> Iterator[TileOp]:
        plan, layer, n_in = self.plan, self.layer, self.layer.n_in
        if not self.level:
            plan.a[0] = plan.signal(n_in)
            yield self.op(OpKind.FETCH, plan.rows, n_in, SMALL_TILE)._replace(n_out=n_in, a_out=plan.a[0])
        op = self.op(OpKind.FORWARD, plan.rows, layer.n_out, plan.tile)
        if layer is plan.architecture.layers[-1]:  # the loss applies its activation
            yield op._replace(slope=NONE)
        else:
            keys = sum(plan.architecture.sizes[1 : layer.index + 1])
            yield op._replace(activation=plan.hidden.index(layer.activation), keys=keys)

    def backward(self, before: GpuLayer) -> TileOp:
        op = self.op(OpKind.BACKWARD, self.plan.rows, self.layer.n_in, self.plan.tile)
        return op._replace(slope=self.plan.slopes[self.level] if before.has_slope else NONE)

    def gradient(self) -> TileOp:
        plan, height, width = self.plan, self.layer.n_in + 1, self.layer.n_out
        op = self.op(OpKind.GRADIENT, height, width, plan.tile)._replace(parts=_tiles(plan.rows, PART_ROWS))
        if plan.by_cublas:  # which leaves the kernel no tiles here
            return plan.in_parts(op._replace(parts=0), 1, height * width)
        return plan.in_parts(op, op.parts, height * width) if op.parts > 1 else plan.logged(op)


class GpuEmbedding(GpuLayer):
    """The kernel embeds the inputs as it fetches them."""

    def forward(self) -> Iterator[TileOp]:
        plan, layer = self.plan, self.layer
        plan.header = plan.header._replace(numbers=layer.numbers, terms=layer.terms, mixtures=layer.mixtures)
        yield self.op(OpKind.FETCH, plan.rows, layer.n_out, SMALL_TILE)

    def gradient(self) -> TileOp:
        op = self.op(OpKind.EMBEDDING_GRADIENT, self.plan.rows, self.layer.n_out, SMALL_TILE)
        return self.plan.in_parts(op, op.down, self.layer.end - self.layer.start)


LAYERS: dict[type, Any] = {Dense: GpuDense, PeriodicEmbedding: GpuEmbedding}


def _tiles(count: int, size: int) -> int:
    return -(-count // size)
