"""The formulas that the kernel calls, in the forms that it calls them."""

from bpnn.engines import fused
from bpnn.nn import Namespace, Value, dropout
from bpnn.nn.activations import ACTIVATIONS
from bpnn.nn.losses import Loss
from bpnn.nn.optimizers import Optimizer


def activate(xp: Namespace, names: tuple[str, ...], which: Value, z: Value) -> tuple[Value, ...]:
    """Return the value and slope of names[which]. Most networks have only one."""
    results: tuple[Value, ...] = ACTIVATIONS[names[0]](xp, z)
    for number, name in enumerate(names[1:]):
        pairs = zip(ACTIVATIONS[name](xp, z), results, strict=True)
        results = tuple(xp.where(which > number, own, earlier) for own, earlier in pairs)
    return results


def drop(
    xp: Namespace, a: Value, slope: Value, step_key: Value, row_number: Value, unit_key: Value, share: Value
) -> tuple[Value, Value]:
    return dropout.drop(xp, a, slope, dropout.row_keys(step_key, row_number) + unit_key, share)


def loss_terms(
    xp: Namespace, loss: Loss, output: str, z: Value, y: Value, weight: Value
) -> tuple[Value, ...]:
    return fused.loss_terms(xp, loss, output, False, ("loss", "delta", "curvature", "a"), z, y, weight)


def update(
    xp: Namespace,
    form: fused.Update,
    grad: Value,
    weight: Value,
    state_0: Value,
    state_1: Value,
    inverse_weight: Value,
    size: Value,
    constant_0: Value,
    constant_1: Value,
    constant_2: Value,
    constant_3: Value,
    constant_4: Value,
    decay: Value,
    shrink: Value,
    penalised: Value,
    factor: Value,
) -> tuple[Value, ...]:
    """Return the next weight, two states and the penalised square. What a rule lacks passes through."""
    state, constants = (state_0, state_1), (constant_0, constant_1, constant_2, constant_3, constant_4)
    inputs = (*state[: form.n_state], inverse_weight, size, *constants[: form.n_constants])
    *moved, square = fused.update(xp, form, grad, weight, *inputs, decay, shrink, penalised, factor)
    return *moved, *state[form.n_state :], square


def update_form(optimizer: Optimizer) -> fused.Update:
    """Always with decay, shrinking and factors: 0, 0 and 1 change nothing, and fewer kernels are compiled."""
    return fused.Update(optimizer.formula, optimizer.n_state, len(optimizer.constants), True, True, True)
