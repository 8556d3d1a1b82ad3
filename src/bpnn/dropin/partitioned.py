"""A drop-in's X and y in partitions. Each partition passes the checks that a whole array in memory would."""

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


class PartitionedData:
    """`X` and `y` are a few rows that show the model all that it learns of a whole table before training."""

    def __init__(self, model: Any, X: Any, y: Any, weight: Any, reset: bool) -> None:
        check_matrix(X)
        self.model, self.table = model, NumericTable(X, y, weight)
        self.X = read_inputs(model, self.table.first.X, reset)
        self.y = read_targets(self.table.first.y, self.X.shape, ("X", "y"))
        self.totals: Array | None = None  # of the labels in `y`
        if is_classifier(model) and self.y.ndim == 1:
            self.y, self.totals = map(np.concatenate, zip(*self.table.map(_labels), strict=True))

    def rows(self, dtype: DTypeLike, validation: Rows | None, fraction: float | None) -> EncodedRows:
        """The model must know its outputs by now. `validation` has any such rows that the user gave."""
        model = self.model
        reader = type(model)(**model.get_params() | {"callback": None, "random_state": None})
        vars(reader).update({name: value for name, value in vars(model).items() if name in LEARNED})
        weighs = getattr(model, "class_weight", None) is not None
        classes = model._rows(self.X, self.y, self.totals, "", float) if weighs else None

        def encode(block: NumericBlock) -> Rows:
            rows = reader._rows(read_inputs(reader, block.X), _targets(block), block.weight, "", dtype)
            return reader._reweigh(classes, rows)[1]

        validation, encoded = model._reweigh(classes, validation)[1], self.table.rows(encode, fraction)
        if encoded.validation and (n_val := encoded.validation.n_rows) < 2:
            raise DataError(
                f"The validation set is too small: validation_fraction={fraction} holds back "
                f"{n_val} rows, and a score needs 2. Raise it, or turn early_stopping off."
            )
        return encoded._replace(validation=validation or encoded.validation)


def _targets(block: NumericBlock) -> Array:
    return block.y.ravel() if block.y.shape[1:] == (1,) else block.y


def _labels(block: NumericBlock) -> tuple[Array, Array]:
    find_classes(y := _targets(block))  # refuses what are no labels
    firsts, totals = label_totals(y, read_weights("sample_weight", block.weight, len(y), float))
    return y[firsts], totals
