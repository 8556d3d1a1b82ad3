"""A step of back-propagation as a table of operations, which the kernel reads. So sizes compile nothing."""

from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bpnn.nn.dropout import unit_keys
from bpnn.nn.layers import Architecture

SMALL_TILE, LARGE_TILE = 32, 64  # rows and columns. Only products use the large one.
LARGE_TILES = 128  # a product with this many gives about every multiprocessor one
CUBLAS_WEIGHTS, CUBLAS_PRODUCTS = 2**18, 2**26  # a layer with so many of either is wide
PART_ROWS = 1024  # a gradient over more is summed in parts, side by side and with less rounding
LAUNCH_TILES = 4  # a guess at how many small tiles one program gets through in the time of a launch
NONE = -1

Kind = IntEnum("Kind", "FETCH FORWARD JUDGE BACKWARD GRADIENT EMBEDDING_GRADIENT UPDATE")


class Op(NamedTuple):
    """One operation, cut into independent tiles. None reads what it writes, but for an update's own weights.

    A signal is a place in `signals`, (rows, width + 1). Its last column stays 1: the biases' input.
    """

    kind: Kind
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


class Job(NamedTuple):
    """What all operations share. It heads the table."""

    labelled: int
    weighted: int
    # Places in `held`, which starts with the parameters.
    moved: int = NONE  # what an update changes
    state_0: int = NONE
    state_1: int = NONE
    factors: int = NONE
    n_numbers: int = 0
    n_terms: int = 0
    n_mixtures: int = 0
    n_slots: int = 0


# The columns of a schedule, which has a row for each step. A step's rows are listed from `start` on.
STEP = (
    *("start", "n_rows", "dropout", "dropout_key", "inverse_weight", "size", "decay", "shrink"),
    *(f"constant_{number}" for number in range(5)),
)


