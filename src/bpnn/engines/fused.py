"""The formulas of `bpnn.nn`, joined up as one pass of a compiled engine over memory applies them."""

from collections.abc import Callable
from typing import NamedTuple

from bpnn.nn import Namespace, Value, dropout
from bpnn.nn.activations import ACTIVATIONS
from bpnn.nn.losses import Loss
from bpnn.nn.optimizers import State, shrunk


def activate(xp: Namespace, name: str, z: Value, *dropping: Value) -> tuple[Value, Value]:
    """`dropping` is the row's key, the unit's key and the share."""
    a, slope = ACTIVATIONS[name](xp, z)
    return dropout.drop(xp, a, slope, dropping[0] + dropping[1], dropping[2]) if dropping else (a, slope)


def row_keys(xp: Namespace, row_numbers: Value, step_key: Value) -> tuple[Value]:
    return (dropout.row_keys(step_key, row_numbers),)


def same(xp: Namespace, x: Value) -> tuple[Value]:
    return (x,)


def times(xp: Namespace, x: Value, y: Value) -> tuple[Value]:
    return (x * y,)


def sum_of_products(xp: Namespace, *pairs: Value) -> tuple[Value]:
    return total(xp, *(x * y for x, y in zip(pairs[::2], pairs[1::2], strict=True)))


def scaled_sum_of_products(xp: Namespace, scale: Value, *pairs: Value) -> tuple[Value]:
    return (scale * sum_of_products(xp, *pairs)[0],)


def less_product(xp: Namespace, x: Value, y: Value, z: Value) -> tuple[Value]:
    return (x - y * z,)


def exp_of_difference(xp: Namespace, z: Value, largest: Value) -> tuple[Value]:
    return (xp.exp(z - largest),)


def nan_unless_finite(xp: Namespace, x: Value) -> tuple[Value]:
    return (x - x,)


def logarithm(xp: Namespace, x: Value) -> tuple[Value]:
    return (xp.log(x),)


def on_log_softmax(
    xp: Namespace, formula: tuple[Value, ...], z: Value, largest: Value, log_sum: Value, *rest: Value
) -> tuple[Value, ...]:
    return formula[0](xp, *formula[1:], z - largest - log_sum, *rest)


def loss_terms(
    xp: Namespace, loss: Loss, output: str, labelled: bool, names: tuple[str, ...], *inputs: Value
) -> tuple[Value, ...]:
    """Return the named terms. The inputs are z, y, the unit's number if `labelled`, and any row weight."""
    z, y, *more = inputs
    if labelled:
        y, more = xp.where(y.equals(more[0]), xp.ones_like(y), 0.0), more[1:]
    terms = loss.terms(xp, output, z, y)._asdict()
    weighted = {name: term * more[0] if more else term for name, term in terms.items()}
    return tuple(ACTIVATIONS[output](xp, z)[0] if name == "a" else weighted[name] for name in names)


def output_direction(xp: Namespace, curvature: Value, one_hot: Value, *softmax: Value) -> tuple[Value]:
    return (xp.sqrt(curvature) * (one_hot - softmax[0] if softmax else one_hot),)


def total(xp: Namespace, *terms: Value) -> tuple[Value]:
    return (sum(terms[1:], terms[0]),)


def on_total(xp: Namespace, count: int, formula: tuple[Value, ...], *inputs: Value) -> tuple[Value, ...]:
    """Apply a formula whose first input comes in `count` parts."""
    return formula[0](xp, *formula[1:], *total(xp, *inputs[:count]), *inputs[count:])


def penalised_square(xp: Namespace, weight: Value, penalised: Value) -> tuple[Value]:
    return (penalised * weight * weight,)


class Update(NamedTuple):
    """The form of a descent's update."""

    formula: Callable[..., tuple[Value, State]]
    n_state: int
    n_constants: int
    decays: bool
    shrinks: bool
    has_factors: bool

    @property
    def inputs(self) -> list[str]:
        """The names of its inputs, which follow the parts of the summed gradient."""
        return [
            *("parameters", *self.state, "inverse_weight", "size", *self.constants),
            *["decay"] * self.decays,
            *["shrink"] * self.shrinks,
            *["penalised"] * (self.decays or self.shrinks),
            *["rate_factors"] * self.has_factors,
        ]

    @property
    def state(self) -> list[str]:
        return [f"state {index}" for index in range(self.n_state)]

    @property
    def constants(self) -> list[str]:
        return [f"constant {index}" for index in range(self.n_constants)]


def update(xp: Namespace, form: Update, *inputs: Value) -> tuple[Value, ...]:
    """Return the next weight and state, and then the weight's square if it decays."""
    n_parts = len(inputs) - len(form.inputs)
    given = dict(zip(form.inputs, inputs[n_parts:], strict=True))
    weight, squares = given["parameters"], []
    grad = total(xp, *inputs[:n_parts])[0] * given["inverse_weight"]
    if form.decays:
        penalised = given["penalised"] * weight
        grad, squares = grad + given["decay"] * penalised, [penalised * weight]
    if form.shrinks:
        weight = shrunk(weight, given["penalised"], given["shrink"])
    size = given["size"] * given["rate_factors"] if form.has_factors else given["size"]
    state, constants = ([given[name] for name in names] for names in (form.state, form.constants))
    weight, next_state = form.formula(xp, weight, grad, state, size, *constants)
    return weight, *next_state, *squares
