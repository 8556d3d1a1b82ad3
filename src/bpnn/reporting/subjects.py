"""Every kind of model, with a user's X and y, in the one form that reports and plots take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bpnn.errors import DataError, SettingError
from bpnn.inspection.evaluation_set import Estimator, EvaluationSet
from bpnn.network import Network
from bpnn.nn.layers import Architecture
from bpnn.reporting.networks import Curve, NetworkKind, kinds_in
from bpnn.solvers.monitor import History
from bpnn.support.arrays import Array, check_same_rows, is_sparse
from bpnn.tabular.frames import in_order_of
from bpnn.tabular.model import TableModel
from bpnn.tabular.preprocessing.columns import with_columns
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target


class Subject(NamedTuple):
    estimator: Estimator
    inputs: Sequence[str]
    frame: pd.DataFrame  # the inputs and the targets

    def scored(self) -> EvaluationSet:
        return EvaluationSet.of(self.estimator.targets, self.inputs, [self.estimator], [self.frame])


@dataclass(frozen=True)
class _Adapter:
    targets: Sequence[Target]
    estimates: Callable[[pd.DataFrame], list[Array]]


def subject_of(model: Any, X: Any, y: Any) -> Subject:
    X, y = (each.to_pandas() if hasattr(each, "to_pandas") else each for each in (X, y))  # Polars, Arrow
    if isinstance(table_model := getattr(model, "model_", None), TableModel):
        inputs = [column.name for column in table_model.columns]
        subject = Subject(table_model, inputs, model._frame(X, y, with_targets=True))
    elif not hasattr(model, "predict") or isinstance(model, type):
        raise SettingError(f"The first argument must be a fitted model; got {type(model).__name__}.")
    elif y is None:
        raise DataError("The true answers are needed too. Pass them as y.")
    else:
        subject = _of_any_model(model, X, in_order_of(X, y, ("X", "y")))
    if not len(subject.frame):
        raise DataError("X has no rows. At least one is needed.")
    for target in subject.estimator.targets:
        if (gaps := subject.frame[target.name].isna()).any():
            raise DataError(
                f"The target {target.name!r} has a gap in row {gaps.argmax()}. Leave out such rows."
            )
    return subject


def _of_any_model(model: Any, X: Any, y: Any) -> Subject:
    is_network = isinstance(model, Network)
    if isinstance(X, pd.DataFrame):
        frame = with_columns(X).reset_index(drop=True)
    else:
        X = X.toarray() if is_sparse(X) else np.asarray(X, object if isinstance(X, list) else None)
        X = X[:, None] if X.ndim == 1 else X
        if X.ndim != 2:
            raise DataError(f"X must have the shape (rows, inputs); got {X.shape}.")
        frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]).infer_objects()
    inputs, answers = list(frame.columns), _answers(frame, y)

    def outputs(rows: pd.DataFrame, method: str) -> Any:
        own = rows[inputs]
        as_given = own.set_axis(X.columns, axis="columns") if isinstance(X, pd.DataFrame) else own.to_numpy()
        return getattr(model, "forward" if is_network else method)(as_given)

    if is_network:
        answers, labels = _network_answers(model, answers)
    else:
        outputs(frame[:1], "predict")  # a model that is unfitted, or of other inputs, says so best itself
        labels = _labels(model, answers.shape[1])
    names = [f"{name} (target)" if name in inputs else name for name in answers.columns]
    frame = pd.concat([frame, answers.set_axis(names, axis="columns")], axis="columns")

    def estimates(rows: pd.DataFrame) -> list[Array]:
        found = outputs(rows, "predict_proba" if labels else "predict")
        if isinstance(found, list):
            return found
        found = np.asarray(found, float).reshape(len(rows), -1)
        if len(labels) == 1 and found.shape[1] == len(labels[0]):
            found = found.clip(1e-300, None)  # units trained on the squared cost are not quite probabilities
            return [found / found.sum(axis=1, keepdims=True)]
        if found.shape[1] != len(names):
            raise DataError(f"y has {len(names)} columns, but the model has {found.shape[1]} outputs.")
        return [np.column_stack([1 - unit, unit]) if labels else unit for unit in found.T]

    targets: list[Target] = [
        ClassificationTarget.learn(pd.Series(labels[j], name=name))
        if labels
        else RegressionTarget(name, 0.0, 1.0)
        for j, name in enumerate(names)
    ]
    return Subject(_Adapter(targets, estimates), inputs, frame)


def _answers(frame: pd.DataFrame, y: Any) -> pd.DataFrame:
    y = y.toarray() if is_sparse(y) else y
    check_same_rows(frame.shape, np.shape(y), ("X", "y"))
    answers = pd.DataFrame(y).reset_index(drop=True)
    if not all(isinstance(name, str) for name in answers.columns):
        count = answers.shape[1]
        answers = answers.set_axis([f"y{j}" for j in range(count)] if count > 1 else ["y"], axis="columns")
    return with_columns(answers)


def _labels(model: Any, n_columns: int) -> list[Any]:
    """Return each target's classes, or nothing for regression."""
    classes = getattr(model, "classes_", [])
    if isinstance(classes, list):
        return classes
    return [classes] if n_columns == 1 else [[0, 1]] * n_columns


def _network_answers(network: Network, answers: pd.DataFrame) -> tuple[pd.DataFrame, list[Any]]:
    """A Network does not know what it is for, so its cost, its outputs and y together decide."""
    units, Y = network.sizes[-1], answers.to_numpy()
    if units > 1 and Y.shape[1] == 1:
        return answers, [range(units)]
    if network.output not in ("sigmoid", "softmax") or not np.isin(Y, (0, 1)).all():
        return answers, []
    if units > 1 and Y.shape[1] == units and (Y.sum(axis=1) == 1).all():
        return pd.DataFrame({"y": Y.argmax(axis=1)}), [range(units)]
    return answers.astype(int), [[0, 1]] * Y.shape[1]


def networks_of(model: Any, history: History | None = None, inputs: Sequence[str] = ()) -> list[NetworkKind]:
    """A model that is none of bpnn's, nor a scikit-learn MLP, has none."""
    if hasattr(model, "best_estimator_"):
        return networks_of(model.best_estimator_, history, inputs)
    if hasattr(model, "steps"):  # a pipeline's network sees other inputs than the user's
        return networks_of(model[-1], history, [])
    if isinstance(table_model := getattr(model, "model_", None), TableModel):
        return kinds_in(table_model)
    if isinstance(model, Network):
        weights, activations, solver = model.weights, (*model.hidden, model.output), ""
        loss, validation = (history.loss, history.validation) if history else ([], [])
    elif hasattr(model, "coefs_"):
        weights, solver = model.coefs_, model.solver
        activations = (*[model.activation] * (len(weights) - 1), model.out_activation_)
        loss, validation = getattr(model, "loss_curve_", []), getattr(model, "validation_scores_", None) or []
    else:
        return []
    sizes = (len(weights[0]), *(matrix.shape[1] for matrix in weights))
    inputs = inputs or list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(sizes[0])]))
    classes = [str(label) for label in getattr(model, "classes_", ())][-sizes[-1] :]
    outputs = classes or ([f"y{j}" for j in range(sizes[-1])] if sizes[-1] > 1 else ["y"])
    kind = NetworkKind(Architecture.mlp(sizes, activations), weights, inputs, outputs, solver)
    kind.curves = [Curve(range(1, len(loss) + 1), loss, validation)] if len(loss) else []
    kind.validation_name = "validation cost" if isinstance(model, Network) else "validation score"
    return [kind]
