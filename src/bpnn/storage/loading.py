"""`bpnn.load`: from a model file to the kind of model that wrote it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib import import_module
from itertools import chain
from typing import Any, get_args, get_origin

from bpnn.errors import ModelFileError
from bpnn.nn.layers import TRAINING_COPIES
from bpnn.storage.model_file import (
    StoredModel,
    check_room_to_open,
    newer_writer,
    read_model,
    reporting_damage,
)
from bpnn.support.files import PathLike
from bpnn.support.version import __version__

# A file only picks from this table, so it cannot name code to run. Each class has `_restore`.
_CLASSES = {
    "network": ("bpnn", "Network"),
    "classifier": ("bpnn", "Classifier"),
    "regressor": ("bpnn", "Regressor"),
    "mlp_classifier": ("bpnn", "MLPClassifier"),
    "mlp_regressor": ("bpnn", "MLPRegressor"),
    "table_model": ("bpnn.tabular.model", "TableModel"),
}
_TABLE_KINDS = ("table_model", "classifier", "regressor")  # each holds a TableModel's description
_ACCEPTED: dict[object, set[type]] = {float: {int, float}, int: {int}, str: {str}, bool: {bool}}


def load(path: PathLike) -> Any:
    """Return the model that `model.save(path)` or `bpnn train` wrote. No code in the file is run.

    A command's model comes back as a fitted Regressor, Classifier or MixedEstimator.
    """
    return _as_estimator(path, read_model(path))


def load_table_model(path: PathLike, *, as_estimator: bool = False) -> Any:
    """Open a model that knows its columns. A bare TableModel needs no scikit-learn."""
    if (stored := read_model(path)).kind not in _TABLE_KINDS:
        raise ModelFileError(
            f"{path} holds a {type(_restored(path, stored)).__name__}, which knows no column names. Open it "
            "in Python with bpnn.load, or make a model with `bpnn train`."
        )
    return (
        _as_estimator(path, stored) if as_estimator else _restored(path, stored._replace(kind="table_model"))
    )


def load_bare(path: PathLike) -> Any:
    """As `load`, but of an estimator return only its TableModel."""
    stored = read_model(path)
    return _restored(path, stored._replace(kind="table_model") if stored.kind in _TABLE_KINDS else stored)


def _as_estimator(path: PathLike, stored: StoredModel) -> Any:
    if stored.kind != "table_model":
        return _restored(path, stored)
    with reporting_damage(path):
        task, *others = {target["task"] for target in stored.description["targets"]}
    by_task = import_module("bpnn.estimators").BY_TASK
    estimator = _restored(path, stored, by_task.get("mixed" if others else task, by_task["mixed"]))
    estimator._kind = stored.kind
    return estimator


def _restored(path: PathLike, stored: StoredModel, model_class: Any = None) -> Any:
    kind, description, arrays = stored
    if kind not in _CLASSES:
        raise ModelFileError(f"{path} holds a kind of model, {kind!r}, from a newer bpnn. Upgrade bpnn.")
    if kind == "network":  # it is made ready to train
        check_room_to_open(path, TRAINING_COPIES)
    module, name = _CLASSES[kind]
    model_class = model_class or getattr(import_module(module), name)
    try:
        with reporting_damage(path):
            model = model_class._restore(description, arrays)
            if kind in _TABLE_KINDS:
                _check_parts(getattr(model, "model_", model))
    except ModelFileError as error:
        if writer := newer_writer(path):  # its checksums were sound
            raise ModelFileError(
                f"{path} holds something from bpnn {writer} that bpnn {__version__} does not know. "
                "Upgrade bpnn."
            ) from error
        raise
    return model


def _check_parts(model: Any) -> None:
    """JSON does not hold a dataclass to its annotations."""
    for part in chain(model.columns, *model.encodings, model.targets, [model.source]):
        for field in fields(part):
            if not _are_all([getattr(part, field.name)], field.type):
                raise ValueError(f"a {type(part).__name__} has the wrong type of value for {field.name}")


def _are_all(values: Sequence[Any], annotation: object) -> bool:
    """Annotations other than plain values, and sequences and mappings of them, accept anything."""
    if get_origin(annotation) is Sequence:
        return all(type(v) in (list, tuple) and _are_all(v, *get_args(annotation)) for v in values)
    if get_origin(annotation) is Mapping:
        return all(type(v) is dict and _are_all([*v.values()], get_args(annotation)[1]) for v in values)
    "".join(v for v in values if type(v) is str).encode()  # JSON can spell half a character; Arrow cannot
    return annotation not in _ACCEPTED or set(map(type, values)) <= _ACCEPTED[annotation]
