"""The NumPy engine: back-propagation as the textbook writes it, and the oracle for the other engines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bpnn.engines.interface import Descent, NotFiniteInput, Rows, StepLog, Stepper, Steps
from bpnn.nn import dropout
from bpnn.nn.activations import ACTIVATIONS
from bpnn.nn.layers import Architecture, Dense, PeriodicEmbedding, aligned_zeros, frequency_gradient, wave
from bpnn.nn.losses import Loss, Terms
from bpnn.nn.optimizers import shrunk
from bpnn.support.arrays import Array, Inputs, all_finite, is_sparse

BLOCK_ROWS = 1024  # bounds the memory of a pass over all rows


class NumpyDense:
    def __init__(self, layer: Dense, parameters: Array) -> None:
        block = layer.block(parameters)
        self.W, self.b, self.activation = block[:-1], block[-1], layer.activation

    def forward(self, a: Array) -> Array:
        return a @ self.W + self.b

    def backward(self, delta: Array) -> Array:
        return delta @ self.W.T

    def gradient(self, a: Array, delta: Array) -> tuple[Array, ...]:
        return a.T @ delta, delta.sum(axis=0)


class NumpyEmbedding:
    activation = "identity"

    def __init__(self, layer: PeriodicEmbedding, parameters: Array) -> None:
        self.frequencies, self.phases, mixing, self.gains = layer.views(parameters).values()
        self.layer, self.mixing = layer, mixing.reshape(layer.mixtures, layer.terms, layer.numbers)

    def forward(self, X: Array) -> Array:
        # The waves and their slopes are (rows, terms, numbers).
        self.waves, self.slopes = wave(np, X[:, None, : self.layer.numbers], self.frequencies, self.phases)
        mixtures = np.einsum("rtn,mtn->rmn", self.waves, self.mixing)
        self.before_gains = np.hstack([X, mixtures.reshape(len(X), -1)])
        return self.before_gains * self.gains

    def gradient(self, X: Array, delta: Array) -> tuple[Array, ...]:
        for_mixtures = (delta * self.gains)[:, self.layer.n_in :].reshape(len(X), -1, self.layer.numbers)
        for_phases = np.einsum("rmn,mtn->rtn", for_mixtures, self.mixing) * self.slopes
        return (
            frequency_gradient(np, for_phases, X[:, None, : self.layer.numbers])[0].sum(axis=0),
            for_phases.sum(axis=0),
            np.einsum("rmn,rtn->mtn", for_mixtures, self.waves),
            (delta * self.before_gains).sum(axis=0),
        )


# `forward` gives z, and `gradient` a sum for each of the layer's arrays. An input layer needs no `backward`.
LAYERS: dict[type, Any] = {Dense: NumpyDense, PeriodicEmbedding: NumpyEmbedding}


class Signals(NamedTuple):
    """What the forward pass leaves. Rows are samples; a[0] is X, and layer l gives z[l] and a[l + 1]."""

    z: list[Array]
    a: list[Array]
    slopes: list[Array]
    layers: Sequence[Any] = ()


def forward(
    architecture: Architecture, parameters: Array, X: Inputs, keys: Array | None = None, dropped: float = 0.0
) -> Signals:
    """z[l+1] = W[l]ᵀ a[l] + b[l] and a[l+1] = f(z[l+1]). `keys` are the rows' dropout keys."""
    signals = Signals([], [X], [], [LAYERS[type(layer)](layer, parameters) for layer in architecture.layers])
    for layer, own in zip(architecture.layers, signals.layers, strict=True):
        z = own.forward(signals.a[-1])
        a, slope = ACTIVATIONS[own.activation](np, normalised(own.activation, z))
        if keys is not None and layer in architecture.dense_layers[:-1]:
            unit_keys = dropout.unit_keys(layer.index, layer.n_out)
            a, slope = dropout.drop(np, a, slope, keys[:, None] + unit_keys, dropped)
        signals.z.append(z)
        signals.a.append(a)
        signals.slopes.append(slope)
    return signals


