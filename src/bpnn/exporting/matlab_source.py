"""A function file for MATLAB (R2016b and later) and Octave, with no toolbox."""

import re
from pathlib import Path

from bpnn.errors import SettingError
from bpnn.exporting.convention import commented, number_lines, origin, statement
from bpnn.exporting.describing import ModelGraph
from bpnn.exporting.expressions import Function, Notation, short
from bpnn.exporting.steps import Affine, Join, Map, SortedGraph, Take, Total, Vector
from bpnn.support.arrays import Array

MATLAB = Notation(
    {
        "multiply": "{} .* {}",
        "divide": "{} ./ {}",
        "power": "power({}, {})",
        "maximum": "larger({}, {})",
        "minimum": "smaller({}, {})",
    },
    short,
)
_KEYWORDS = """break case catch classdef continue do else elseif for global otherwise parfor persistent
return spmd switch try until while"""
_SUPPORT = {
    **{
        name: f"""\
function y = {name}(a, b)
    % {builtin} alone would hide a NaN.
    y = {builtin}(a, b);
    y(isnan(a + b)) = NaN;
end"""
        for name, builtin in (("larger", "max"), ("smaller", "min"))
    },
    "where": """\
function y = where(condition, a, b)
    % a where the condition holds, and b elsewhere.
    full_size = zeros(size(condition + a + b));
    [condition, a, y] = deal(condition | full_size, a + full_size, b + full_size);
    y(condition) = a(condition);
end""",
}


def render(model: ModelGraph, path: Path) -> str:
    graph = SortedGraph(model.result)
    name, width = path.stem if path.suffix == ".m" else "predict", model.inputs.size
    steps = []
    for step in graph.steps:
        steps += ["", f"% {step.title}"] if step.title else []
        steps.append(f"{graph.names[step]} = {_value(graph, step)};")
    check = [
        f"if ~(isnumeric(x) || islogical(x)) || ~ismatrix(x) || size(x, 2) ~= {width}",
        f"    error('bpnn:input', 'x must be a numeric matrix, rows by {width}, with one sample a row.');",
        "end",
        "x = double(x);",
        "",
    ]
    body = [*check, *(f"{table} = {_array(values)};" for table, values in graph.tables.values()), *steps]
    helpers = [_helper(helper, function) for function, helper in graph.helpers.items()]
    helpers += [text for helper, text in _SUPPORT.items() if f"{helper}(" in "".join(steps + helpers)]
    _check_name(name, path, "\n".join(body + helpers))
    header = [origin(model), "", f"    y = {name}(x)    one row of x and of y a sample", ""]
    header += statement(model, lambda i: f"x(:, {i + 1})", lambda i: f"y(:, {i + 1})")
    main = _definition(f"{name}(x)", [*commented("%", header), "", *body])
    return "\n\n".join([main, *helpers]) + "\n"


def _check_name(name: str, path: Path, code: str) -> None:
    """MATLAB calls a function by its file's name, which would also hide any other function of that name."""
    words = set(re.findall(r"\b[A-Za-z]\w*", re.sub(r"%.*|'.*'", "", code)))
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        fault = "its name must be a letter and then letters, digits or underscores"
    elif name in words or name in _KEYWORDS.split():
        fault = f"the word {name} has another use in it"
    else:
        return
    raise SettingError(f"MATLAB could not call {path}: {fault}. Choose a name such as my_model.m.")


def _value(graph: SortedGraph, step: Vector) -> str:
    first = graph.names.get(step.sources[0])
    match step:
        case Affine():
            return "{} * {} + {}".format(first, *graph.layer_tables(step))
        case Map():
            return MATLAB.spell(graph.call(step.function, [value for _, value in graph.arguments(step)]))
        case Take():
            span = step.span
            index = f"{span.start + 1}:{span.stop}" if span else _array(step.indices + 1)
            return f"{first}(:, {index})"
        case Total():
            pieces = first if step.size == 1 else f"reshape({first}, size(x, 1), {step.size}, [])"
            axis = 2 if step.size == 1 else 3
            return f"sum({pieces}, {axis})" if step.operation == "add" else f"max({pieces}, [], {axis})"
    assert isinstance(step, Join)
    return f"[{', '.join(graph.names[source] for source in step.sources)}]"


def _helper(name: str, function: Function) -> str:
    assignments, result = function.statements()
    body = [f"% {function.summary}"] if function.summary else []
    body += [f"{variable} = {MATLAB.spell(value)};" for variable, value in [*assignments, ("y", result)]]
    return _definition(f"{name}({', '.join(function.parameters)})", body)


def _definition(signature: str, body: list[str]) -> str:
    return "\n".join([f"function y = {signature}", *(f"    {line}".rstrip() for line in body), "end"])


def _array(values: Array) -> str:
    rows = [", ...\n            ".join(number_lines(row)) for row in values.reshape(-1, values.shape[-1])]
    return f"[{rows[0]}]" if len(rows) == 1 else "[\n        " + ";\n        ".join(rows) + "]"
