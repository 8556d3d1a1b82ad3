"""A network's units and weights, its learning curves, and networks compared by size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from bpnn.reporting import style
from bpnn.reporting.networks import Curve, NetworkKind
from bpnn.reporting.style import BLUE, INK, ORANGE, few_ticks, legend, literal, logarithmic, plain
from bpnn.support.arrays import Array

MOST_UNITS = 12  # drawn in one layer
MOST_RANGE = 1e6  # of a learning curve; a cost that falls further would flatten the validation error


def network_diagram(ax: Axes, kind: NetworkKind) -> None:
    sizes, last = kind.architecture.sizes, len(kind.weights)
    layers = [_places(size) for size in sizes]
    for depth, matrix in enumerate(kind.weights):
        (sources, left), (sinks, right) = layers[depth : depth + 2]
        weights = matrix[np.ix_(sources, sinks)].ravel()
        strength = np.abs(weights) / (np.abs(weights).max() or 1.0)
        segments = [[(depth, a), (depth + 1, b)] for a in left for b in right]
        colours = [
            to_rgba(BLUE if w > 0 else ORANGE, 0.2 + 0.6 * s) for w, s in zip(weights, strength, strict=True)
        ]
        ax.add_collection(LineCollection(segments, colors=colours, linewidths=0.3 + 1.5 * strength, zorder=1))

    reach = max(max(heights) for _, heights in layers) + 0.6
    roles = ["inputs" if kind.architecture.is_plain else "inputs, embedded", *kind.architecture.activations]
    for depth, (units, heights) in enumerate(layers):
        ax.plot([depth] * len(units), heights, "o", ms=9, color="white", mec=INK, clip_on=False)
        if len(units) < sizes[depth]:
            ax.plot([depth] * 3, [-0.25, 0, 0.25], ".", markersize=3, color=INK)
        ax.text(depth, -reach - 0.2, f"{sizes[depth]:,} {roles[depth]}", ha="center", va="top", size="small")
    for names, depth, shift, align in ((kind.inputs, 0, -10, "right"), (kind.outputs, last, 10, "left")):
        where: dict[str, Any] = {"textcoords": "offset points", "ha": align, "va": "center", "size": "small"}
        for unit, height in zip(*layers[depth], strict=True):
            ax.annotate(literal(names[unit], 24), (depth, height), (shift, 0), **where)
    ax.set(xlim=(-0.03, len(sizes) - 0.97), ylim=(-reach, reach))
    ax.set_axis_off()


def _places(size: int) -> tuple[Array, Array]:
    """Return the units of a layer that are drawn, and their heights. A wide layer lacks its middle."""
    if size <= MOST_UNITS:
        return np.arange(size), (size - 1) / 2 - np.arange(size)
    half = np.arange(MOST_UNITS // 2 - 1)
    return np.r_[half, size - len(half) + half], np.r_[len(half) - half, -1 - half] * 1.1


def learning_curves(ax: Axes, curves: Sequence[Curve], validation_name: str) -> None:
    width, alpha = (1.6, 1.0) if len(curves) == 1 else (1.0, 0.7)
    is_score = validation_name.endswith("score")  # higher is better, so it needs a scale of its own
    other = ax.twinx() if is_score and any(curve.validation for curve in curves) else ax
    lines = {}
    values: list[float] = []
    for curve in curves:
        for axes, name, colour, points in (
            (ax, "training cost", BLUE, curve.loss),
            (other, validation_name, ORANGE, curve.validation),
        ):
            if count := min(len(points), len(curve.epochs)):
                y, look = np.array(points[:count], float), "-" if count > 1 else "o"
                (lines[name],) = axes.plot(curve.epochs[:count], y, look, color=colour, lw=width, alpha=alpha)
                values += y[np.isfinite(y) & (y > 0)].tolist() if axes is ax else []
        if curve.best_epoch and curve.validation:
            height = np.interp(curve.best_epoch, curve.epochs, curve.validation)
            (lines["kept"],) = other.plot(curve.best_epoch, height, "o", color=INK, ms=3.5, zorder=3)
    plain(ax, "epoch")
    other.spines["top"].set_visible(False)
    few_ticks(ax.xaxis, most=5, whole=True)
    if values and (high := max(values)) > 8 * (low := max(min(values), high / MOST_RANGE)):
        logarithmic(ax, "y", low, high)
        ax.set_ylim(low / 1.3, high * 1.3)
    else:
        few_ticks(ax.yaxis)
    place = {"loc": "lower center", "bbox_to_anchor": (0.45, 1), "borderaxespad": 0.1, "columnspacing": 0.8}
    legend(other, list(lines.values()), list(lines), ncols=3, **place)


def sizes_compared(ax: Axes, search: Mapping[str, Any]) -> None:
    """`search` is that part of a model's record."""
    tried = [each for each in search["candidates"] if each["error"] is not None]
    solvers, lines = list(dict.fromkeys(each["solver"] for each in tried)), []
    weights, errors = ([each[key] for each in tried] for key in ("weights", "error"))
    # Sideways, so that the solvers' bars do not hide each other.
    step = (max(weights) / min(weights)) ** 0.009
    shifts = {solver: step ** (index - (len(solvers) - 1) / 2) for index, solver in enumerate(solvers)}
    for solver, colour in zip(solvers, style.COLOURS, strict=False):
        own = sorted((e["weights"], e["error"], e["standard_error"]) for e in tried if e["solver"] == solver)
        x, y, spread = np.array(own).T
        bars = ax.errorbar(x * shifts[solver], y, spread, fmt="o-", color=colour, ms=4, elinewidth=0.7)
        lines.append(bars[0])
    chosen = search["candidates"][search["chosen"]]
    lines.append(ax.axhline(search["threshold"], color=style.GREY, linestyle="--", linewidth=1))
    place = chosen["weights"] * shifts[chosen["solver"]], chosen["error"]
    lines += ax.plot(*place, "o", markersize=11, color=INK, fillstyle="none")
    legend(ax, lines, [*solvers, "best + one standard error", "chosen"])

    plain(ax, "hidden units (placed by number of weights)", f"cross-validated {search['measure']}")
    logarithmic(ax, "x", min(weights), max(weights))
    _name_sizes(ax, tried)
    if max(errors) > 8 * min(errors) > 0:
        logarithmic(ax, "y", min(errors), max(errors))
    else:
        few_ticks(ax.yaxis)


def _name_sizes(ax: Axes, tried: Sequence[Mapping[str, Any]]) -> None:
    names = sorted({each["weights"]: "×".join(map(str, each["hidden"])) for each in tried}.items())
    gap, ticks = (names[-1][0] / names[0][0]) ** 0.05, names[:1]
    for weights, name in names[1:]:
        ticks += [(weights, name)] if weights >= gap * ticks[-1][0] else []
    ax.set_xticks(*zip(*ticks, strict=True))
    ax.set_xticks([], minor=True)
