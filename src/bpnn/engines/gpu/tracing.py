"""Turns a formula into a Triton function, by running it on values that write down what is done to them."""

import hashlib
import linecache
import operator
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

from bpnn.engines.gpu.device import INTERPRETED


class _TracedValue:
    def __init__(self, lines: list[str], name: str) -> None:
        self.lines, self.name, self.dtype = lines, name, f"{name}.dtype"

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value: use xp.where")


def _emit(template: str, *operands: Any) -> _TracedValue:
    """A number takes the type of the last traced operand. Left to itself, Triton would make it float32."""
    model = [operand for operand in operands if isinstance(operand, _TracedValue)][-1]
    names = [x.name if isinstance(x, _TracedValue) else f"tl.full((), {x}, {model.dtype})" for x in operands]
    result = _TracedValue(model.lines, f"t{len(model.lines)}")
    model.lines.append(f"{result.name} = {template.format(*names)}")
    return result


def _operator(template: str) -> Callable[..., _TracedValue]:
    return lambda *operands: _emit(template, *operands)


# Triton's own float32 division, root and exp are approximations; libdevice's are those of CUDA C.
_FUNCTIONS = {name: name for name in ("exp", "log", "log1p", "tanh", "sin", "cos")} | {"sqrt": "sqrt_rn"}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "xor": "^", "rshift": ">>", "lt": "<", "gt": ">"}
_OPERATORS = {name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()}
_OPERATORS |= {"le": "{0} <= {1}", "ge": "{0} >= {1}", "truediv": "libdevice.div_rn({0}, {1})", "neg": "-{0}"}
for _name, _template in _OPERATORS.items():
    setattr(_TracedValue, f"__{_name}__", _operator(_template))
for _name in ("add", "sub", "mul", "truediv"):
    setattr(_TracedValue, f"__r{_name}__", _operator(_OPERATORS[_name].format("{1}", "{0}")))

_XP = SimpleNamespace(
    **{name: _operator(f"libdevice.{spelling}({{}})") for name, spelling in _FUNCTIONS.items()},
    abs=_operator("tl.abs({})"),
    where=_operator("tl.where({}, {}, {})"),
    maximum=_operator("tl.where({0} < {1}, {1}, {0})"),  # keeps a NaN, as tl.maximum does not
    minimum=_operator("tl.where({0} > {1}, {1}, {0})"),
    ones_like=_operator("tl.full({0}.shape, 1, {0}.dtype)"),
    astype=lambda x, dtype: _emit(f"{{}}.to({dtype})", x),
)


def _through_numpy(name: str, x: Any) -> Any:
    return tl.tensor(type(x.handle)(getattr(np, name)(x.handle.data), x.handle.dtype), x.type)


# The interpreter has no libdevice.
_STAND_IN = SimpleNamespace(
    **{spelling: partial(_through_numpy, name) for name, spelling in _FUNCTIONS.items()},
    div_rn=operator.truediv,
)


@cache
def traced(formula: Callable[..., tuple[Any, ...]], n_inputs: int, *choices: Any) -> Any:
    """Return formula(xp, *choices, *inputs) as a Triton function of the inputs, which are tensors."""
    lines: list[str] = []
    names = [f"x{number}" for number in range(n_inputs)]
    results = formula(_XP, *choices, *(_TracedValue(lines, name) for name in names))
    lines.append("return " + ", ".join(result.name for result in results))
    rest = "\n    ".join([f"({', '.join(names)}):", *lines]) + "\n"
    # Triton tells functions apart by name, and reads their source through linecache.
    name = f"{formula.__name__}_{hashlib.sha256(rest.encode()).hexdigest()[:16]}"
    source, file = f"def {name}{rest}", f"<bpnn {name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"__name__": __name__, "tl": tl, "libdevice": _STAND_IN if INTERPRETED else libdevice}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope[name])
