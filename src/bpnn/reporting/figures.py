"""Figures as tables of text, and which rows they are from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bpnn.support.wording import counted, shown

HEADINGS = {
    "r2": "R²",
    "r": "R",
    "rmse": "RMSE",
    "mae": "MAE",
    "mape": "MAPE",
    "accuracy": "accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
}
BASELINES = {"linear": "linear model", "constant": "constant guess"}
QUESTIONS = {
    "": "The figures are for new rows like these.",
    "new conditions": "The figures are for new conditions: rows with equal inputs were held out together.",
    "new groups": "The figures are for new groups: each group's rows were held out together.",
    "later rows": "The figures are for later rows.",
}


class Grid(NamedTuple):
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]


class Basis(NamedTuple):
    title: str
    explanation: str
    flatters: bool = False


def written(key: str, value: float | None) -> str:
    if key == "mape" and value is not None:
        return f"{100 * value:#.3g}%" if value < 0.99 else f"{100 * value:,.0f}%"
    if value is None or key in ("rmse", "mae", "rows") or abs(value) >= 100:
        return shown(value)
    return f"{value:z.4f}"


def comparison(
    target: str, figures: Mapping[str, Any], baselines: Mapping[str, Any], train: Any = None, wild: Any = None
) -> Grid:
    """Each argument but the target's name is what `metrics.measure` returns."""
    lines = {"network": figures, **{BASELINES[name]: own for name, own in baselines.items()}}
    if wild:
        lines["network, with the wild cells"] = wild
    if train:
        lines["network on its training rows"] = train
    keys = [key for key in HEADINGS if key in figures["targets"][target]]
    rows = [[who, *(written(key, own["targets"][target][key]) for key in keys)] for who, own in lines.items()]
    return Grid([target, *(HEADINGS[key] for key in keys)], rows)


def by_class(target: str, figures: Mapping[str, Any]) -> Grid | None:
    classes = figures["targets"][target].get("classes", {})
    rows = [[label, *(written(key, value) for key, value in own.items())] for label, own in classes.items()]
    return Grid(["class", "rows", "precision", "recall", "F1"], rows) if rows else None


def basis(split: Mapping[str, Any], n_rows: int) -> Basis:
    """`split` is that part of a model's record."""
    rows, n_folds = counted(n_rows, "row"), split.get("folds")
    question = QUESTIONS[split.get("question", "")]
    unseen = f"They took no part in scaling, stopping or choosing. {question}"
    final = f"The saved model then trained on all rows. {question}"
    match split["method"]:
        case "random":
            return Basis(f"Test figures, on {rows} held out at random", unseen)
        case "ordered":
            return Basis(f"Test figures, on the last {rows}", unseen)
        case "file":
            return Basis(f"Test figures, on {rows} of {split['file']}", unseen.removesuffix(f" {question}"))
        case "folds" | "ordered_folds" as method:
            others = "the other folds" if method == "folds" else "earlier rows"
            how = f"Each row was predicted by a model that trained on {others} alone. {final}"
            if split.get("chose"):
                how += " The same folds chose the network, so these figures flatter it a little."
            return Basis(
                f"Cross-validated figures, on {rows} in {n_folds} folds", how, bool(split.get("chose"))
            )
        case "none":
            return Basis(
                f"Training figures, on {rows}", "No row was held out, so they flatter the model.", True
            )
    source = f"{rows} of {split['file']}" if split.get("file") else f"the {rows} given"
    return Basis(
        f"Figures on {source}", "They hold for new data only if the model did not train on these rows."
    )


def search_grid(search: Mapping[str, Any]) -> Grid:
    """`search` is that part of a model's record."""
    extra = [key for key in ("r2", "accuracy") if any(key in each for each in search["candidates"])]
    rows = []
    for index, each in enumerate(search["candidates"]):
        marks = [word for word in ("best", "chosen") if search[word] == index]
        figures = [
            shown(each["error"]),
            shown(each["standard_error"]),
            *(written(k, each.get(k)) for k in extra),
        ]
        size = "x".join(map(str, each["hidden"]))
        rows.append([size, each["solver"], shown(each["weights"]), *figures, ", ".join(marks)])
    heading = [
        "hidden",
        "solver",
        "weights",
        search["measure"],
        "± s.e.",
        *(HEADINGS[key] for key in extra),
        "",
    ]
    return Grid(heading, rows)
