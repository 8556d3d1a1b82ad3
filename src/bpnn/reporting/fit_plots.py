"""How well a model's predictions match the truth. Each function draws one target on the axes given."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from sklearn import metrics

from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.reporting.style import BLUE, COLOURS, GREY, INK, few_ticks, legend, literal, name_ticks, plain
from bpnn.support.arrays import Array
from bpnn.tabular.additive import some_rows
from bpnn.tabular.targets import ClassificationTarget

MOST_POINTS, MOST_CLASSES = 1500, 30


def predicted_against_actual(ax: Axes, scored: EvaluationSet, target: int) -> None:
    truth, predicted = scored.truths[target], scored.estimates[target]
    _scatter(ax, truth, predicted)
    ends = [min(truth.min(), predicted.min()), max(truth.max(), predicted.max())]
    ax.plot(ends, ends, color=INK, linewidth=0.8, zorder=1)
    name = literal(scored.targets[target].name, 24)
    plain(ax, f"actual {name}", f"predicted {name}")


def residuals(ax: Axes, scored: EvaluationSet, target: int) -> None:
    predicted = scored.estimates[target]
    _scatter(ax, predicted, scored.truths[target] - predicted)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=1)
    plain(ax, f"predicted {literal(scored.targets[target].name, 24)}", "actual − predicted")


def error_histogram(ax: Axes, scored: EvaluationSet, target: int) -> None:
    errors = scored.truths[target] - scored.estimates[target]
    reach = np.abs(errors).max() or 1.0
    edges = np.linspace(-reach, reach, 2 * int(np.clip(np.sqrt(len(errors)), 4, 15)) + 2)
    ax.hist(errors, edges.tolist(), color=BLUE, alpha=0.8, rwidth=0.9)
    plain(ax, "actual − predicted", "rows", grid="y")
    few_ticks(ax.xaxis)
    few_ticks(ax.yaxis, whole=True)


def _scatter(ax: Axes, x: Array, y: Array) -> None:
    rows = some_rows(len(x), MOST_POINTS)
    size, alpha = (5.0, 0.7) if len(rows) < 60 else (4.0, 0.55) if len(rows) < 400 else (3.0, 0.35)
    ax.plot(x[rows], y[rows], "o", color=BLUE, markersize=size, alpha=alpha, markeredgewidth=0)
    few_ticks(ax.xaxis, ax.yaxis)


def labels_of(scored: EvaluationSet, target: int) -> list[str]:
    classes = scored.targets[target]
    return list(classes.spellings) if isinstance(classes, ClassificationTarget) else []


def commonest_classes(scored: EvaluationSet, target: int, most: int) -> list[int]:
    truth = scored.truths[target]
    counts = np.bincount(truth[truth >= 0], minlength=len(labels_of(scored, target)))
    return sorted(np.argsort(-counts, kind="stable")[:most].tolist())


def confusion_matrix(ax: Axes, scored: EvaluationSet, target: int) -> None:
    truth, labels = scored.truths[target], labels_of(scored, target)
    indices = [*range(len(labels)), -1]  # classes that the model does not know come last
    counts = metrics.confusion_matrix(truth, scored.estimates[target].argmax(axis=1), labels=indices)
    counts = counts[: len(labels) + (truth < 0).any(), :-1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    across = commonest_classes(scored, target, MOST_CLASSES)
    down = across + [len(labels)] * (len(counts) > len(labels))
    counts, shares = counts[np.ix_(down, across)], shares[np.ix_(down, across)]
    names = [literal([*labels, "(unknown)"][index], 16) for index in down]

    colours = LinearSegmentedColormap.from_list("", ["#f4f7fc", BLUE])
    ax.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=0.8)
    size = float(np.clip(330 / (len(across) * max(len(str(counts.max())), 2)), 5, 12))
    for row, column in np.argwhere(counts if len(across) > 6 else counts + 1):
        colour = "white" if shares[row, column] > 0.6 else INK
        text = str(counts[row, column])
        ax.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", size=size, color=colour, in_layout=False
        )
    name_ticks(ax, np.arange(len(across)) + 0.5, names[: len(across)], 60)
    ax.set_yticks(np.arange(len(down)) + 0.5, names)
    ax.set(xlabel="predicted", ylabel="actual", ylim=(len(down), 0), frame_on=False)
    ax.tick_params(length=0, labelsize="medium" if len(across) <= 15 else "x-small")


def roc_curves(ax: Axes, scored: EvaluationSet, target: int) -> None:
    """Of many classes, those with the least area are drawn."""
    truth, probabilities, labels = scored.truths[target], scored.estimates[target], labels_of(scored, target)
    curves = []
    for index in [1] if len(labels) == 2 else range(len(labels)):
        if 0 < (actual := truth == index).sum() < len(truth):
            false, true, _ = metrics.roc_curve(actual, probabilities[:, index])
            curves.append((float(np.trapezoid(true, false)), index, false, true))
    curves = sorted(sorted(curves)[: len(COLOURS)], key=lambda curve: curve[1])
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    lines = [ax.plot(*curve[2:], color=colour)[0] for curve, colour in zip(curves, COLOURS, strict=False)]
    names = [f"{literal(labels[index], 18)}: AUC {area:.3f}" for area, index, *_ in curves]
    legend(ax, lines, names, loc="lower right")
    plain(ax, "false positive rate", "true positive rate")
