"""What a model relies on: the inputs' importance, and how the prediction follows each."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bpnn.inspection.effects import Dependence, Importance
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.reporting.fit_plots import commonest_classes, labels_of
from bpnn.reporting.style import BLUE, COLOURS, INK, few_ticks, legend, literal, name_ticks, plain
from bpnn.tabular.preprocessing.columns import as_days, as_floats, kind_of

MOST_BARS = 15


def input_importance(ax: Axes, scored: EvaluationSet, target: int, found: Importance, room: int = 28) -> None:
    ranked = found.ranked(target)[:MOST_BARS]
    rises, places = found.rises[target, ranked], np.arange(len(ranked))
    ax.barh(places, rises.mean(axis=1), 0.62, color=BLUE, alpha=0.85)
    ax.hlines(places, rises.min(axis=1), rises.max(axis=1), color=INK, linewidth=0.9)
    ax.set_yticks(places, [literal(found.inputs[index], room) for index in ranked])
    ax.set_ylim(max(len(ranked), 4) - 0.4, -0.6)
    plain(ax, f"rise in {'log loss' if labels_of(scored, target) else 'RMSE'}", grid="x")
    ax.tick_params(axis="y", length=0)
    few_ticks(ax.xaxis, most=4)


def partial_dependence(
    ax: Axes, scored: EvaluationSet, target: int, found: Dependence, *, key: bool = True, room: int = 40
) -> None:
    """`key` says whether to name the vertical axis and the classes; `room` is for the input's name."""
    labels, means, kind = labels_of(scored, target), found.means[target], kind_of(found.values)
    classes = [1] if len(labels) == 2 else commonest_classes(scored, target, len(COLOURS)) if labels else []
    series = means.T[classes] if labels else [means]
    line: dict[str, Any]
    if kind == "text":
        x, line = np.arange(len(found.values)), {"linestyle": "", "marker": "o", "markersize": 6}
    else:
        x = as_days(found.values) if kind == "date" else as_floats(found.values)
        line = {"linewidth": 1.8, "marker": "o", "markersize": 4 if len(x) < 12 else 0}
    lines = [ax.plot(x, y, color=colour, **line)[0] for y, colour in zip(series, COLOURS, strict=False)]

    what = f"P({literal(labels[1], 16)})" if len(labels) == 2 else "probability" if labels else ""
    plain(ax, literal(found.input, room), (what or literal(scored.targets[target].name, 28)) if key else "")
    few_ticks(ax.yaxis, most=5)
    if kind == "text":
        name_ticks(ax, x, [literal(level, 12) for level in found.values], 30)
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif kind == "date":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        few_ticks(ax.xaxis, most=4 if np.abs(x).max() < 1e5 else 3, whole=not (x % 1).any())
    if key and len(classes) > 1:
        legend(ax, lines, [literal(labels[index], 14) for index in classes], ncols=1 + (len(classes) > 4))


def share_key(figure: Figure, first: Axes) -> None:
    """Move the first panel's key, which holds for all of a figure's panels, to the figure's edges."""
    figure.supylabel(first.get_ylabel(), size="medium")
    first.set_ylabel("")
    if own := first.get_legend():
        names = [text.get_text() for text in own.get_texts()]
        legend(figure, first.lines, names, loc="outside upper center", ncols=min(len(names), 6))
        own.remove()
