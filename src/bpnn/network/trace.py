"""Checks on back-propagation: one online step as a worked example, and gradients against differences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bpnn.engines import textbook
from bpnn.engines.interface import Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.nn.activations import LEAK
from bpnn.nn.optimizers import plain_step
from bpnn.solvers.objective import Cost, Objective
from bpnn.support.arrays import Array, is_sparse

STEP = 1e-5  # near the cube root of float64's precision, where rounding and truncation errors meet
MOST_ENTRIES = 500  # of each array; every one costs two passes over the rows
MOST_UNITS = 10  # of a layer in the text; the arrays hold them all
SLOPES = {
    "sigmoid": "{a}·(1 − {a})",
    "tanh": "1 − {a}²",
    "relu": "1 if {z} > 0, else 0",
    "leaky_relu": f"1 if {{z}} > 0, else {LEAK}",
    "silu": "{a} + sigmoid({z})·(1 − {a})",
    "identity": "1",
    "exp": "{a}",
}


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """Lists count from 0, as `Network.weights` does. The text counts layers and units from 1.

    a[0] is the input. Every other list has one array a layer after the input: weights[k] and biases[k]
    lead from a[k] to z[k], whose activation is a[k + 1] and whose δ is deltas[k].
    """

    activations: tuple[str, ...]
    loss: str
    l2: float
    learning_rate: float
    y: Array
    weights: list[Array]
    biases: list[Array]
    z: list[Array]
    a: list[Array]
    slopes: list[Array]  # f'(z); under softmax, a
    cost: float
    penalty: float  # the part of the cost that l2 adds
    deltas: list[Array]
    weight_gradients: list[Array]
    bias_gradients: list[Array]
    new_weights: list[Array]
    new_biases: list[Array]
    new_cost: float

    def __repr__(self) -> str:
        return self.text()

    def text(self, digits: int = 6) -> str:
        """Return the worked example, with numbers rounded to this many significant digits."""
        return "\n".join(_Page(self, digits).lines())


@np.errstate(all="ignore")
def trace_step(perceptron: Perceptron, cost: Cost, sample: Rows, learning_rate: float) -> Trace:
    """Collect what the NumPy engine computes for one row. That row is the whole training set: N = 1."""
    architecture, parameters = perceptron.architecture, perceptron.parameters.copy()
    x = sample.X.toarray() if is_sparse(sample.X) else sample.X.copy()
    signals = textbook.forward(architecture, parameters, x)
    terms = textbook.output_terms(architecture, cost.loss, signals, sample)
    objective = Objective(textbook.TextbookEngine(), architecture, cost, sample)
    value, gradient = objective.value_and_gradient(parameters)
    updated, _ = plain_step(np, parameters, gradient, (), learning_rate)
    y = sample.Y[0] if sample.Y.ndim == 2 else np.arange(architecture.sizes[-1]) == sample.Y[0]
    z, a, slopes, deltas = (
        [array[0] for array in arrays]
        for arrays in (*signals[:3], textbook.backward(architecture, parameters, signals, terms.delta))
    )
    (weights, biases), (for_weights, for_biases), (new_weights, new_biases) = map(
        architecture.split, (parameters, gradient, updated)
    )
    return Trace(
        activations=architecture.activations,
        loss=cost.loss.name,
        l2=cost.l2,
        learning_rate=learning_rate,
        y=y.astype(parameters.dtype),
        weights=weights,
        biases=biases,
        z=z,
        a=a,
        slopes=slopes,
        cost=value,
        penalty=objective.penalty(parameters),
        deltas=deltas,
        weight_gradients=for_weights,
        bias_gradients=for_biases,
        new_weights=new_weights,
        new_biases=new_biases,
        new_cost=objective.value(updated),
    )


class _Page:
    """Writes each equation, then its numbers. It computes nothing. Index k leads into layer k + 2."""

    def __init__(self, trace: Trace, digits: int) -> None:
        self.trace, self.digits = trace, digits

    def lines(self) -> Iterator[str]:
        trace = self.trace
        sizes = [len(a) for a in trace.a]
        yield f"Network {'-'.join(map(str, sizes))} ({', '.join(trace.activations)}), {trace.loss} cost"
        yield "Layers and units count from 1. W[l][i,j] joins unit i of layer l to unit j of layer l+1."
        if max(sizes) > MOST_UNITS:
            yield f"Only the first {MOST_UNITS} units of a layer are shown; sums run over all of them."
        yield f"  a[1] = x = {self.vector(trace.a[0])}"
        yield f"         y = {self.vector(trace.y)}"
        yield "\n1. Forward pass"
        for k in range(len(trace.z)):
            yield from self.forward(k)
        yield "\n2. Cost\n"
        yield from self.cost()
        yield "\n3. Backward pass, with the old weights"
        yield from self.output_deltas()
        for k in reversed(range(len(trace.z) - 1)):
            yield from self.hidden_deltas(k)
        yield f"\n4. Gradients and update: new = old − α·gradient, with α = {trace.learning_rate:g}"
        for k in range(len(trace.z)):
            yield from self.update(k)
        yield f"\nThis sample's J goes from {self.number(trace.cost)} to {self.number(trace.new_cost)}."

    def forward(self, k: int) -> Iterator[str]:
        trace, layer, f = self.trace, k + 2, self.trace.activations[k]
        yield f"\n  z[{layer}] = W[{k + 1}]ᵀ a[{k + 1}] + b[{k + 1}],  a[{layer}] = {f}(z[{layer}])"
        units = _shown(trace.z[k])
        for j in units:
            total = f"{self.dot(trace.weights[k][:, j], trace.a[k])} + {self.factor(trace.biases[k][j])}"
            yield f"    z[{layer}][{j + 1}] = {total} = {self.number(trace.z[k][j])}"
        for j in units:
            z = self.number(trace.z[k][j])
            value = f"exp({z}) / Σ exp(z[{layer}])" if f == "softmax" else f"{f}({z})"
            yield f"    a[{layer}][{j + 1}] = {value} = {self.number(trace.a[k + 1][j])}"

    def cost(self) -> Iterator[str]:
        trace = self.trace
        if trace.loss == "squared":
            formula, scale, term = "½ Σ (a − y)²", "½·", "({a} − {y})²"
        elif trace.activations[-1] == "softmax":
            formula, scale, term = "−Σ y·ln a", "−", "{y}·ln({a})"
        else:
            formula, scale = "−Σ [y·ln a + (1 − y)·ln(1 − a)]", "−"
            term = "{y}·ln({a}) + (1 − {y})·ln(1 − {a})"
        terms = (
            term.format(a=self.factor(trace.a[-1][j]), y=self.factor(trace.y[j])) for j in _shown(trace.y)
        )
        if trace.l2:
            yield f"  penalty = λ/2·Σ W² = {self.number(trace.penalty)},  with λ = {trace.l2:g} and N = 1"
        yield f"  J = {formula}" + (" + penalty" if trace.l2 else "")
        penalty = f" + {self.number(trace.penalty)}" if trace.l2 else ""
        yield f"    = {scale}({_joined(' + ', terms, trace.y)}){penalty} = {self.number(trace.cost)}"

    def output_deltas(self) -> Iterator[str]:
        trace, layer = self.trace, len(self.trace.a)
        units = [(self.factor(trace.a[-1][j]), self.factor(trace.y[j])) for j in _shown(trace.y)]
        if trace.loss == "cross_entropy":
            yield f"\n  δ[{layer}] = a[{layer}] − y"
            workings = [f"{a} − {y}" for a, y in units]
        elif trace.activations[-1] == "softmax":
            yield f"\n  δ[{layer}] = a[{layer}]·(a[{layer}] − y − Σ a[{layer}]·(a[{layer}] − y))"
            total = _joined(" + ", (f"{a}·({a} − {y})" for a, y in units), trace.y)
            workings = [f"{a}·({a} − {y} − ({total}))" for a, y in units]
        else:
            yield from self.slopes(layer - 2, f"(a[{layer}] − y)")
            workings = [f"({a} − {y})·{self.factor(trace.slopes[-1][j])}" for j, (a, y) in enumerate(units)]
        for j, working in enumerate(workings):
            yield f"    δ[{layer}][{j + 1}] = {working} = {self.number(trace.deltas[-1][j])}"

    def hidden_deltas(self, k: int) -> Iterator[str]:
        trace, layer = self.trace, k + 2
        yield from self.slopes(k, f"(W[{layer}] δ[{layer + 1}])")
        for i in _shown(trace.z[k]):
            total, slope = self.dot(trace.weights[k + 1][i], trace.deltas[k + 1]), trace.slopes[k][i]
            working = f"({total})·{self.factor(slope)}"
            yield f"    δ[{layer}][{i + 1}] = {working} = {self.number(trace.deltas[k][i])}"

    def slopes(self, k: int, error: str) -> Iterator[str]:
        trace, layer, slope = self.trace, k + 2, SLOPES[self.trace.activations[k]]
        yield f"\n  δ[{layer}] = {error}·f'(z[{layer}]),  f'(z) = {slope.format(a='a', z='z')}"
        for j in _shown(trace.z[k]):
            working = slope.format(a=self.factor(trace.a[k + 1][j]), z=self.number(trace.z[k][j]))
            result = self.number(trace.slopes[k][j])
            obvious = working == result or " if " in working
            yield f"    f'(z[{layer}][{j + 1}]) = " + (result if obvious else f"{working} = {result}")

    def update(self, k: int) -> Iterator[str]:
        trace, layer = self.trace, k + 1
        penalty = f" + λ·W[{layer}][i,j]" if trace.l2 else ""
        yield (
            f"\n  ∂J/∂W[{layer}][i,j] = a[{layer}][i]·δ[{layer + 1}][j]{penalty},  "
            f"∂J/∂b[{layer}][j] = δ[{layer + 1}][j]"
        )
        table = [["", "", "gradient", "old", "new"]]
        for i in _shown(trace.a[k]):
            for j in _shown(trace.z[k]):
                working = f"{self.factor(trace.a[k][i])}·{self.factor(trace.deltas[k][j])}"
                if trace.l2:
                    working += f" + {trace.l2:g}·{self.factor(trace.weights[k][i, j])}"
                columns = trace.weight_gradients, trace.weights, trace.new_weights
                numbers = [self.number(column[k][i, j]) for column in columns]
                table.append([f"W[{layer}][{i + 1},{j + 1}]", f"{working} =", *numbers])
        for j in _shown(trace.z[k]):
            columns = trace.bias_gradients, trace.biases, trace.new_biases
            table.append([f"b[{layer}][{j + 1}]", "", *(self.number(column[k][j]) for column in columns)])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *cells in table:
            yield "    " + "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])

    def number(self, value: float) -> str:
        return f"{value + 0.0:.{self.digits}g}"  # adding 0 turns -0 into 0

    def factor(self, value: float) -> str:
        return f"({self.number(value)})" if value < 0 else self.number(value)

    def vector(self, values: Array) -> str:
        return f"({_joined(', ', (self.number(values[i]) for i in _shown(values)), values)})"

    def dot(self, left: Array, right: Array) -> str:
        return _joined(" + ", (f"{self.factor(left[i])}·{self.factor(right[i])}" for i in _shown(left)), left)


def _shown(layer: Array) -> range:
    return range(min(len(layer), MOST_UNITS))


def _joined(separator: str, items: Iterable[str], layer: Array) -> str:
    return separator.join([*items, "…"] if len(layer) > MOST_UNITS else items)


def distance_from_differences(objective: Objective, parameters: Array) -> float:
    """Return ‖g − d‖ / (‖g‖ + ‖d‖): 0 if gradient and differences agree, and at most 1."""
    weights, biases = objective.architecture.split(np.arange(len(parameters)))
    rng = np.random.RandomState(0)
    chosen = np.concatenate([rng.permutation(array.ravel())[:MOST_ENTRIES] for array in weights + biases])
    gradient = objective.value_and_gradient(parameters)[1][chosen]
    differences = np.array([_central_difference(objective, parameters, index) for index in chosen])
    scale = np.linalg.norm(gradient) + np.linalg.norm(differences)
    return float(np.linalg.norm(gradient - differences) / scale) if scale else 0.0


def _central_difference(objective: Objective, parameters: Array, index: int) -> float:
    centre = parameters[index]
    parameters[index] = centre + STEP
    above = objective.value(parameters)
    parameters[index] = centre - STEP
    below = objective.value(parameters)
    parameters[index] = centre
    return (above - below) / (2 * STEP)
