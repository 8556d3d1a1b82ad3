"""A drop-in's X and y on Dask. Each partition passes the checks that a whole array in memory would."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import is_classifier

from bpnn.distributed import check_matrix
from bpnn.distributed.numeric import EncodedRows, NumericBlock, NumericTable
from bpnn.dropin.inputs import read_inputs, read_targets, read_weights
from bpnn.dropin.labels import find_classes
from bpnn.engines.interface import Rows
from bpnn.errors import DataError
from bpnn.streaming.sample import label_totals
from bpnn.support.arrays import Array

LEARNED = ("n_features_in_", "feature_names_in_", "classes_", "n_outputs_", "out_activation_")


class OnDask:
    """`X` and `y` are a few rows that show the model all that it learns of a whole table before training."""

    def __init__(self, model: Any, X: Any, y: Any, weight: Any, reset: bool) -> None:
        check_matrix(X)
        self.model, self.table = model, NumericTable(X, y, weight)
        self.X = read_inputs(model, self.table.first.X, reset)
        self.y = read_targets(self.table.first.y, self.X.shape, ("X", "y"))
        self.totals: Array | None = None  # of the labels in `y`
        if is_classifier(model) and self.y.ndim == 1:
            self.y, self.totals = map(np.concatenate, zip(*self.table.map(_labels), strict=True))

    def rows(self, dtype: DTypeLike, held: Rows | None, held_share: float | None) -> EncodedRows:
        """The model must know its outputs by now. `held` are any validation rows that were given."""
        model = self.model
        reader = type(model)(**model.get_params() | {"callback": None, "random_state": None})
        vars(reader).update({name: value for name, value in vars(model).items() if name in LEARNED})
        encode = partial(_rows, reader, dtype)
        if getattr(model, "class_weight", None) is not None:
            classes = model._rows(self.X, self.y, self.totals, "", float)
            encode, held = partial(_reweighed, reader, classes, encode), model._reweigh(classes, held)[1]
        spread = self.table.rows(encode, held_share)
        if spread.validation and spread.validation.n_rows < 2:
            raise DataError(
                f"The validation set is too small: validation_fraction={held_share} holds back "
                f"{spread.validation.n_rows} rows, and a score needs 2. Raise it, or turn early_stopping off."
            )
        return spread._replace(validation=held or spread.validation)


def _targets(part: NumericBlock) -> Array:
    return part.y.ravel() if part.y.shape[1:] == (1,) else part.y


def _labels(part: NumericBlock) -> tuple[Array, Array]:
    find_classes(y := _targets(part))  # refuses what are no labels
    firsts, totals = label_totals(y, read_weights("sample_weight", part.weight, len(y), float))
    return y[firsts], totals


def _rows(reader: Any, dtype: DTypeLike, part: NumericBlock) -> Rows:
    return reader._rows(read_inputs(reader, part.X), _targets(part), part.weight, "", dtype)


def _reweighed(
    reader: Any, classes: Rows, encode: Callable[[NumericBlock], Rows], part: NumericBlock
) -> Rows:
    return reader._reweigh(classes, encode(part))[1]
