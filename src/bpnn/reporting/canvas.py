"""Figures for a page or a file, which look the same whatever Matplotlib's own settings are."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from bpnn.reporting.style import INK

SETTINGS = {
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
    "font.size": 9.0,
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.labelcolor": "#4a5565",
    "ytick.labelcolor": "#4a5565",
    "svg.hashsalt": "bpnn",
}


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(SETTINGS)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def inline_svg(figure: Figure, name: str) -> Markup:
    """Matplotlib escapes the text. `name` keeps the ids of a page's plots apart."""
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue()
    svg = re.sub(r'<g id="[^"<>]*">', "<g>", svg[svg.index("<svg") :])

    def renamed(tag: re.Match[str]) -> str:
        is_drawing = " d=" in tag[0] or "<use" in tag[0]
        shorter = re.sub(r"(\.\d\d)\d+(?=[ \n\"])", r"\1", tag[0]) if is_drawing else tag[0]
        return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{name}-", shorter)

    return Markup(re.sub(r"<[^<>]+>", renamed, svg))