def normalised(activation: str, z: Array) -> Array:
    """Softmax's formulas take log-probabilities; all others take z itself."""
    if activation != "softmax":
        return z
    z = z - z.max(axis=1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=1, keepdims=True))


def output_terms(architecture: Architecture, loss: Loss, signals: Signals, rows: Rows) -> Terms:
    """Each output's loss, δ[L] and curvature, times its row's weight."""
    output, z = architecture.activations[-1], signals.z[-1]
    Y = rows.Y if rows.Y.ndim == 2 else (rows.Y[:, None] == np.arange(z.shape[1])).astype(z.dtype)
    terms = loss.terms(np, output, normalised(output, z), Y)
    if loss.needs_softmax_chain_rule(output):
        terms = terms._replace(delta=terms.delta - signals.a[-1] * terms.delta.sum(axis=1, keepdims=True))
    return terms if rows.weight is None else Terms(*(rows.weight[:, None] * term for term in terms))


def backward(architecture: Architecture, parameters: Array, signals: Signals, delta: Array) -> list[Array]:
    """δ[l] = (W[l] δ[l+1]) · f'(z[l]), from the output's δ back. Returns one δ for each z."""
    deltas = [delta]
    for layer, slope in zip(architecture.layers[:0:-1], signals.slopes[-2::-1], strict=True):
        deltas.insert(0, LAYERS[type(layer)](layer, parameters).backward(deltas[0]) * slope)
    return deltas


def gradient(architecture: Architecture, signals: Signals, deltas: list[Array]) -> Array:
    """Σ a[l] δ[l+1]ᵀ for W[l] and Σ δ[l+1] for b[l], over the samples, as a flat vector."""
    flat = aligned_zeros(architecture.n_parameters, deltas[0].dtype)
    for layer, own, a, delta in zip(architecture.layers, signals.layers, signals.a[:-1], deltas, strict=True):
        for place, sums in zip(layer.slices.values(), own.gradient(a, delta), strict=True):
            flat[place] = sums.ravel()
    return flat


def output_directions(architecture: Architecture, signals: Signals, curvature: Array) -> Iterator[Array]:
    """One δ[L] for each output, such that Σ δ δᵀ is the loss's curvature with respect to z[L]."""
    for unit, one_hot in enumerate(np.eye(curvature.shape[1], dtype=curvature.dtype)):
        direction = one_hot - signals.a[-1] if architecture.activations[-1] == "softmax" else one_hot
        yield np.sqrt(curvature[:, unit, None]) * direction


def jacobian(signals: Signals, deltas: list[Array]) -> Array:
    """Each sample's own gradient, (rows, parameters)."""
    parts = []
    for a, delta in zip(signals.a[:-1], deltas, strict=True):
        dense = a.toarray() if is_sparse(a) else a  # type: ignore[attr-defined]
        parts += [(dense[:, :, None] * delta[:, None, :]).reshape(len(delta), -1), delta]
    return np.hstack(parts)


def update(descent: Descent, grad: Array, penalised: Array, steps: Steps, step: int) -> None:
    """Move the parameters and the optimizer's state in place, by one of the steps."""
    w, optimizer = descent.parameters, descent.optimizer
    shrunken = w if steps.shrink is None else shrunk(w, penalised, float(steps.shrink[step]))
    rate = float(steps.size[step]) * (1.0 if descent.rate_factors is None else descent.rate_factors)
    w[:], state = optimizer.formula(np, shrunken, grad, descent.state, rate, *optimizer.constants)
    for stored, value in zip(descent.state, state, strict=True):
        stored[:] = value


def row_blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]


