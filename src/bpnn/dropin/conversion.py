"""Fitted models to and from scikit-learn's own classes. The optimiser's moments stay behind."""

import copy
import math
from typing import Any, TypeVar

import numpy as np
from sklearn import neural_network
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from bpnn.dropin.record import reset_training
from bpnn.errors import SettingError

Model = TypeVar("Model", bound=Any)

SKLEARN_SOLVERS = ("sgd", "adam", "lbfgs")
FITTED = (
    *("coefs_", "intercepts_", "n_layers_", "n_outputs_", "out_activation_"),
    *("n_features_in_", "feature_names_in_", "classes_"),
    *("n_iter_", "t_", "loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
)


def to_sklearn(model: Any) -> Any:
    """A solver or loss that scikit-learn lacks gives way to its nearest. Predictions stay the same."""
    model._current()
    theirs = _counterpart(model)()
    theirs.set_params(**_shared_settings(model, theirs))
    if model.solver not in SKLEARN_SOLVERS:
        theirs.solver = "lbfgs"
    if not is_classifier(model) and model.loss != "poisson":
        theirs.loss = "squared_error"
    _copy_fitted(model, theirs)
    # The private state that scikit-learn reads to predict labels and to go on training.
    theirs._no_improvement_count = 0
    theirs._best_coefs, theirs._best_intercepts = copy.deepcopy((theirs.coefs_, theirs.intercepts_))
    if not model.early_stopping and model.best_loss_ is None:
        theirs.best_loss_ = math.inf
    if is_classifier(model):
        example = np.eye(2, model.n_outputs_, dtype=int) if model._is_multilabel else model.classes_
        theirs._label_binarizer = LabelBinarizer().fit(example)
        theirs._label_binarizer.sparse_input_ = model._sparse_labels
    return theirs


def from_sklearn(cls: type[Model], theirs: Any) -> Model:
    model = cls()
    if not isinstance(theirs, kind := _counterpart(model)):
        raise SettingError(f"from_sklearn needs scikit-learn's {kind.__name__}; got {type(theirs)}.")
    check_is_fitted(theirs)
    model.set_params(**_shared_settings(theirs, model))
    reset_training(model)
    _copy_fitted(theirs, model)
    if is_classifier(model):
        model._sparse_labels = bool(theirs._label_binarizer.sparse_input_)
    model._take_over_weights()
    return model


def _counterpart(model: Any) -> Any:
    return neural_network.MLPClassifier if is_classifier(model) else neural_network.MLPRegressor


def _shared_settings(source: Any, target: Any) -> dict[str, Any]:
    names = source.get_params(deep=False).keys() & target.get_params(deep=False).keys()
    return {name: copy.deepcopy(getattr(source, name)) for name in names}


def _copy_fitted(source: Any, target: Any) -> None:
    for name in FITTED:
        if hasattr(source, name):
            setattr(target, name, copy.deepcopy(getattr(source, name)))
