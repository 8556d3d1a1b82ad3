"""The equations as a LaTeX document."""

import re
import unicodedata

from bpnn.exporting.convention import origin, statement
from bpnn.exporting.describing import ModelGraph
from bpnn.exporting.equations import Equations
from bpnn.exporting.expressions import Notation, short

_PREAMBLE = r"""\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\raggedright
\setlength{\parindent}{0pt}
% An equation set as a paragraph, so that a long sum breaks at its signs.
\newcommand{\eq}[1]{\par\smallskip{\leftskip=4em\hspace*{-3em}$\displaystyle #1$\par}}
\begin{document}"""
_TEMPLATES = {
    "multiply": r"{}{{\cdot}}{}",
    "divide": r"\frac{{{}}}{{{}}}",
    "greater_equal": r"{} \ge {}",
    "equal": "{} = {}",
    "absolute": r"\left|{}\right|",
    "maximum": r"\max({}, {})",
    "minimum": r"\min({}, {})",
    "log1p": r"\ln(1 + {})",
    "power": r"\left({}\right)^{{{}}}",
    "isnan": r"\operatorname{{isnan}}({})",
    "where": r"\left\{{\begin{{array}}{{@{{}}ll@{{}}}} {1} & \text{{if }} {0} \\ "
    r"{{}}{2} & \text{{otherwise}} \end{{array}}\right.",
    **{name: f"\\{name}({{}})" for name in ("exp", "tanh")},  # a line cannot break inside \left and \right
    **{name: f"\\{name}\\left({{}}\\right)" for name in ("sin", "cos")},
}
_SPECIAL = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\textquotedbl{}",
}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")


def render(model: ModelGraph) -> str:
    equations = Equations(model, _symbol)
    spell = Notation(_TEMPLATES, _number, _call, _name).spell
    # The places are marked with a character that `quoted` never leaves in a user's text.
    listing = statement(model, lambda i: f"\0x_{{{i + 1}}}\0", lambda i: f"\0y_{{{i + 1}}}\0")
    body = [_text(origin(model)), "", r"\medskip", *map(_listed, listing)]
    for title, own in equations.sections():
        body += ["", rf"\subsection*{{{_text(title)}}}"]
        body += [_equation(left, spell(right)) for left, right in own]
    for head, summary, result, parts in equations.definitions():
        body += ["", rf"\subsection*{{The function {_text(head.name)}}}", _text(summary)]
        body += [_equation(spell(left), spell(right)) for left, right in [(head, result), *parts]]
    text = "\n".join([_PREAMBLE, *body, r"\end{document}", ""])
    return _document_class(text) + text


def _document_class(text: str) -> str:
    if any(unicodedata.east_asian_width(c) in "WF" for c in set(text)):
        return "% !TeX program = xelatex\n\\documentclass{article}\n\\usepackage[scheme=plain]{ctex}\n"
    if max(text) > "\xff":
        return "% !TeX program = xelatex\n\\documentclass{article}\n\\usepackage{fontspec}\n"
    return "\\documentclass{article}\n\\usepackage[T1]{fontenc}\n\\usepackage{lmodern}\n"


def _listed(line: str) -> str:
    if line in ("Inputs", "Outputs"):
        return rf"\subsection*{{{line}}}"
    if not line.startswith(" "):
        return _text(line)
    pieces = line.strip(" ").split("\0")
    indent = r"\quad " if pieces[1:] else r"\hspace*{4em}"
    spelled = (rf"${piece}$\enspace" if i % 2 else _text(piece) for i, piece in enumerate(pieces))
    return indent + "".join(spelled) + r"\par"


def _text(text: str) -> str:
    """Escape it, and part the pairs that would join in a ligature."""
    return re.sub(r"([-,<>])(?=\1)", r"\1\\kern0pt", "".join(map(_letter, text)))


def _letter(letter: str) -> str:
    # TeX's text fonts have no Greek, which engineers' column names are full of.
    if greek := _GREEK.fullmatch(unicodedata.name(unicodedata.normalize("NFC", letter)[0], "")):
        name = greek[2].lower().replace("lamda", "lambda")
        if greek[1] == "SMALL":
            return "o" if name == "omicron" else f"$\\{name}$"
        if name.title() in _GREEK_CAPITALS:
            return f"$\\{name.title()}$"
    return _SPECIAL.get(letter, letter)


def _equation(left: str, right: str) -> str:
    # TeX reads a line into a buffer of fixed size.
    return rf"\eq{{{left} = " + re.sub(r"((?:\S+ ){15})", r"\1\n", right).replace(" \n", "\n    ") + "}"


def _symbol(name: str, index: int | None) -> str:
    """a1 becomes a^(1), and a second network's n2_a1 becomes a^(2,1)."""
    letter, numbers = re.sub(r"^n\d+|[\d_]", "", name), ",".join(re.findall(r"\d+", name))
    return letter + (f"^{{({numbers})}}" if numbers else "") + ("" if index is None else f"_{{{index + 1}}}")


def _name(name: str) -> str:
    """Spell a helper's parameter or value. A unit's symbol is spelled already."""
    if name == "pi":
        return r"\pi"
    if (found := re.fullmatch(r"([a-z_]+)(\d*)", name)) is None:
        return name
    word = found[1] if len(found[1]) == 1 else r"\mathit{" + found[1].replace("_", r"\_") + "}"
    return word + (f"_{{{found[2]}}}" if found[2] else "")


def _call(name: str, slots: str) -> str:
    return r"\operatorname{{" + name.replace("_", r"\_") + "}}(" + slots + ")"


def _number(number: float) -> str:
    digits, _, exponent = short(number).partition("e")
    if not exponent:
        return digits
    factor = digits[:-1] if digits in ("1", "-1") else digits + r"{\times}"
    return f"{factor}10^{{{int(exponent)}}}"
