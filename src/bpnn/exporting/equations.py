"""A plain network's equations, one a unit, with the numbers in place."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bpnn.exporting.convention import origin, statement
from bpnn.exporting.describing import ModelGraph
from bpnn.exporting.expressions import Expression, Function, Notation, Op, short, substitute
from bpnn.exporting.networks import activation
from bpnn.exporting.steps import Affine, Map, SortedGraph, Total, Vector
from bpnn.exporting.tracing import trace
from bpnn.exporting.units import Units, label, without_cut_offs

DIGITS = 7
# The sigmoid's own formula is arranged so that nothing overflows. A reader expects the textbook's.
_FAMILIAR = {
    activation("sigmoid").body: trace(lambda z: 1 / (1 + np.exp(-z))).body,
    2 * math.pi: Op("multiply", (2.0, "pi")),
}
WHERE = "where(c, a, b) is a if c holds, else b. isnan(x) holds if x is a gap. log is to base e."


class Section(NamedTuple):
    title: str
    lines: list[tuple[str, Expression]]  # left and right sides


class Definition(NamedTuple):
    head: Op
    summary: str
    result: Expression
    parts: list[tuple[str, Expression]]


class Equations:
    """`spell` writes the symbol of a unit from its vector's name and its index, or None for a total."""

    def __init__(self, model: ModelGraph, spell: Callable[[str, int | None], str]) -> None:
        self.graph, self._spell = SortedGraph(model.result), spell
        readers = Counter(source for step in self.graph.steps for source in step.sources)
        # A sum that only its activation reads is written inside it.
        self._inside = {
            source
            for step in self.graph.steps
            for source in step.sources
            if isinstance(source, Affine) and readers[source] == 1 and isinstance(step, Map) and step.name
        }
        self._units = Units(self._symbol, self._call, self._reduction)

    def sections(self) -> list[Section]:
        sections: list[Section] = []
        for step in (step for step in self.graph.steps if step.name):
            if step.title or not sections:
                sections.append(Section(step.title, []))
            for index in range(step.size):
                if symbol := self._symbol(step, index):
                    sections[-1].lines.append((symbol, self._units.definition(step, index)))
        return [section for section in sections if section.lines]

    def definitions(self) -> Iterator[Definition]:
        for function, name in self.graph.helpers.items():
            body = substitute(without_cut_offs(function).body, _FAMILIAR)
            parts, result = function._replace(body=body).statements()
            yield Definition(Op(name, function.parameters), function.summary, result, parts)

    def _symbol(self, vector: Vector, index: int) -> str | None:
        if not vector.name or vector in self._inside:
            return None
        is_total = isinstance(vector, Total) and vector.size == 1
        return self._spell(self.graph.names[vector], None if is_total else index)

    def _call(self, function: Function, arguments: Sequence[Expression]) -> Expression:
        # A centre that is large beside its scale needs more digits.
        sizes = [math.log10(abs(each)) for each in arguments if isinstance(each, float) and each]
        digits = DIGITS + int(min(max(sizes, default=0) - min(sizes, default=0), 10))
        rounded = [_rounded(each, digits) if isinstance(each, float) else each for each in arguments]
        return self.graph.call(function, rounded)

    def _reduction(self, step: Affine | Total, index: int) -> Expression:
        (source,) = step.sources
        inputs = tuple(self._units.value(source, i) for i in range(source.size))
        if isinstance(step, Total):
            return Op("sum" if step.operation == "add" else "max", inputs[index :: step.size])
        weights = [_rounded(weight, DIGITS) for weight in step.weights[:, index].tolist()]
        terms = [Op("multiply", pair) for pair in zip(weights, inputs, strict=True)]
        return Op("sum", (_rounded(float(step.biases[index]), DIGITS), *terms))


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def render(model: ModelGraph) -> str:
    equations = Equations(model, lambda name, index: name if index is None else label(name, index))
    spell = Notation({"multiply": "{}*{}", "log1p": "log(1 + {})"}, short).spell
    lines = [origin(model), "", *statement(model, lambda i: label("x", i), lambda i: label("y", i))]
    for title, own in equations.sections():
        lines += ["", title, *(_wrapped(f"  {left} = {spell(right)}") for left, right in own)]
    for head, summary, result, parts in equations.definitions():
        lines += ["", f"The function {head.name}" + (f": {summary}" if summary else "")]
        lines += [f"  {spell(head)} = {spell(result)}"]
        lines += [f"    with {left} = {spell(right)}" for left, right in parts]
    return "\n".join([*lines, *(["", WHERE] if any("where(" in line for line in lines) else [])]) + "\n"


def _wrapped(line: str) -> str:
    """Break a long sum before its signs."""
    first, *terms = line.replace(" + ", "\0+ ").replace(" - ", "\0- ").split("\0")
    lines = [first]
    for term in terms:
        if len(lines[-1]) + len(term) >= 100:
            lines.append(" " * 7)
        lines[-1] += f" {term}"
    return "\n".join(lines)
