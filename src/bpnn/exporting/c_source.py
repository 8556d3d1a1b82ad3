"""C99 that needs only <math.h>, allocates nothing and keeps no state."""

from collections.abc import Iterator

from bpnn.exporting.convention import commented, number_lines, origin, statement
from bpnn.exporting.describing import ModelGraph
from bpnn.exporting.expressions import Function, Notation, Op
from bpnn.exporting.steps import Affine, Join, Map, SortedGraph, Take, Total, Vector
from bpnn.support.arrays import Array

C = Notation(
    {
        "absolute": "fabs({})",
        "maximum": "larger({}, {})",
        "minimum": "smaller({}, {})",
        "where": "({} ? {} : {})",
    }
)
_NEEDS_NAN = """\
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "-ffast-math cannot tell a gap (NaN) from a number: add -fno-finite-math-only"
#endif"""
# Each is written only if it is used, as compilers warn of the others. fmax and fmin would hide a NaN.
_SUPPORT = {
    "larger": "static double larger(double a, double b) { return a > b || isnan(a) ? a : b; }",
    "smaller": "static double smaller(double a, double b) { return a < b || isnan(a) ? a : b; }",
    **{
        f"layer_{kind}": f"""\
// z = a W + b
static void layer_{kind}(const double *restrict a, const {kind} *W, const {kind} *b,
                        double *restrict z, size_t n_in, size_t n_out)
{{
    for (size_t j = 0; j < n_out; j++) z[j] = b[j];
    for (size_t i = 0; i < n_in; i++)
        for (size_t j = 0; j < n_out; j++) z[j] += a[i] * W[i * n_out + j];
}}"""
        for kind in ("float", "double")
    },
}


def render(model: ModelGraph) -> str:
    graph = SortedGraph(model.result)
    places, room = _places(graph)
    body = [f"double work[{room}];"]
    for step in graph.steps:
        body += ["", f"// {step.title}"] if step.title else []
        body += [f"double *{graph.names[step]} = work + {places[step]};"] if step in places else []
        body += _statements(graph, step)
    code = [_helper(name, function) for function, name in graph.helpers.items()]
    code.append(_definition("void predict(const double *x, double *y)", body))
    support = [text for name, text in _SUPPORT.items() if any(f"{name}(" in part for part in code)]
    header = [
        origin(model),
        "",
        "    void predict(const double *x, double *y);",
        "",
        f"One row a call: x has length {model.inputs.size}, and y has length {model.result.size}.",
        f"It keeps no state and takes about {8 * room:,} bytes of stack. Compile as C99 and link with -lm.",
        *statement(model, "x[{}]".format, "y[{}]".format),
    ]
    parts = [
        "\n".join(commented("//", header)),
        "#include <math.h>\n#include <stddef.h>",
        *[_NEEDS_NAN] * model.takes_gaps,
        "void predict(const double *x, double *y);",
        *(_array(*table) for table in graph.tables.values()),
        *support,
        *code,
    ]
    return "\n\n".join(parts) + "\n"


def _places(graph: SortedGraph) -> tuple[dict[Vector, int], int]:
    """Give each step a place in one array, reusing the places of steps that are no longer needed."""
    last_reader = {source: step for step in graph.steps for source in step.sources}
    places: dict[Vector, int] = {}
    live: list[Vector] = []
    for step in graph.steps[:-1]:
        start = 0
        for other in sorted(live, key=places.__getitem__):
            if start + step.size <= places[other]:
                break
            start = places[other] + other.size
        places[step] = start
        live = [other for other in (*live, step) if last_reader[other] is not step]
    return places, max(start + step.size for step, start in places.items())


def _statements(graph: SortedGraph, step: Vector) -> Iterator[str]:
    name, first = graph.names[step], graph.names.get(step.sources[0])
    match step:
        case Affine():
            W, b = graph.layer_tables(step)
            yield f"layer_{_type(step.weights)}({first}, {W}, {b}, {name}, {len(step.weights)}, {step.size});"
        case Map():
            arguments = [
                f"{argument}[{'i' if source.size > 1 else 0}]" if isinstance(argument, str) else argument
                for source, argument in graph.arguments(step)
            ]
            value = C.spell(graph.call(step.function, arguments))
            yield _each(step.size, f"{name}[i] = {value};")
        case Take():
            span = step.span
            index = _shifted(span.start) if span else graph.table(step.indices, f"order_{name}") + "[i]"
            yield _each(step.size, f"{name}[i] = {first}[{index}];")
        case Join():
            start = 0
            for source in step.sources:
                yield _each(source.size, f"{name}[{_shifted(start)}] = {graph.names[source]}[i];")
                start += source.size
        case Total():
            total = f"{name}[i % {step.size}]" if step.size > 1 else f"{name}[0]"
            yield _each(step.size, f"{name}[i] = {first}[i];")
            value = C.spell(Op(step.operation, (total, f"{first}[i]")))
            yield _each(step.sources[0].size, f"{total} = {value};", step.size)


def _each(end: int, statement: str, start: int = 0) -> str:
    return f"for (size_t i = {start}; i < {end}; i++) {statement}"


def _shifted(start: int) -> str:
    return f"{start} + i" if start else "i"


def _helper(name: str, function: Function) -> str:
    assignments, result = function.statements()
    body = [f"double {variable} = {C.spell(value)};" for variable, value in assignments]
    parameters = ", ".join(f"double {parameter}" for parameter in function.parameters)
    summary = f"// {function.summary}\n" if function.summary else ""
    return summary + _definition(f"static double {name}({parameters})", [*body, f"return {C.spell(result)};"])


def _definition(signature: str, body: list[str]) -> str:
    return "\n".join([signature, "{", *(f"    {line}".rstrip() for line in body), "}"])


def _type(values: Array) -> str:
    return "size_t" if values.dtype.kind == "i" else "float" if values.itemsize == 4 else "double"


def _array(name: str, values: Array) -> str:
    lines = ",\n    ".join(number_lines(values, "f" if _type(values) == "float" else ""))
    return f"static const {_type(values)} {name}[{values.size}] = {{\n    {lines}\n}};"
