"""Forward and backward passes over one block of rows, layer by layer, as a plan."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from bpnn.engines import fused
from bpnn.engines.cpu.algebra import same, store
from bpnn.engines.cpu.kernels.steps import LOSS
from bpnn.engines.cpu.layers import CpuDense, implementations
from bpnn.engines.cpu.matrix import Effect, Matrix, dense, effect
from bpnn.engines.cpu.signals import BlockSignals
from bpnn.nn.layers import Layer


class BlockPass:
    def __init__(self, signals: BlockSignals) -> None:
        self.signals, self.algebra = signals, signals.algebra
        self.layers = [
            kind(signals, layer, level) for level, (kind, layer) in enumerate(implementations(signals.spec))
        ]
        self.output_layer, self.last = cast(CpuDense, self.layers[-1]), len(self.layers)
        self.output = signals.spec.architecture.activations[-1]

    def _targets(self) -> list[Matrix]:
        """Y, and then the row weights if there are any."""
        y = self.signals.per_row("y") if self.signals.spec.labelled else self.signals.signal("y", self.last)
        return [y, *[self.signals.per_row("weight")] * self.signals.spec.weighted]

    def fetch(self) -> None:
        for space, out in zip(("Y", "weight"), self._targets(), strict=False):
            self.signals.fetch(self.algebra, space, out)
        self.layers[0].fetch_inputs()

    def forward(self, at_output: Effect, learns: bool) -> None:
        """`at_output` is applied to the output layer's z, or under softmax to its log-probabilities."""
        signals = self.signals
        if signals.dropout and signals.order is not None:
            numbers = signals.order.rows(0, signals.rows)._replace(pace=signals.order.row_stride)
            keys = signals.per_row("key", "I")
            self.algebra.map(effect((fused.row_keys,), [numbers, signals.dropout.step_key], [keys]))
        for layer in self.layers[:-1]:
            layer.forward(learns)
        if self.output != "softmax":
            self.output_layer.apply_to_z(at_output)
            return
        z, largest, log_sum = (
            signals.signal("z", self.last),
            signals.per_row("largest"),
            signals.per_row("log sum"),
        )
        self.output_layer.apply_to_z(store(z))
        self.algebra.reduce(effect((same,), [z], []), largest, largest=True)
        self.algebra.reduce(effect((fused.exp_of_difference,), [z, largest], []), log_sum)
        self.algebra.map(effect((fused.logarithm,), [log_sum], [log_sum]))
        formula, inputs = (fused.on_log_softmax, at_output.formula), [z, largest, log_sum, *at_output.inputs]
        self.algebra.map(effect(formula, inputs, list(at_output.outputs), at_output.total))

    def predict(self, space: str) -> None:
        """The thread's loss stays 0 unless an input is NaN or infinite."""
        a = self.signals.signal("output", self.last)
        out = dense(space, a.code, a.height, a.width)
        if X := self.layers[0].fetch_inputs():
            self.algebra.map(effect((fused.nan_unless_finite,), [X], [], LOSS))
        self.forward(effect((fused.activate, self.output), [], [a]), learns=False)
        self.algebra.copy(a, out._replace(pace=out.row_stride))

    def forward_with_loss(self, learns: bool, also: tuple[str, ...] = ()) -> None:
        """Go forward, add up the loss, and leave δ[L] and the output signals named in `also`."""
        signals, spec, delta = self.signals, self.signals.spec, self.signals.delta(self.last)
        chained = learns and spec.loss.needs_softmax_chain_rule(self.output)
        names = tuple(dict.fromkeys(("delta", *also, *("a",) * chained)))
        y, *weight = self._targets()
        inputs = [y, *([self._unit_numbers()] if spec.labelled else []), *weight]
        outputs = [delta, *(signals.signal("output " + name, self.last) for name in names[1:])]
        formula = (fused.loss_terms, spec.loss, self.output, spec.labelled, (*names, "loss"))
        self.forward(effect(formula, inputs, outputs, LOSS), learns)
        if chained:
            a, delta_sum = signals.signal("output a", self.last), signals.per_row("delta sum")
            self.algebra.reduce(effect((same,), [delta], []), delta_sum)
            self.algebra.map(effect((fused.less_product,), [delta, a, delta_sum], [delta]))

    def _unit_numbers(self) -> Matrix:
        units = self.signals.sizes[-1]
        return self.signals.program.constant(
            dense("units", self.signals.spec.code, 1, units), np.arange(units)
        )

    def backward(self, is_first: bool, updates: Mapping[Layer, Effect] = {}) -> None:
        """Store the thread's gradient if this is its first block, else add to it.

        For a layer in `updates`, that effect takes the gradient instead, after the last use of its weights.
        """
        for level, own in reversed(list(enumerate(self.layers))):
            at_inputs = self.layers[level - 1].take_delta(self.signals.delta(level)) if level else None
            own.backward(at_inputs, is_first, updates.get(own.layer))
