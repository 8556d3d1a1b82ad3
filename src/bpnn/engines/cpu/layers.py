"""Each type of layer as its part of a plan, for one block of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import Any

from bpnn.engines import fused
from bpnn.engines.cpu import tiling
from bpnn.engines.cpu.algebra import Algebra, add_to, spans, store
from bpnn.engines.cpu.matrix import LINE, Effect, Matrix, dense, effect, padded
from bpnn.engines.cpu.multiply import product, sparse_product
from bpnn.engines.cpu.signals import BlockSignals, TaskSpec
from bpnn.engines.interface import require
from bpnn.nn import dropout
from bpnn.nn.layers import Dense, Layer, PeriodicEmbedding, frequency_gradient, wave

OVERRUN_BYTES = 1024  # how far a prefetcher runs past the end of a row
RAGGED_BYTES = 512  # a shorter row fits one tile, so its tiles overlap
STAGE_BYTES = 2**15  # a piece of the gradient that stays in the nearest cache


class CpuLayer(ABC):
    def __init__(self, signals: BlockSignals, layer: Any, level: int) -> None:
        self.signals, self.algebra, self.layer, self.level = signals, signals.algebra, layer, level

    @staticmethod
    @abstractmethod
    def cycles(spec: TaskSpec, layer: Any, rows: int, products: int, before: bool, after: bool) -> float:
        """Its cost, if vectors run along samples or not at its two ends, in a pass of 1 to 3 products."""

    @abstractmethod
    def fetch_inputs(self) -> Matrix | None:
        """As the first layer, copy the block's rows of X. Return that copy, if one is made."""

    @abstractmethod
    def forward(self, learns: bool) -> None:
        """Fill the next level's a."""

    @abstractmethod
    def take_delta(self, out: Matrix) -> Effect:
        """Return what turns the next layer's δ Wᵀ into this one's δ, in `out`."""

    @abstractmethod
    def backward(self, at_inputs: Effect | None, is_first: bool, update: Effect | None) -> None:
        """Store the thread's gradient if this is its first block, else add to it; or give it to `update`."""


def weight_block(spec: TaskSpec, layer: Layer) -> Matrix:
    """View a dense layer's part of the parameters: (n_in + 1, n_out), biases last."""
    return dense("parameters", spec.code, layer.n_in + 1, layer.n_out, layer.start)


