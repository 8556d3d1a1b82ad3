"""The report: one HTML page that needs no other file, no script and no network."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.axes import Axes
from rich.cells import cell_len

from bpnn.errors import SettingError
from bpnn.inspection import effects
from bpnn.inspection.baselines import Assessment, assess
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.reporting import effect_plots, figures, fit_plots, network_plots
from bpnn.reporting.canvas import drawing, inline_svg, new_figure
from bpnn.reporting.networks import NetworkKind
from bpnn.reporting.style import COLOURS
from bpnn.reporting.subjects import networks_of, subject_of
from bpnn.solvers.monitor import History
from bpnn.support.files import PathLike, check_writable, replacing
from bpnn.support.version import __version__
from bpnn.support.wording import counted, harmless, left_out_in_words, listed
from bpnn.tabular.targets import RegressionTarget

MOST_TARGETS = 6  # with plots; every target has its figures
MOST_KINDS, SWEPT_INPUTS = 6, 6
WIDTH = 10.2  # inches across the page
MARK = b'<meta name="generator" content="bpnn'


class Plot(NamedTuple):
    title: str
    svg: Markup
    caption: str
    width: float  # the share of a row


def report(
    model: Any,
    X: Any,
    y: Any = None,
    path: PathLike | None = None,
    *,
    train: tuple[Any, Any] | None = None,
    history: History | None = None,
    title: str | None = None,
) -> Path:
    """Write a page of a fitted model's figures and plots, and return its path.

    model: any of bpnn's, or a scikit-learn estimator such as a pipeline that ends in one.
    X, y: rows that the model did not train on. For a model from `bpnn train`, X may hold the targets.
    path: by default report.html, which is replaced only if it is an earlier report.
    train: the training rows, (X, y), for the baselines. Otherwise they are cross-validated on X and y.
    history: what `Network.train` returned, for the learning curves.
    """
    if path is None:
        path = Path("report.html")
        if path.is_file() and MARK not in path.read_bytes()[:1000]:
            raise SettingError(f"Another {path} is here already. Pass a path, such as 'network.html'.")
    check_writable(path)
    subject = subject_of(model, X, y)
    training = subject_of(model, *train).frame if train else None
    if training is not None:  # y may have a name in one and none in the other
        training = training.set_axis(subject.frame.columns, axis="columns")
    assessment = assess(subject.estimator, subject.inputs, subject.frame, training)
    write_page(path, assessment, networks_of(model, history, subject.inputs), {}, title=title)
    return Path(path)


def write_page(
    path: PathLike,
    assessment: Assessment,
    kinds: Sequence[NetworkKind],
    record: Mapping[str, Any],
    *,
    title: str | None = None,
    source: str = "",
    notes: Sequence[str] = (),
) -> None:
    """`record` is the model's, where it describes these very figures."""
    scored, split = assessment.scored, record.get("split", {"method": "given"})
    names = [target.name for target in scored.targets]
    train = record.get("train") if split["method"] != "none" else None
    with drawing():
        plots = _Plots(scored)
        targets = [
            {
                "name": name,
                "tiles": _tiles(name, assessment),
                "comparison": figures.comparison(
                    name, scored.metrics, assessment.baselines, train, record.get("with_wild_cells")
                ),
                "classes": figures.by_class(name, scored.metrics),
                "fit": plots.fit(index) if index < MOST_TARGETS else [],
                "effects": plots.effects(index) if index < MOST_TARGETS else [],
            }
            for index, name in enumerate(names)
        ]
        search = record.get("search")
        parts = {"networks": plots.networks(kinds), "search_plot": plots.search(search) if search else None}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: harmless(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    tasks = " and ".join(dict.fromkeys(target.task for target in scored.targets)).capitalize()
    losses = dict.fromkeys(
        f"{target.loss_in_words} loss"
        for target in scored.targets
        if isinstance(target, RegressionTarget) and target.criterion != "squared_error"
    )
    rows = counted(record["rows"], "row") if "rows" in record else ""
    page = environment.get_template("page.html").render(
        title=title or f"Predicting {', '.join(names) if len(names) <= 3 else counted(len(names), 'target')}",
        facts=[fact for fact in (tasks, *losses, source, rows, counted(len(scored.inputs), "input")) if fact],
        basis=figures.basis(split, len(scored.frame)),
        assessment=assessment,
        targets=targets,
        kinds=kinds,
        inputs=scored.inputs,
        left_out=left_out_in_words(record.get("left_out", {})),
        notes=notes,
        search=search and figures.search_grid(search),
        version=__version__,
        **parts,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8")


def write_search_plot(path: PathLike, search: Mapping[str, Any]) -> None:
    """The end of the file's name picks its format."""
    with drawing(), replacing(path) as temporary:
        figure = new_figure(6.4, 4.2)
        network_plots.sizes_compared(figure.subplots(), search)
        figure.savefig(temporary, dpi=150)


def _tiles(target: str, assessment: Assessment) -> list[tuple[str, str, str]]:
    own, linear = assessment.scored.metrics["targets"][target], assessment.baselines.get("linear")
    return [
        (
            figures.HEADINGS[key],
            figures.written(key, own[key]),
            figures.written(key, linear["targets"][target][key]) if linear else "",
        )
        for key in ("r2", "rmse", "mae", "mape", "accuracy", "auc", "log_loss")
        if own.get(key) is not None
    ]


class _Plots:
    def __init__(self, scored: EvaluationSet) -> None:
        self.scored, self.numbers = scored, count()
        self.importance = found = effects.importance(scored)
        targets = range(min(len(scored.targets), MOST_TARGETS))
        self.leading = [[found.inputs[i] for i in found.ranked(t)[:SWEPT_INPUTS]] for t in targets]
        swept = effects.dependence(scored, list(dict.fromkeys(name for own in self.leading for name in own)))
        self.dependence = {each.input: each for each in swept}

    def one(
        self, title: str, draw: Callable[[Axes], None], width: float, height: float, caption: str
    ) -> Plot:
        figure = new_figure(WIDTH * width, height)
        draw(figure.subplots())
        return Plot(title, inline_svg(figure, f"plot{next(self.numbers)}"), caption, width)

    def fit(self, target: int) -> list[Plot]:
        def plot(title: str, draw: Callable[..., None], width: float, height: float, caption: str) -> Plot:
            return self.one(title, partial(draw, scored=self.scored, target=target), width, height, caption)

        if n_classes := len(fit_plots.labels_of(self.scored, target)):
            matrix = "Rows of data, shaded by their share of the actual class."
            if n_classes > fit_plots.MOST_CLASSES:
                matrix += f" Only the {fit_plots.MOST_CLASSES} commonest classes are shown."
            roc = "The nearer to the top left corner, the better the probabilities rank the rows."
            if n_classes > len(COLOURS):
                roc += f" These are the {len(COLOURS)} hardest classes, each against the rest."
            height = 3.3 if n_classes < 10 else 4.6
            return [
                plot("Confusion matrix", fit_plots.confusion_matrix, 1 / 2, height, matrix),
                plot("ROC curve", fit_plots.roc_curves, 1 / 2, height, roc),
            ]
        many = len(self.scored.frame) > fit_plots.MOST_POINTS
        sample = f" A random {fit_plots.MOST_POINTS:,} rows are drawn." if many else ""
        return [
            plot(title, draw, 1 / 3, 2.8, caption)
            for title, draw, caption in (
                (
                    "Predicted against actual",
                    fit_plots.predicted_against_actual,
                    f"Exact predictions lie on the line.{sample}",
                ),
                ("Residuals", fit_plots.residuals, f"A bend here is a pattern that was missed.{sample}"),
                ("Error histogram", fit_plots.error_histogram, "Errors should gather evenly around zero."),
            )
        ]

    def effects(self, target: int) -> list[Plot]:
        scored, found = self.scored, self.importance
        swept = [self.dependence[name] for name in self.leading[target] if name in self.dependence]
        lines = 1 if len(swept) <= 3 else 2
        height = max(2.4, 1.9 * lines)
        stacked = max(cell_len(found.inputs[i]) for i in found.ranked(target)[: effect_plots.MOST_BARS]) > 24
        left, right = (1, 1) if stacked else (1 / 3, 2 / 3)
        caption = (
            f"Each input was shuffled {found.rises.shape[2]} times among {self._rows(found.rows)}; the lines "
            "span the results. Inputs that carry the same information hide each other's importance."
        )
        if len(found.inputs) < len(scored.inputs):
            caption += f" Shuffling the {len(scored.inputs):,} inputs in groups picked out these."
        draw = partial(effect_plots.input_importance, scored=scored, target=target, found=found, room=64)
        plots = [self.one("Input importance", draw, left, height, caption)]
        if not swept:
            return plots

        figure, across = new_figure(WIDTH * right, height), 2 if len(swept) == 4 else min(len(swept), 3)
        panels = figure.subplots(lines, across, sharey=True, squeeze=False).ravel()
        for ax, each in zip(panels, swept, strict=False):
            effect_plots.partial_dependence(
                ax, scored, target, each, key=ax is panels[0], room=40 if stacked else 24
            )
        for ax in panels[len(swept) :]:
            ax.set_axis_off()
        effect_plots.share_key(figure, panels[0])
        caption = (
            f"The mean prediction for {self._rows(swept[0].rows)} when one input is set to each value in "
            "turn. It shows what the model has learned, which need not be cause and effect."
        )
        return [
            *plots,
            Plot("Partial dependence", inline_svg(figure, f"plot{next(self.numbers)}"), caption, right),
        ]

    def _rows(self, number: int) -> str:
        return (
            f"the same {counted(number, 'row')}"
            if number == len(self.scored.frame)
            else f"{number:,} of the same rows"
        )

    def networks(self, kinds: Sequence[NetworkKind]) -> list[Plot]:
        if not kinds:
            return []
        deep = [kind for kind in kinds if len(kind.architecture.sizes) > 2] or kinds
        first, curved = deep[0], [kind for kind in deep if kind.curves][:MOST_KINDS]
        caption = "Blue weights are positive and orange ones negative; stronger ones are thicker."
        if len(kinds) > 1 or first.count > 1:
            caption = f"One of the networks: {first.name}. {caption}"
        draw = partial(network_plots.network_diagram, kind=first)
        plots = [self.one("Units and weights", draw, 2 / 3 if len(curved) == 1 else 1, 3.0, caption)]
        width, height = 1 / 2 if len(curved) in (2, 4) else 1 / 3, 3.0 if len(curved) == 1 else 2.5
        for kind in curved:
            title = f"Learning curves: {kind.role}" if kind.role else "Learning curves"
            caption = f"{counted(kind.count, 'network')} of {kind.shape}"
            caption += f" for {listed(kind.targets, most=3)}." if kind.targets else "."
            draw = partial(
                network_plots.learning_curves, curves=kind.curves, validation_name=kind.validation_name
            )
            plots.append(self.one(title, draw, width, height, caption))
        return plots

    def search(self, search: Mapping[str, Any]) -> Plot:
        caption = (
            "The bars are standard errors over the folds. The smallest network under the line was chosen."
        )
        return self.one(
            "Error against size", partial(network_plots.sizes_compared, search=search), 1 / 2, 3.8, caption
        )
