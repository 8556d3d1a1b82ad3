"""The report's plots, one at a time, for notebooks.

Each takes a fitted model as `bpnn.report` does, draws on `ax` or on a new figure, and returns the axes.
`target` is a name or an index from 0, for a model of several.
"""

from typing import Any

from matplotlib.axes import Axes

from bpnn.errors import DataError, SettingError, suggestion
from bpnn.inspection import effects
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.reporting import effect_plots, fit_plots, network_plots
from bpnn.reporting.networks import Curve, NetworkKind
from bpnn.reporting.subjects import networks_of, subject_of
from bpnn.solvers.monitor import History

__all__ = [
    "confusion_matrix",
    "error_histogram",
    "input_importance",
    "learning_curves",
    "network_diagram",
    "partial_dependence",
    "predicted_against_actual",
    "residuals",
    "roc_curves",
    "sizes_compared",
]


def predicted_against_actual(
    model: Any, X: Any, y: Any = None, *, target: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Draw a point a row, and the line on which exact predictions lie."""
    return _draw(fit_plots.predicted_against_actual, ax, *_scored(model, X, y, target, "regression"))


def residuals(model: Any, X: Any, y: Any = None, *, target: int | str = 0, ax: Axes | None = None) -> Axes:
    """Draw actual minus predicted against predicted."""
    return _draw(fit_plots.residuals, ax, *_scored(model, X, y, target, "regression"))


def error_histogram(
    model: Any, X: Any, y: Any = None, *, target: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Count the rows by actual minus predicted."""
    return _draw(fit_plots.error_histogram, ax, *_scored(model, X, y, target, "regression"))


def confusion_matrix(
    model: Any, X: Any, y: Any = None, *, target: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Count the rows by actual class, down, and by predicted class, across."""
    return _draw(fit_plots.confusion_matrix, ax, *_scored(model, X, y, target, "classification"))


def roc_curves(model: Any, X: Any, y: Any = None, *, target: int | str = 0, ax: Axes | None = None) -> Axes:
    """Draw each class against the rest; of two classes, the second."""
    return _draw(fit_plots.roc_curves, ax, *_scored(model, X, y, target, "classification"))


def input_importance(
    model: Any, X: Any, y: Any = None, *, target: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Draw how much the RMSE or the log loss rises when each input is shuffled among the rows."""
    scored, index = _scored(model, X, y, target)
    return _draw(effect_plots.input_importance, ax, scored, index, effects.importance(scored))


def partial_dependence(
    model: Any, X: Any, y: Any = None, *, input: int | str = 0, target: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Draw the mean prediction as one input, a name or an index from 0, takes each of its values."""
    scored, index = _scored(model, X, y, target)
    name = scored.inputs[_index("input", input, list(scored.inputs))]
    if not (found := effects.dependence(scored, [name])):
        raise DataError(f"The input {name!r} is empty in these rows. Choose another.")
    return _draw(effect_plots.partial_dependence, ax, scored, index, found[0])


def network_diagram(model: Any, *, kind: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the units and weights. In a blend, `kind` counts from the kind of network with most say."""
    return _draw(network_plots.network_diagram, ax, _kind(model, kind))


def learning_curves(model: Any, *, kind: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the cost and the validation error by epoch. For a Network, pass the history that `train` gave."""
    if isinstance(model, History):
        curves, name = [Curve(range(1, model.epochs + 1), model.loss, model.validation)], "validation cost"
    else:
        curves, name = (found := _kind(model, kind)).curves, found.validation_name
    if not curves:
        raise SettingError("This model keeps no learning curve. For a Network, pass what `train` returned.")
    return _draw(network_plots.learning_curves, ax, curves, name)


def sizes_compared(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error of each network that `bpnn search` tried for this model."""
    if "search" not in (record := model.model_.record if hasattr(model, "model_") else {}):
        raise SettingError("This model is not from `bpnn search`, so it has no sizes to compare.")
    return _draw(network_plots.sizes_compared, ax, record["search"])


def _draw(plot: Any, ax: Axes | None, *arguments: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    plot(ax, *arguments)
    return ax


def _scored(
    model: Any, X: Any, y: Any, target: int | str, task: str | None = None
) -> tuple[EvaluationSet, int]:
    scored = subject_of(model, X, y).scored()
    index = _index("target", target, [each.name for each in scored.targets])
    if task not in (None, (own := scored.targets[index]).task):
        raise SettingError(f"This plot is for {task}, but the model predicts {own.name!r} by {own.task}.")
    return scored, index


def _kind(model: Any, index: int) -> NetworkKind:
    if not (kinds := networks_of(model)):
        raise SettingError(f"This {type(model).__name__} holds no fitted network.")
    return kinds[_index("kind", index, [kind.name for kind in kinds])]


def _index(what: str, given: int | str, names: list[str]) -> int:
    if given in names:
        return names.index(str(given))
    if given in range(len(names)):
        return int(given)
    hint = suggestion(str(given), names)
    raise SettingError(f"{what} must be a name or an index from 0 to {len(names) - 1}; got {given!r}.{hint}")
