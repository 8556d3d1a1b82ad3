"""What the outputs share as text: the calling convention that each states about itself, and source lines."""

from collections.abc import Callable

from bpnn.exporting.describing import COVERAGE, ModelGraph, TargetInfo
from bpnn.support.arrays import Array
from bpnn.support.version import __version__
from bpnn.tabular.preprocessing.columns import UNLISTED

WIDTH = 100
_KINDS = {"number": "a number", "date": "a date, as days since 1970-01-01", "text": "text, as a code:"}


def quoted(text: str) -> str:
    """Put a user's text on one line that ends in a quote, so that it cannot leave a line comment."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in escaped) + '"'


def origin(model: ModelGraph) -> str:
    count, sizes = len(model.networks), model.networks[0].architecture.sizes
    what = f"a network of sizes {'-'.join(map(str, sizes))}" if count == 1 else f"a model of {count} networks"
    return f"Exported by bpnn {__version__}: {what}{', with its preprocessing' if model.takes_gaps else ''}."


def rules(model: ModelGraph) -> list[str]:
    if not model.takes_gaps:
        return ["Give the inputs as they were in training. This model takes no gaps: NaN in gives NaN out."]
    return [
        "Give raw values in their original units: text as the code listed, a date as days since 1970-01-01,",
        "and a gap as NaN. Results are in the targets' own units, or are class probabilities.",
    ]


def meanings(target: TargetInfo) -> list[str]:
    """Say what each of a target's outputs holds."""
    name = quoted(target.name)
    if target.margin is not None:
        return [f"{name}; on average {COVERAGE:.0%} of true values are within {target.margin:.4g} of it"]
    return [f"the probability that {name} is {quoted(label)}" for label in target.spellings] or [name]


def statement(
    model: ModelGraph, input_at: Callable[[int], str], output_at: Callable[[int], str]
) -> list[str]:
    """Return lines of text. The two functions spell the place of an input or output, counted from 0."""
    lines = [*rules(model), "", "Inputs"]
    last = len(model.columns) - 1
    if model.has_names:
        width = len(input_at(last))
        for index, column in enumerate(model.columns):
            lines.append(f"  {input_at(index):{width}}  {quoted(column.name)}, {_KINDS[column.kind]}")
            codes = [(code, quoted(level)) for code, level in enumerate(column.levels)]
            codes += [(UNLISTED, "any other text")] if column.kind == "text" else []
            lines += [f"  {'':{width}}  {code:4} = {level}" for code, level in codes]
    else:
        span = f"{input_at(0)} to {input_at(last)}, numbers" if last else f"{input_at(0)}, a number"
        lines.append(f"  {span}")
    outputs = [meaning for target in model.targets for meaning in meanings(target)]
    width = len(output_at(len(outputs) - 1))
    return [*lines, "", "Outputs", *(f"  {output_at(i):{width}}  {text}" for i, text in enumerate(outputs))]


def commented(mark: str, lines: list[str]) -> list[str]:
    return [f"{mark} {line}".rstrip() for line in lines]


def number_lines(values: Array, suffix: str = "") -> list[str]:
    """Spell each value with the fewest digits that its dtype reads back exactly, a few values a line."""
    texts = values.ravel().astype(str).tolist()
    count = max(1, WIDTH // (max(map(len, texts)) + len(suffix) + 2))
    lines = (texts[start : start + count] for start in range(0, len(texts), count))
    return [f"{suffix}, ".join(line) + suffix for line in lines]