class CpuDense(CpuLayer):
    """The textbook's three products, and how threads share them.

    When the weights outweigh the batch, moving them between cores would cost more than using them. So each
    thread owns a slice of W, through the forward product, the δ recursion and the update. One of the products
    then yields partial sums, and those are all that the threads trade.
    """

    def __init__(self, signals: BlockSignals, layer: Dense, level: int) -> None:
        super().__init__(signals, layer, level)
        self.W, self.rows = W, rows = weight_block(signals.spec, layer), signals.rows
        # Slicing the outputs cuts every row of W, and each core's prefetcher then runs into its neighbour's.
        self.by_inputs = rows * W.width <= W.height * (rows + OVERRUN_BYTES // W.size)
        self.extent = W.height if self.by_inputs else W.width
        self.is_owned = self.algebra.threads > 1 and 3 * self.algebra.threads * rows <= 2 * self.extent

    @staticmethod
    def cycles(spec: TaskSpec, layer: Dense, rows: int, products: int, before: bool, after: bool) -> float:
        a = padded("", spec.code, rows, layer.n_in + 1, transposed=before)
        z = padded("", spec.code, rows, layer.n_out, transposed=after)
        W = dense("", spec.code, layer.n_in + 1, layer.n_out)
        operands = [(a, W, z), (a.T, z, W), (z, W.rows(0, layer.n_in).T, a.columns(0, layer.n_in))]
        return sum(tiling.best_method(spec.target, *each).cycles for each in operands[:products])

    def slices(self) -> Iterator[tuple[Algebra, tuple[int, int], tuple[int, int]]]:
        """Yield who works on a slice of W, its span of inputs and its span of outputs."""
        W, whole = self.W, ((0, self.W.height), (0, self.W.width))
        if not self.is_owned:  # the threads split each product as suits that product
            yield self.algebra, *whole
            return
        cycles = W.height * W.row_stride / self.algebra.target.vector_bytes * (self.rows / 2 + 4)
        unit = LINE // W.size if self.extent >= 4 * self.algebra.threads * LINE // W.size else 1
        for one, first, count in self.algebra.shares(cycles, self.extent, unit):
            yield (one, (first, count), whole[1]) if self.by_inputs else (one, whole[0], (first, count))

    def fetch_inputs(self) -> Matrix | None:
        X = self.signals.a(0).columns(0, self.layer.n_in)
        # Each thread takes what it will use.
        for one, (first, count), _ in self.slices() if self.by_inputs else [(self.algebra, (0, X.width), ())]:
            if first < X.width:
                self.signals.copy_in(one, "X", X, first, min(count, X.width - first))
        return X

    def forward(self, learns: bool) -> None:
        """Leave the slope in the δ buffer, for the backward pass to multiply."""
        signals, layer, inputs = self.signals, self.layer, []
        if signals.dropout:
            unit_keys = dense(("unit keys", layer.index), "I", 1, layer.units)
            signals.program.constant(unit_keys, dropout.unit_keys(layer.index, layer.units))
            inputs = [signals.per_row("key", "I"), unit_keys, signals.dropout["dropout"]]
        a = signals.a(self.level + 1).columns(0, layer.units)
        outputs = [a, signals.delta(self.level + 1)] if learns else [a]
        self.apply_to_z(effect((fused.activate, layer.activation), inputs, outputs))

    def apply_to_z(self, work: Effect) -> None:
        """z[l+1] = W[l]ᵀ a[l] + b[l]"""
        a = self.signals.a(self.level)
        partials: list[Matrix] = []
        for one, inputs, outputs in self.slices():
            own = work.part(0, self.rows, *outputs)
            if inputs[1] < self.W.height:
                own = self._partial(one, work, partials)
            product(one, a.columns(*inputs), self.W.part(*inputs, *outputs), own)
        self._add_up(partials, work)

    def take_delta(self, out: Matrix) -> Effect:
        return effect((fused.times,), [self.signals.delta(self.level + 1)], [out])

    def backward(self, at_inputs: Effect | None, is_first: bool, update: Effect | None) -> None:
        """δ[l] = (W[l] δ[l+1]) · f'(z[l]), and only then Σ a[l] δ[l+1]ᵀ, since an update changes W."""
        a, delta = self.signals.a(self.level), self.signals.delta(self.level + 1)
        at_gradient = update or (store if is_first else add_to)(self._gradient_block())
        partials: list[Matrix] = []
        for one, inputs, outputs in self.slices():
            units = (inputs[0], min(inputs[1], self.W.height - 1 - inputs[0]))  # without the bias
            if at_inputs and units[1]:
                own = at_inputs.part(0, self.rows, *units)
                if outputs[1] < self.W.width:
                    own = self._partial(one, at_inputs, partials)
                product(one, delta.columns(*outputs), self.W.part(*units, *outputs).T, own)
            work = at_gradient.part(0, self.W.height, *outputs)
            self._gradient(one, a.T, delta.columns(*outputs), work, inputs)
        if at_inputs:
            self._add_up(partials, at_inputs)

    def _gradient_block(self) -> Matrix:
        return self.signals.program.buffer(self.W._replace(space=("gradient", self.algebra.thread)))

    def _gradient(
        self, one: Algebra, a: Matrix, delta: Matrix, work: Effect, inputs: tuple[int, int]
    ) -> None:
        W, (first, count) = self.W, inputs
        is_short = W.row_stride < RAGGED_BYTES or self.rows <= 8
        is_ragged = delta.width == W.width and W.row_stride % LINE and is_short
        if not (work.inputs and is_ragged):
            product(one, a.rows(*inputs), delta, work.part(*inputs, 0, delta.width))
            return
        # Each such row's last vector overlaps the next row, and reading what was just written through a mask
        # stalls. So the product is stored a piece at a time, and each piece is taken as one long line.
        biases = first + count == W.height
        most = max(1, STAGE_BYTES // (W.width * LINE)) * LINE // W.size
        for top, height in spans(count - biases, most) + [(count - 1, 1)] * biases:
            piece = work.part(first + top, height, 0, W.width)
            stage = dense(("stage", one.thread), W.code, height, W.width, piece.model.offset % LINE // W.size)
            product(one, a.rows(first + top, height), delta, store(one.program.buffer(stage)))
            # What varies only by row tells weights from biases, so within a piece it is one number.
            uniform = (
                m if m.column_stride or m in piece.outputs else m._replace(row_stride=0) for m in piece.inputs
            )
            one.map(piece._replace(inputs=(stage, *uniform)))

    def _partial(self, one: Algebra, work: Effect, partials: list[Matrix]) -> Effect:
        turned = not work.has_vector_rows or (work.T.has_vector_rows and work.model.width < self.rows)
        partials.append(one.scratch("partial sum", self.rows, work.model.width, transposed=turned))
        return store(partials[-1])

    def _add_up(self, partials: list[Matrix], work: Effect) -> None:
        if partials:
            formula = (fused.on_total, len(partials), work.formula)
            self.algebra.map(Effect(formula, (*partials, *work.inputs), work.outputs, work.total))


class CpuSparseDense(CpuDense):
    """A first layer that reads CSR rows where they lie."""

    @staticmethod
    def cycles(spec: TaskSpec, layer: Dense, rows: int, products: int, before: bool, after: bool) -> float:
        return math.inf if before or after else 0.0

    def fetch_inputs(self) -> None:
        return None

    def apply_to_z(self, work: Effect) -> None:
        signals, z = self.signals, self.signals.signal("sparse z", 1)
        sparse_product(self.algebra, self.W, z, signals.spec.sparse_index, signals.order, transposed=False)
        self._add_up([z, self.W.rows(self.layer.n_in, 1).broadcast(z.height, z.width)], work)

    def backward(self, at_inputs: Effect | None, is_first: bool, update: Effect | None) -> None:
        spec, gradient, delta = self.signals.spec, self._gradient_block(), self.signals.delta(1)
        zero, one = self.signals.program.number(0), self.signals.program.number(1)
        if is_first:
            self.algebra.map(effect((fused.same,), [zero], [gradient]))
        sparse_product(self.algebra, gradient, delta, spec.sparse_index, self.signals.order, transposed=True)
        product(self.algebra, one.broadcast(1, self.rows), delta, add_to(gradient.rows(self.layer.n_in, 1)))


class CpuEmbedding(CpuLayer):
    def __init__(self, signals: BlockSignals, layer: PeriodicEmbedding, level: int) -> None:
        super().__init__(signals, layer, level)
        self.before_gains = signals.signal("before gains", 1)
        self.numbers = self.before_gains.columns(0, layer.numbers)
        self.mixtures = [(layer.n_in + m * layer.numbers, layer.numbers) for m in range(layer.mixtures)]
        self.waves = [signals.signal(f"wave {term}", 1, layer.numbers) for term in range(layer.terms)]
        self.slopes = [signals.signal(f"wave slope {term}", 1, layer.numbers) for term in range(layer.terms)]

    @staticmethod
    def cycles(spec: TaskSpec, layer: Any, rows: int, products: int, before: bool, after: bool) -> float:
        """It turns nothing, and its many small operations suit vectors of samples."""
        return 0.0 if before == after and (after or rows < 16) else math.inf

    def _rows(self, space: Hashable) -> list[list[Matrix]]:
        """View the layer's arrays in a flat vector, each as a list of its rows."""
        code, slices = self.signals.spec.code, self.layer.slices
        return [
            [dense(space, code, 1, width, slices[name].start + row * width) for row in range(height)]
            for name, (height, width) in self.layer.shapes.items()
        ]

    def fetch_inputs(self) -> Matrix:
        self.signals.copy_in(self.algebra, "X", X := self.before_gains.columns(0, self.layer.n_in))
        return X

    def forward(self, learns: bool) -> None:
        algebra, (frequencies, phases, mixing, gains) = self.algebra, self._rows("parameters")
        for frequency, phase, out, slope in zip(frequencies, phases, self.waves, self.slopes, strict=True):
            algebra.map(effect((wave,), [self.numbers, frequency, phase], [out, *[slope] * learns]))
        for mixture, columns in enumerate(self.mixtures):
            pairs = [*chain(*zip(self.waves, mixing[mixture * self.layer.terms :], strict=False))]
            algebra.map(effect((fused.sum_of_products,), pairs, [self.before_gains.columns(*columns)]))
        outputs = self.signals.a(1).columns(0, self.layer.n_out)
        algebra.map(effect((fused.times,), [self.before_gains, *gains], [outputs]))

    def take_delta(self, out: Matrix) -> Effect:
        return store(out)

    def backward(self, at_inputs: Effect | None, is_first: bool, update: Effect | None) -> None:
        """Overwrites δ and the slopes."""
        algebra, layer, delta = self.algebra, self.layer, self.signals.delta(1)
        *_, mixing, gains = self._rows("parameters")
        for_frequencies, for_phases, for_mixing, for_gains = self._rows(("block gradient", algebra.thread))

        def sum_over_rows(formula: Callable[..., Any], inputs: list[Matrix], out: Matrix) -> None:
            algebra.reduce(effect((formula,), inputs, []).T, out.T)

        sum_over_rows(fused.times, [delta, self.before_gains], *for_gains)
        algebra.map(effect((fused.times,), [delta, *gains], [delta]))
        for_mixtures = [delta.columns(*columns) for columns in self.mixtures]
        for term, slope in enumerate(self.slopes):
            for for_mixture, out in zip(for_mixtures, for_mixing[term :: layer.terms], strict=True):
                sum_over_rows(fused.times, [for_mixture, self.waves[term]], out)
            pairs = chain(*zip(for_mixtures, mixing[term :: layer.terms], strict=True))
            algebra.map(effect((fused.scaled_sum_of_products,), [slope, *pairs], [slope]))
            sum_over_rows(fused.total, [slope], for_phases[term])
            sum_over_rows(frequency_gradient, [slope, self.numbers], for_frequencies[term])
        spaces = ("block gradient", algebra.thread), ("gradient", algebra.thread)
        whole = (algebra.program.buffer(self.signals.spec.flat(space)) for space in spaces)
        own, total = (flat.columns(layer.start, layer.end - layer.start) for flat in whole)
        work = (store if is_first else add_to)(total)
        algebra.map(work._replace(inputs=(own, *work.inputs)))


LAYERS: dict[type, type[CpuLayer]] = {Dense: CpuDense, PeriodicEmbedding: CpuEmbedding}


def implementations(spec: TaskSpec) -> list[tuple[type[CpuLayer], Layer]]:
    """Pair each layer with the class that plans it."""
    first, *others = [(LAYERS[type(layer)], layer) for layer in spec.architecture.layers]
    if spec.sparse_index:
        require(isinstance(first[1], Dense), "only a dense layer takes sparse input")
        first = CpuSparseDense, first[1]
    return [first, *others]
