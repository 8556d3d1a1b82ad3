"""What every plot shares: colours, plain axes, and users' text kept as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from rich.cells import cell_len, set_cell_size

from bpnn.support.wording import harmless

BLUE, ORANGE, INK, GREY, FAINT = "#2563c9", "#e07b1a", "#1c2430", "#8b95a3", "#e6e9ee"
COLOURS = (BLUE, ORANGE, "#1a9e77", "#c8407d", "#7a5cc7", "#3aaed8", "#8c6d31", "#5d6673")


def literal(text: object, most: int = 28) -> str:
    """Shorten a name in its middle, as names often differ at the end, and keep $x$ from being a formula."""
    text = harmless(str(text))
    if cell_len(text) > most:
        head, tail = set_cell_size(text, most * 2 // 3), set_cell_size(text[::-1], most // 3 - 1)[::-1]
        text = f"{head.rstrip()}…{tail.lstrip()}"
    return text.replace("$", r"\$")


def plain(ax: Axes, x_label: str = "", y_label: str = "", grid: Any = "both") -> None:
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, which="both")
    if grid:
        ax.grid(axis=grid, color=FAINT, linewidth=0.8)


def few_ticks(*axes: Any, most: int = 6, whole: bool = False) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole))
        axis.set_major_formatter(_tick)


def name_ticks(ax: Axes, places: Any, names: Sequence[str], room: int) -> None:
    """Slant the names along the bottom if they would take more than `room` characters."""
    crowded = len(names) * (max(map(cell_len, names)) + 1) > room and max(map(cell_len, names)) > 2
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(places, names, **slant)


def logarithmic(ax: Axes, which: str, low: float, high: float) -> None:
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=8))
    axis.set_major_formatter(_tick)
    axis.set_minor_formatter(NullFormatter())


def _tick(value: float, _position: int) -> str:
    text = f"{value:z,.14g}" if abs(value) >= 1e4 else f"{value:z.14g}"
    if abs(value) >= 1e7:
        scientific = np.format_float_scientific(value, 13, trim="-", exp_digits=1).replace("+", "")
        text = min(text, scientific, key=len)
    return text.replace("-", "−")


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str], **where: Any) -> None:
    made = ax.legend(handles, ["."] * len(labels), frameon=False, fontsize="small", handlelength=1.4, **where)
    for text, label in zip(made.get_texts(), labels, strict=True):  # a legend would drop a label like _a
        text.set_text(label)