class Plan:
    """`phases` follow one another. The operations of one phase do not depend on each other.

    If a layer is wide, cuBLAS makes every product ahead of its phase, and the kernel does what follows it.
    """

    def __init__(self, architecture: Architecture, rows: int, job: Job, may_use_cublas: bool) -> None:
        self.architecture, self.rows, self.learns = architecture, rows, job.moved != NONE
        widths, hidden = architecture.widths, architecture.activations[:-1]
        self.hidden = tuple(sorted(set(hidden))) or ("identity",)
        large = _tiles(rows, LARGE_TILE) * _tiles(max(widths[1:]), LARGE_TILE) >= LARGE_TILES
        weights = max(n_in * n_out for n_in, n_out in pairwise(widths))
        self.by_cublas = may_use_cublas and (weights >= CUBLAS_WEIGHTS or weights * rows >= CUBLAS_PRODUCTS)
        self.tile = LARGE_TILE if large and not self.by_cublas else SMALL_TILE
        self.n_signals = self.n_slots = 0
        self.product = self._room(rows * max(widths)) if self.by_cublas else NONE

        # By level, from the inputs on. The last `a` is the outputs' z.
        inner = [level > 0 or architecture.embedding is not None for level in range(len(widths))]
        self.a = [self._signal(n) for n in widths]
        self.slopes = [self._signal(n) if own else NONE for n, own in zip(widths, inner, strict=True)]
        self.deltas = [self._signal(n) if own else NONE for n, own in zip(widths, inner, strict=True)]
        self.outputs, self.curvature = self._signal(widths[-1]), self.slopes[-1]

        self.phases = [[op] for op in self._forward()]
        self.n_loss_slots = self.n_slots
        if self.learns:
            self.phases += self._backward()
        self.ops = [op for phase in self.phases for op in phase]
        numbers, terms, mixtures = architecture.embedding or (0, 0, 0)
        job = job._replace(n_numbers=numbers, n_terms=terms, n_mixtures=mixtures, n_slots=self.n_slots)
        keys = [unit_keys(layer, units) for layer, units in enumerate(widths[1:-1])]
        end = len(job) + len(self.ops) * len(Op._fields)
        ops = [op if op.keys == NONE else op._replace(keys=end + op.keys) for op in self.ops]
        self.table = np.concatenate([job, *ops, *keys], dtype=np.int64)

    @cached_property
    def fits_one_program(self) -> bool:
        """Whether one multiprocessor would be done before all the phases could be launched."""
        work = 0
        for op in self.ops:
            depth = {Kind.FORWARD: op.n_in, Kind.BACKWARD: op.n_out, Kind.GRADIENT: self.rows}.get(op.kind, 1)
            work += op.n_tiles * _tiles(depth, SMALL_TILE)
        return not self.by_cublas and work <= LAUNCH_TILES * len(self.phases)

    def _signal(self, width: int) -> int:
        return self._room(self.rows * (width + 1))

    def _room(self, count: int) -> int:
        place = _tiles(self.n_signals, SMALL_TILE) * SMALL_TILE  # cuBLAS prefers aligned matrices
        self.n_signals = place + count
        return place

    def _logged(self, op: Op) -> Op:
        op = op._replace(slot=self.n_slots)
        self.n_slots += op.down * op.across
        return op

    def _layer(self, kind: Kind, layer: int, height: int, width: int) -> Op:
        """An operation on the layer whose result has that height and width."""
        n_in, n_out = self.architecture.widths[layer : layer + 2]
        return Op(
            kind,
            _tiles(height, self.tile),
            _tiles(width, self.tile),
            n_in,
            n_out,
            a_in=self.a[layer],
            a_out=self.a[layer + 1],
            delta_in=self.deltas[layer],
            delta_out=self.deltas[layer + 1],
            sums=self.product,
            block=self.architecture.block_starts[layer],
            n_penalised=n_in * n_out,
        )

    def _inputs(self, kind: Kind) -> Op:
        architecture = self.architecture
        return Op(
            kind,
            _tiles(self.rows, SMALL_TILE),
            _tiles(architecture.widths[0], SMALL_TILE),
            architecture.sizes[0],
            architecture.widths[0],
            a_out=self.a[0],
            slope=self.slopes[0],
            delta_out=self.deltas[0],
            block=architecture.block_starts[-1],
        )

    def _forward(self) -> list[Op]:
        widths, ops = self.architecture.widths, [self._inputs(Kind.FETCH)]
        for layer, name in enumerate(self.architecture.activations):
            op = self._layer(Kind.FORWARD, layer, self.rows, widths[layer + 1])
            if layer < len(widths) - 2:
                keys = sum(widths[1 : layer + 1])
                op = op._replace(slope=self.slopes[layer + 1], activation=self.hidden.index(name), keys=keys)
            ops.append(op)
        judge = Op(Kind.JUDGE, _tiles(self.rows, SMALL_TILE), 1, widths[-1], widths[-1], a_in=self.a[-1])
        judge = judge._replace(a_out=self.outputs, slope=self.curvature, delta_out=self.deltas[-1])
        return [*ops, self._logged(judge)]

    def _backward(self) -> list[list[Op]]:
        """Every δ comes from the old weights, so the updates wait for the last."""
        architecture, widths = self.architecture, self.architecture.widths
        deltas, gradients, updates = [], [], []

        def in_parts(op: Op, parts: int, count: int) -> Op:
            op = op._replace(sums=self._room(parts * count), n_sums=parts)
            update = Op(Kind.UPDATE, _tiles(count, SMALL_TILE**2), 1, 0, count, sums=op.sums, n_sums=parts)
            updates.append(self._logged(update._replace(block=op.block, n_penalised=op.n_penalised)))
            return op

        for layer, (height, width) in reversed(list(enumerate(architecture.block_shapes))):
            if self.deltas[layer] != NONE:
                op = self._layer(Kind.BACKWARD, layer, self.rows, widths[layer])
                deltas.append([op._replace(slope=self.slopes[layer] if layer else NONE)])
            op = self._layer(Kind.GRADIENT, layer, height, width)._replace(parts=_tiles(self.rows, PART_ROWS))
            if self.by_cublas:  # which leaves the kernel no tiles here
                gradients.append(in_parts(op._replace(parts=0), 1, height * width))
            else:
                gradients.append(in_parts(op, op.parts, height * width) if op.parts > 1 else self._logged(op))
        if architecture.embedding:
            op = self._inputs(Kind.EMBEDDING_GRADIENT)
            gradients.append(in_parts(op, op.down, architecture.n_parameters - op.block))
        return [*deltas, gradients] + [updates] * bool(updates)


def _tiles(count: int, size: int) -> int:
    return -(-count // size)
