"""Forward and backward passes over one block of rows: the textbook's three products a layer, as a plan."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from bpnn.engines.cpu import fused
from bpnn.engines.cpu.algebra import Algebra, add_to, same, store
from bpnn.engines.cpu.codegen.target import Target
from bpnn.engines.cpu.dense_layer import DenseLayer
from bpnn.engines.cpu.embedding import EmbeddingPass
from bpnn.engines.cpu.kernels.steps import LOSS
from bpnn.engines.cpu.matrix import Effect, Matrix, dense, effect, padded
from bpnn.engines.cpu.multiply import product, sparse_product
from bpnn.nn import dropout
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss


class Problem(NamedTuple):
    """All that a plan knows of a task."""

    target: Target
    code: str
    architecture: Architecture
    n_rows: int
    sparse_index: str = ""  # the code of a CSR matrix's indices
    loss: Loss = Loss("squared")
    labelled: bool = False  # Y holds class indices
    weighted: bool = False

    def blocks(self, space: Hashable) -> list[Matrix]:
        """View a flat vector as one (n_in + 1, n_out) matrix a layer."""
        layers = zip(self.architecture.block_shapes, self.architecture.block_starts, strict=False)
        return [dense(space, self.code, *shape, start) for shape, start in layers]

    def flat(self, space: Hashable) -> Matrix:
        return dense(space, self.code, 1, self.architecture.n_parameters)


class Dropping(NamedTuple):
    step_key: Matrix
    share: Matrix


class Block:
    """One block's signals, (rows, units). Layer l takes a[l], whose last column of ones meets the biases.

    The forward pass leaves each hidden layer's slope in its δ buffer, for the backward pass to multiply.
    Blocks of one thread share their buffers, so a short last block costs no more memory.
    """

    def __init__(
        self, algebra: Algebra, problem: Problem, along_samples: tuple[bool, ...], capacity: int, rows: int,
        order: Matrix | None = None, ahead: int = 0,
    ) -> None:  # fmt: skip
        self.algebra, self.program, self.problem, self.order = algebra, algebra.program, problem, order
        self.along_samples, self.capacity, self.rows, self.ahead = (
            along_samples,
            capacity,
            rows,
            ahead or rows,
        )
        self.sizes, self.activations = problem.architecture.widths, problem.architecture.activations
        self.weights, self.last = problem.blocks("parameters"), len(self.sizes) - 1
        self.layers = [DenseLayer(algebra, W, rows) for W in self.weights]
        self.dropping: Dropping | None = None
        self.embedding = None
        if problem.architecture.embedding:
            own = (algebra, problem.architecture, problem.flat("parameters"))
            self.embedding = EmbeddingPass(*own, lambda name, width: self.signal(name, 0, width))

    def signal(self, name: str, layer: int, width: int = 0) -> Matrix:
        width, turned = width or self.sizes[layer], self.along_samples[layer]
        space = (name, layer, self.algebra.thread, self.capacity, turned)
        whole = padded(space, self.problem.code, self.capacity, width, transposed=turned)
        if name == "a":
            self.program.constant(whole.columns(width - 1, 1), 1)
        return self.program.buffer(whole).rows(0, self.rows)

    def a(self, layer: int) -> Matrix:
        return self.signal("a", layer, self.sizes[layer] + 1)

    def delta(self, layer: int) -> Matrix:
        return self.signal("delta", layer)

    def per_row(self, name: str, code: str = "") -> Matrix:
        return self.program.buffer(
            dense((name, self.algebra.thread), code or self.problem.code, self.rows, 1)
        )

    def _fetch(self, algebra: Algebra, space: str, out: Matrix, first: int = 0, count: int = 0) -> None:
        """Copy this block's rows of one of the caller's arrays, or `count` of their columns."""
        table, columns = dense(space, out.code, self.problem.n_rows, out.width), (first, count or out.width)
        algebra.fetch(table.columns(*columns), out.columns(*columns), self.order, self.ahead)

    def _targets(self) -> list[Matrix]:
        """Y, and then the row weights if there are any."""
        y = self.per_row("y") if self.problem.labelled else self.signal("y", self.last)
        return [y, *[self.per_row("weight")] * self.problem.weighted]

    @property
    def inputs(self) -> Matrix:
        return self.embedding.inputs if self.embedding else self.a(0).columns(0, self.sizes[0])

    def fetch_inputs(self) -> None:
        if self.problem.sparse_index:
            return
        X = self.inputs
        if self.embedding or not self.layers[0].by_inputs:
            self._fetch(self.algebra, "X", X)
            return
        for one, (first, count), _ in self.layers[0].slices():  # each thread takes what it will use
            if first < X.width:
                self._fetch(one, "X", X, first, min(count, X.width - first))

    def fetch(self) -> None:
        for space, out in zip(("Y", "weight"), self._targets(), strict=False):
            self._fetch(self.algebra, space, out)
        self.fetch_inputs()

    # z[l+1] = W[l]ᵀ a[l] + b[l] and a[l+1] = f(z[l+1])

    def forward(self, at_output: Effect, learns: bool) -> None:
        """`at_output` is applied to the output layer's z, or under softmax to its log-probabilities."""
        if (dropping := self.dropping) and self.order is not None:
            numbers = self.order.rows(0, self.rows)._replace(pace=self.order.row_stride)
            self.algebra.map(
                effect((fused.row_keys,), [numbers, dropping.step_key], [self.per_row("key", "I")])
            )
        if self.embedding:
            self.embedding.forward(self.a(0).columns(0, self.sizes[0]), learns)
        for layer in range(1, self.last):
            units, inputs = self.sizes[layer], []
            if dropping:
                unit_keys = dense(("unit keys", layer), "I", 1, units)
                self.program.constant(unit_keys, dropout.unit_keys(layer - 1, units))
                inputs = [self.per_row("key", "I"), unit_keys, dropping.share]
            outputs = [
                self.a(layer).columns(0, units),
                *[self.delta(layer)] * learns,
            ]
            self._weigh(layer - 1, effect((fused.activate, self.activations[layer - 1]), inputs, outputs))
        if self.activations[-1] != "softmax":
            self._weigh(self.last - 1, at_output)
            return
        z, largest, log_sum = self.signal("z", self.last), self.per_row("largest"), self.per_row("log sum")
        self._weigh(self.last - 1, store(z))
        self.algebra.reduce(effect((same,), [z], []), largest, largest=True)
        self.algebra.reduce(effect((fused.exp_of_difference,), [z, largest], []), log_sum)
        self.algebra.map(effect((fused.logarithm,), [log_sum], [log_sum]))
        formula, inputs = (fused.on_log_softmax, at_output.formula), [z, largest, log_sum, *at_output.inputs]
        self.algebra.map(effect(formula, inputs, list(at_output.outputs), at_output.total))

    def _weigh(self, layer: int, work: Effect) -> None:
        W = self.weights[layer]
        if layer or not self.problem.sparse_index:
            self.layers[layer].forward(self.a(layer), work)
            return
        z = self.signal("sparse z", 1)
        sparse_product(self.algebra, W, z, self.problem.sparse_index, self.order, transposed=False)
        inputs = [z, W.rows(W.height - 1, 1), *work.inputs]
        self.algebra.map(effect((fused.on_total, 2, work.formula), inputs, list(work.outputs), work.total))

    def predict(self, space: str) -> None:
        """The thread's loss stays 0 unless an input is NaN or infinite."""
        out = dense(space, self.problem.code, self.rows, self.sizes[-1])
        a = self.signal("output", self.last)
        self.fetch_inputs()
        if not self.problem.sparse_index:
            self.algebra.map(effect((fused.nan_unless_finite,), [self.inputs], [], LOSS))
        self.forward(effect((fused.activate, self.activations[-1]), [], [a]), learns=False)
        self.algebra.copy(a, out._replace(pace=out.row_stride))

    def judge(self, learns: bool, also: tuple[str, ...] = ()) -> None:
        """Go forward, add up the loss, and leave δ[L] and the output signals named in `also`."""
        problem, delta = self.problem, self.delta(self.last)
        chained = learns and problem.loss.needs_softmax_chain_rule(self.activations[-1])
        kept = tuple(dict.fromkeys(("delta", *also, *("a",) * chained)))
        y, *weight = self._targets()
        inputs = [y, *([self._unit_numbers()] if problem.labelled else []), *weight]
        outputs = [delta, *(self.signal("output " + name, self.last) for name in kept[1:])]
        formula = (fused.judge, problem.loss, self.activations[-1], problem.labelled, (*kept, "loss"))
        self.forward(effect(formula, inputs, outputs, LOSS), learns)
        if chained:
            a, delta_sum = self.signal("output a", self.last), self.per_row("delta sum")
            self.algebra.reduce(effect((same,), [delta], []), delta_sum)
            self.algebra.map(effect((fused.less_product,), [delta, a, delta_sum], [delta]))

    def _unit_numbers(self) -> Matrix:
        return self.program.constant(
            dense("units", self.problem.code, 1, self.sizes[-1]), np.arange(self.sizes[-1])
        )

    # δ[l] = (W[l] δ[l+1]) · f'(z[l]) and ∂J/∂W[l] = Σ a[l] δ[l+1]ᵀ

    def times_slope(self, layer: int, out: Matrix) -> Effect:
        return effect((fused.times,), [self.delta(layer)], [out])

    def backward(self, is_first: bool, updates: Mapping[int, Effect] = {}) -> None:
        """Store the thread's gradient if this is its first block, else add to it.

        For a layer in `updates`, that effect takes the gradient instead, after the last use of its weights.
        """
        space, keep = ("gradient", self.algebra.thread), store if is_first else add_to
        for layer, gradient in reversed(list(enumerate(self.problem.blocks(space)))):
            later, at_inputs = self.delta(layer + 1), None
            if layer:
                at_inputs = self.times_slope(layer, self.delta(layer))
            elif self.embedding:
                at_inputs = store(self.delta(0))
            elif self.problem.sparse_index:
                self._sparse_gradient(self.program.buffer(gradient), later, is_first)
                continue
            at_gradient = updates.get(layer) or keep(self.program.buffer(gradient))
            self.layers[layer].backward(self.a(layer), later, at_inputs, at_gradient)
        if self.embedding:
            own, total = (
                self.program.buffer(self.problem.flat(name)) for name in (("embedding", space), space)
            )
            self.embedding.backward(self.delta(0), own)
            start = self.problem.architecture.block_starts[-1]
            work = keep(total.columns(start, total.width - start))
            self.algebra.map(work._replace(inputs=(own.columns(start, own.width - start), *work.inputs)))

    def _sparse_gradient(self, gradient: Matrix, later: Matrix, is_first: bool) -> None:
        zero, one = self.program.number(0), self.program.number(1)
        if is_first:
            self.algebra.map(effect((same,), [zero], [gradient]))
        sparse_product(self.algebra, gradient, later, self.problem.sparse_index, self.order, transposed=True)
        product(self.algebra, one.broadcast(1, self.rows), later, add_to(gradient.rows(self.sizes[0], 1)))
