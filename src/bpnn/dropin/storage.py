"""The drop-ins in a model file. It holds what predictions and reports need, but no optimiser.

Every later release must read these names. A setting that a file lacks takes its default.
"""

import math
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from bpnn.dropin.record import reset_training
from bpnn.dropin.settings import WHOLE, check_settings, hidden_sizes
from bpnn.dropin.weights import OUTPUT_NAMES, WeightBinding, describe
from bpnn.storage.model_file import Description, restore_perceptron, store_perceptron, write_model
from bpnn.support.arrays import Array
from bpnn.support.files import PathLike
from bpnn.training.validation import check_n_jobs

Model = TypeVar("Model", bound=Any)

# Arrays, since JSON has no NaN or infinity. One that is None is left out.
NUMBERS = ("loss", "best_loss", "best_validation_score")
CURVES = ("loss_curve", "validation_scores")


def save(model: Any, path: PathLike) -> None:
    perceptron = model._current().perceptron
    check_settings(model)
    WeightBinding.following(model)  # refuses edited weights that `load` would refuse
    network, arrays = store_perceptron(perceptron)
    for name in NUMBERS + CURVES:
        if (value := getattr(model, f"{name}_")) is not None:
            arrays[name] = np.array(value, float, ndmin=1)
    description = {
        "network": network,
        "settings": _store_settings(model),
        "feature_names": model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None,
        "iterations": model.n_iter_,
        "rows_seen": model.t_,
        "stop_reason": model.stop_reason_,
        "solver_details": {name: x for name, x in model.solver_details_.items() if math.isfinite(x)},
    }
    if is_classifier(model):
        classes = model.classes_
        description["classes"] = {
            "dtype": "str" if classes.dtype.kind in "UO" else classes.dtype.name,
            "labels": (classes.astype(np.int64) if classes.dtype.kind in "Mm" else classes).tolist(),
            "sparse": model._sparse_labels,
        }
    write_model(path, model._kind, description, arrays)


def restore(cls: type[Model], description: Description, arrays: dict[str, Array]) -> Model:
    model = cls(**_restore_settings(description["settings"]))
    check_settings(model)
    perceptron = restore_perceptron(description["network"], arrays, n_jobs=check_n_jobs(model.n_jobs))
    reset_training(model)
    sizes, activations = perceptron.architecture.sizes, perceptron.architecture.activations
    model.n_features_in_, model.n_outputs_, model.n_layers_ = sizes[0], sizes[-1], len(sizes)
    model.out_activation_ = {ours: theirs for theirs, ours in OUTPUT_NAMES.items()}[activations[-1]]
    if describe(model, sizes) != perceptron.architecture:
        raise ValueError(f"its layers are {activations}, but its activation is {model.activation}")
    if (names := description["feature_names"]) is not None:
        if type(names) is not list or len(names) != sizes[0] or set(map(type, names)) != {str}:
            raise ValueError(f"its feature names do not fit its {sizes[0]} inputs")
        model.feature_names_in_ = np.array(names, dtype=object)
    if is_classifier(model):
        _restore_classes(model, description["classes"])
    for name in arrays.keys() & {*NUMBERS, *CURVES}:
        if arrays[name].dtype != float or arrays[name].ndim != 1:
            raise ValueError(f"its {name} is not a list of numbers")
        setattr(model, f"{name}_", arrays[name].item() if name in NUMBERS else arrays[name].tolist())
    model.n_iter_, model.t_ = int(description["iterations"]), int(description["rows_seen"])
    model.stop_reason_ = str(description["stop_reason"])
    model.solver_details_ = dict(description["solver_details"])
    if not all(map(math.isfinite, model.solver_details_.values())):
        raise ValueError("its solver's details are not finite numbers")
    model._own(perceptron)
    return model


def _store_settings(model: Any) -> dict[str, Any]:
    settings = {each.name: getattr(model, each.name) for each in fields(model) if each.name != "callback"}
    if not isinstance(model.hidden_layer_sizes, WHOLE):
        settings["hidden_layer_sizes"] = hidden_sizes(model.hidden_layer_sizes)
    if not isinstance(model.random_state, WHOLE):
        settings["random_state"] = None
    if isinstance(settings.get("class_weight"), dict):  # JSON's keys are text, and labels need not be
        settings["class_weight"] = list(settings["class_weight"].items())
    for name in ("n_iter_no_change", "max_time"):
        if settings[name] == math.inf:
            settings[name] = None
    return settings


def _restore_settings(stored: dict[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    if isinstance(settings["hidden_layer_sizes"], list):
        settings["hidden_layer_sizes"] = tuple(settings["hidden_layer_sizes"])
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    if settings["n_iter_no_change"] is None:
        settings["n_iter_no_change"] = math.inf
    return settings


def _restore_classes(model: Any, stored: Description) -> None:
    dtype = np.dtype(stored["dtype"])
    if dtype.kind not in ("biuf" if stored["sparse"] else "biufUMm") or dtype.itemsize > 16:
        raise ValueError(f"its labels cannot be {dtype}")
    model.classes_, model._sparse_labels = np.array(stored["labels"], dtype), bool(stored["sparse"])
    counts = (1, 2) if model.n_outputs_ == 1 else (model.n_outputs_,)
    if len(model.classes_) not in counts or not np.array_equal(model.classes_, np.unique(model.classes_)):
        raise ValueError(f"its labels are out of order, or do not fit its {model.n_outputs_} outputs")
