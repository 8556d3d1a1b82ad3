"""Forward and backward passes as plans: over one block of rows, layer by layer, and over all rows."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bpnn.engines import fused
from bpnn.engines.cpu.algebra import Algebra, even_spans, store
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.kernels.steps import LOSS
from bpnn.engines.cpu.layers import implementations
from bpnn.engines.cpu.layout import PassLayout, choose_layout
from bpnn.engines.cpu.matrix import LINE, Effect, Matrix, dense, effect
from bpnn.engines.cpu.program import Program
from bpnn.engines.cpu.signals import BlockSignals, TaskSpec
from bpnn.support.caching import cached_property

CACHED_PLANS = 128


class BlockPass(BlockSignals):
    @cached_property
    def layers(self) -> list[Any]:
        return [kind(self, layer, level) for level, (kind, layer) in enumerate(implementations(self.spec))]

    def _targets(self) -> list[Matrix]:
        """Y, and then the row weights if there are any."""
        y = self.per_row("y") if self.spec.labelled else self.signal("y", self.last)
        return [y, *[self.per_row("weight")] * self.spec.weighted]

    def fetch(self) -> None:
        for space, out in zip(("Y", "weight"), self._targets(), strict=False):
            self.copy_in(self.algebra, space, out)
        self.layers[0].fetch_inputs()

    def forward(self, at_output: Effect, learns: bool) -> None:
        """`at_output` is applied to the output layer's z, or under softmax to its log-probabilities."""
        if self.dropout and self.order is not None:
            numbers = self.order.rows(0, self.rows)._replace(pace=self.order.row_stride)
            keys = self.per_row("key", "I")
            self.algebra.map(effect((fused.row_keys,), [numbers, self.dropout["dropout_key"]], [keys]))
        for layer in self.layers[:-1]:
            layer.forward(learns)
        if self.spec.architecture.activations[-1] != "softmax":
            self.layers[-1].apply_to_z(at_output)
            return
        z, largest, log_sum = self.signal("z", self.last), self.per_row("largest"), self.per_row("log sum")
        self.layers[-1].apply_to_z(store(z))
        self.algebra.reduce(effect((fused.same,), [z], []), largest, largest=True)
        self.algebra.reduce(effect((fused.exp_of_difference,), [z, largest], []), log_sum)
        self.algebra.map(effect((fused.logarithm,), [log_sum], [log_sum]))
        formula, inputs = (fused.on_log_softmax, at_output.formula), [z, largest, log_sum, *at_output.inputs]
        self.algebra.map(effect(formula, inputs, list(at_output.outputs), at_output.total))

    def predict(self, space: str) -> None:
        """The thread's loss stays 0 unless an input is NaN or infinite."""
        a = self.signal("output", self.last)
        out = dense(space, a.code, a.height, a.width)
        if X := self.layers[0].fetch_inputs():
            self.algebra.map(effect((fused.nan_unless_finite,), [X], [], LOSS))
        self.forward(effect((fused.activate, self.spec.architecture.activations[-1]), [], [a]), learns=False)
        self.algebra.copy(a, out._replace(pace=out.row_stride))

    def forward_with_loss(self, learns: bool, also: tuple[str, ...] = ()) -> None:
        """Go forward, add up the loss, and leave δ[L] and the output signals named in `also`."""
        spec, delta, output = self.spec, self.delta(self.last), self.spec.architecture.activations[-1]
        chained = learns and spec.loss.needs_softmax_chain_rule(output)
        names = tuple(dict.fromkeys(("delta", *also, *("a",) * chained)))
        y, *weight = self._targets()
        inputs = [y, *weight]
        if spec.labelled:
            numbers = dense("units", spec.code, 1, delta.width)
            inputs.insert(1, self.program.constant(numbers, np.arange(delta.width)))
        outputs = [delta, *(self.signal("output " + name, self.last) for name in names[1:])]
        formula = (fused.loss_terms, spec.loss, output, spec.labelled, (*names, "loss"))
        self.forward(effect(formula, inputs, outputs, LOSS), learns)
        if chained:
            a, delta_sum = self.signal("output a", self.last), self.per_row("delta sum")
            self.algebra.reduce(effect((fused.same,), [delta], []), delta_sum)
            self.algebra.map(effect((fused.less_product,), [delta, a, delta_sum], [delta]))

    def backward(self, is_first: bool, updates: Mapping[Any, Effect] = {}) -> None:
        """Store the thread's gradient if this is its first block, else add to it.

        For a layer in `updates`, that effect takes the gradient instead, after the last use of its weights.
        """
        for level, own in reversed(list(enumerate(self.layers))):
            at_inputs = self.layers[level - 1].take_delta(self.delta(level)) if level else None
            own.backward(at_inputs, is_first, updates.get(own.layer))


def row_shares(spec: TaskSpec, layout: PassLayout, rows: int) -> list[tuple[int, int]]:
    unit = LINE // SIZES[spec.code] if any(layout.along_samples) else 1
    return even_spans(rows, layout.threads if layout.splits_rows else 1, unit)


def each_block(
    program: Program, spec: TaskSpec, layout: PassLayout, rows: int, order: Matrix | None = None
) -> Iterator[tuple[BlockPass, bool]]:
    """Cover `rows` rows. Yields each distinct block and whether it is its thread's first; the calls that
    the caller adds for it are repeated, moved and given to a thread as needed."""
    shares = row_shares(spec, layout, rows)
    for thread in program.fork(len(shares)):
        algebra = Algebra(program, thread, 1 if layout.splits_rows else layout.threads)
        first, own_rows = shares[thread]
        size = min(layout.block_rows, own_rows)
        whole, rest = divmod(own_rows, size)
        ahead = size if own_rows > size else rows  # from this block to the thread's next
        for start, count, block_rows in ((0, 1, size), (size, whole - 1, size), (whole * size, 1, rest)):
            if count and block_rows:
                with program.repeat(count, first + start, size):
                    shape = (layout.along_samples, layout.block_rows, block_rows)
                    yield BlockPass(algebra, spec, *shape, order, ahead), start == 0


@lru_cache(CACHED_PLANS)
def prediction_plan(spec: TaskSpec, threads: int) -> Program:
    """Routine "predict" fills the array "outputs" from "X"."""
    program = Program(spec.target, spec.code, threads)
    layout = choose_layout(spec, spec.n_rows, threads, learns=False)
    with program.routine("predict"):
        for block, _ in each_block(program, spec, layout, spec.n_rows):
            block.predict("outputs")
    return program


def add_pass(program: Program, spec: TaskSpec, learns: bool) -> None:
    """Sum the loss over all rows and, if it learns, leave the gradient in the first thread's buffer."""
    layout = choose_layout(spec, spec.n_rows, program.threads, learns)
    for block, is_first in each_block(program, spec, layout, spec.n_rows):
        block.fetch()
        block.forward_with_loss(learns)
        if learns:
            block.backward(is_first)
    if learns:
        sum_gradients(program, spec, len(row_shares(spec, layout, spec.n_rows)))


@lru_cache(2 * CACHED_PLANS)
def loss_plan(spec: TaskSpec, threads: int, learns: bool) -> Program:
    program = Program(spec.target, spec.code, threads)
    with program.routine("run"):
        add_pass(program, spec, learns)
    return program


def sum_gradients(program: Program, spec: TaskSpec, n_parts: int) -> None:
    parts = [program.buffer(spec.flat(("gradient", thread))) for thread in range(n_parts)]
    if len(parts) > 1:
        Algebra(program, threads=program.threads).map(effect((fused.total,), parts, parts[:1]))