@dataclass
class TextbookTask:
    architecture: Architecture
    loss_function: Loss
    rows: Rows

    def _passes(self, parameters: Array) -> Iterator[tuple[Signals, Terms]]:
        for block in row_blocks(len(self.rows.Y)):
            rows = self.rows.take(block)
            signals = forward(self.architecture, parameters, rows.X)
            yield signals, output_terms(self.architecture, self.loss_function, signals, rows)

    def _gradient(self, parameters: Array, signals: Signals, delta: Array) -> Array:
        return gradient(self.architecture, signals, backward(self.architecture, parameters, signals, delta))

    @np.errstate(all="ignore")  # overflow shows in the loss, and the training loop reports it
    def loss(self, parameters: Array) -> float:
        return float(sum(terms.loss.sum(dtype=float) for _, terms in self._passes(parameters)))

    @np.errstate(all="ignore")
    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        loss, total = 0.0, np.zeros_like(parameters)
        for signals, terms in self._passes(parameters):
            loss += float(terms.loss.sum(dtype=float))
            total += self._gradient(parameters, signals, terms.delta)
        return loss, total

    @np.errstate(all="ignore")
    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        matrix = np.zeros((len(parameters), len(parameters)), parameters.dtype)
        for signals, terms in self._passes(parameters):
            for delta in output_directions(self.architecture, signals, terms.curvature):
                J = jacobian(signals, backward(self.architecture, parameters, signals, delta))
                matrix += J.T @ J
        return *self.loss_and_gradient(parameters), matrix

    def in_use(self) -> nullcontext[None]:
        return nullcontext()

    def stepper(self, descent: Descent) -> Stepper:
        return partial(self._run_steps, descent)

    @np.errstate(all="ignore")
    def _run_steps(self, descent: Descent, first_batch: int, steps: Steps) -> StepLog:
        w, order, size = descent.parameters, descent.order, descent.batch_size
        n_batches, penalised = -(-len(order) // size), self.architecture.penalised()
        decaying = penalised & bool(descent.decay or descent.batch_decay)
        log = StepLog(*np.zeros((len(StepLog._fields), len(steps.size))))
        for step in range(len(steps.size)):
            batch = (first_batch + step) % n_batches
            if batch == 0 and descent.shuffler is not None:
                order[:] = order[descent.shuffler.permutation(len(order))]
            numbers = order[batch * size : (batch + 1) * size]
            rows, keys, dropped = self.rows.take(numbers), None, 0.0
            if steps.dropout is not None and steps.dropout_key is not None:
                keys, dropped = dropout.row_keys(steps.dropout_key[step], numbers), float(steps.dropout[step])
            signals = forward(self.architecture, w, rows.X, keys, dropped)
            terms = output_terms(self.architecture, self.loss_function, signals, rows)
            log.loss[step], log.weight[step] = terms.loss.sum(dtype=float), rows.total_weight
            if total := rows.total_weight:
                log.squares[step] = w[decaying] @ w[decaying]
                decay = descent.batch_decay / total + descent.decay
                grad = self._gradient(w, signals, terms.delta) / total + decay * (decaying * w)
                update(descent, grad, penalised, steps, step)
            if descent.measure_epochs and batch == n_batches - 1:
                log.loss_after[step], log.squares_after[step] = self.loss(w), w[decaying] @ w[decaying]
        return log


class TextbookEngine:
    n_jobs: int | None = 1
    fits_at_once = 1

    def task(self, architecture: Architecture, loss: Loss, rows: Rows) -> TextbookTask:
        return TextbookTask(architecture, loss, rows)

    def predictor(self, architecture: Architecture, parameters: Array) -> Callable[[Inputs], Array]:
        @np.errstate(all="ignore")
        def predict(X: Inputs) -> Array:
            if not is_sparse(X) and not all_finite(X):
                raise NotFiniteInput("X holds NaN or infinity.")
            outputs = np.empty((X.shape[0], architecture.sizes[-1]), parameters.dtype)
            for block in row_blocks(len(outputs)):
                outputs[block] = forward(architecture, parameters, X[block].astype(parameters.dtype)).a[-1]
            return outputs

        return predict
