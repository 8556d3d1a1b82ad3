"""A Python module that needs only NumPy."""

import base64

from bpnn.exporting.convention import WIDTH, commented, number_lines, origin, statement
from bpnn.exporting.describing import ModelGraph
from bpnn.exporting.expressions import PRIMITIVES, Function, Notation
from bpnn.exporting.steps import Affine, Join, Map, SortedGraph, Take, Total, Vector
from bpnn.support.arrays import Array

PYTHON = Notation(
    {name: f"np.{name}({text.partition('(')[2]}" for name, text in PRIMITIVES.items() if "(" in text}
)
LONGEST_LITERAL = 500  # values; Python is slow to parse more, so those are packed
BLOCK_VALUES = 4_000_000

_UNPACK = """\
def _unpack(text, dtype):
    return np.frombuffer(base64.b64decode(text), dtype)"""

_PREDICT = '''\
def predict(X):
    """Map (rows, {inputs}) to (rows, {outputs}). The top of this file says what the columns mean."""
    X = np.atleast_2d(np.asarray(X, dtype=float))
    if X.ndim != 2 or X.shape[1] != {inputs}:
        raise ValueError(f"X must have shape (rows, {inputs}); got {{X.shape}}.")
    Y = np.empty((len(X), {outputs}))
    with np.errstate(all="ignore"):  # np.where works out the side that it does not take, too
        for start in range(0, len(X), {block}):
            Y[start : start + {block}] = _forward(X[start : start + {block}])
    return Y'''


def render(model: ModelGraph) -> str:
    graph = SortedGraph(model.result)
    body = []
    for step in graph.steps:
        body += [f"# {step.title}"] if step.title else []
        body.append(f"{graph.names[step]} = {_value(graph, step)}")
    usage = "    Y = predict(X)    one row of X and of Y a sample"
    header = [origin(model), "", usage, "", *statement(model, "X[:, {}]".format, "Y[:, {}]".format)]
    block = max(1, BLOCK_VALUES // sum(step.size for step in graph.steps))
    packs = any(values.size > LONGEST_LITERAL for _, values in graph.tables.values())
    parts = [
        "\n".join([*commented("#", header), "", *["import base64\n"] * packs, "import numpy as np", ""])
        + _names(model),
        _PREDICT.format(inputs=model.inputs.size, outputs=model.result.size, block=block),
        _definition("_forward(x)", [*body, "return y"]),
        *(_helper(name, function) for function, name in graph.helpers.items()),
        *[_UNPACK] * packs,
        "\n".join(f"{name} = {_array(values)}" for name, values in graph.tables.values()),
    ]
    return "\n\n\n".join(parts) + "\n"


def _names(model: ModelGraph) -> str:
    levels = {column.name: list(column.levels) for column in model.columns if column.kind == "text"}
    labels = {target.name: list(target.labels) for target in model.targets if target.labels}
    lines = [f"COLUMNS = {[column.name for column in model.columns]!r}"] if model.has_names else []
    lines += [f"LEVELS = {levels!r}  # a level's code is its index"] if model.takes_gaps else []
    lines += [f"TARGETS = {[target.name for target in model.targets]!r}", f"LABELS = {labels!r}"]
    return "".join(f"\n{line}" for line in lines)


def _value(graph: SortedGraph, step: Vector) -> str:
    first = graph.names.get(step.sources[0])
    match step:
        case Affine():
            return "{} @ {} + {}".format(first, *graph.layer_tables(step))
        case Map():
            return PYTHON.spell(graph.call(step.function, [value for _, value in graph.arguments(step)]))
        case Take():
            if span := step.span:
                return f"{first}[:, {span.start}:{span.stop}]"
            return f"{first}[:, {graph.table(step.indices, 'order_' + graph.names[step])}]"
        case Total():
            method = "sum" if step.operation == "add" else "max"
            return f"{first}.reshape(len(x), -1, {step.size}).{method}(axis=1)"
    assert isinstance(step, Join)
    return f"np.hstack([{', '.join(graph.names[source] for source in step.sources)}])"


def _helper(name: str, function: Function) -> str:
    assignments, result = function.statements()
    body = [f"# {function.summary}"] if function.summary else []
    body += [f"{variable} = {PYTHON.spell(value)}" for variable, value in assignments]
    return _definition(f"{name}({', '.join(function.parameters)})", [*body, f"return {PYTHON.spell(result)}"])


def _definition(signature: str, body: list[str]) -> str:
    return "\n    ".join([f"def {signature}:", *body])


def _array(values: Array) -> str:
    """Weights are widened once, on import, since all arithmetic is float64."""
    if values.size > LONGEST_LITERAL:
        dtype = values.dtype.newbyteorder("<")
        text = base64.b64encode(values.astype(dtype).tobytes()).decode()
        lines = "\n".join(text[start : start + WIDTH] for start in range(0, len(text), WIDTH))
        array = f'_unpack("""\n{lines}\n""", "{dtype.str}")'
    else:
        rows = number_lines(values)
        listed = "\n    " + ",\n    ".join(rows) + ",\n" if rows[1:] else rows[0]
        array = f"np.array([{listed}]{', np.float32' if values.dtype.name == 'float32' else ''})"
    array += ".astype(float)" if values.dtype.name == "float32" else ""
    return array + (f".reshape{values.shape}" if values.ndim > 1 else "")
