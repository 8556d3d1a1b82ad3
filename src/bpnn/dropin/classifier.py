"""`bpnn.MLPClassifier`."""

# ruff: noqa: RUF009 (`setting` returns a field)
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from bpnn.distributed import lazy_on_dask
from bpnn.dropin import labels
from bpnn.dropin.base import BaseMLP, learns_in_steps
from bpnn.dropin.early_stopping import accuracy
from bpnn.dropin.settings import CLASS_WEIGHT, LAYER_SIZES, one_of, setting
from bpnn.dropin.weights import ACTIVATION_NAMES
from bpnn.engines.interface import Rows
from bpnn.errors import DataError, SettingError
from bpnn.nn.losses import Loss
from bpnn.solvers.objective import Cost
from bpnn.support.arrays import Array, is_sparse
from bpnn.training.builder import Scorer


@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """scikit-learn's MLPClassifier on a compiled engine: the same `random_state` gives the same weights.

    It takes every parameter of `sklearn.neural_network.MLPClassifier`, and adds those below.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        A factor of each row's weight, by its label. "balanced" gives every class the same total.
    solver : {"adam", "sgd", "lbfgs", "lm", "br", "scg", "rprop"}, default="adam"
        The last four are MATLAB's trainlm, trainbr, trainscg and trainrp.
    dropout : float, default=0.0
        The share of hidden units silenced at each step of sgd or adam.
    max_time : float or None, default=None
        Seconds after which `fit` stops.
    callback : callable or None, default=None
        Called with the estimator after every epoch; it stops the fit by returning True.
    restarts : int, default=1
        Train from this many starts side by side, and keep the best.
    precision : "bf16" or None, default=None
        "bf16" keeps float32 weights and speeds up wide layers under sgd or adam, on CPUs that have it.
    n_jobs : int or None, default=None
        Threads. None follows the limits of joblib, threadpoolctl and OMP_NUM_THREADS.
    device : {"cpu", "cuda"}, default="cpu"
        Where to train. Predictions are made on the CPU.
    """

    _kind = "mlp_classifier"
    _sparse_labels = False  # whether a multilabel y was sparse; predictions then are too

    hidden_layer_sizes: Any = setting((100,), LAYER_SIZES)
    activation: str = setting("relu", one_of(*ACTIVATION_NAMES))
    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = setting(None, CLASS_WEIGHT)

    @available_if(learns_in_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch. The first call needs `classes`: every label that any call will bring."""
        if isinstance(self.class_weight, str):
            raise SettingError(
                f"partial_fit cannot use class_weight={self.class_weight!r}, since it sees only some of the "
                "rows. Pass a dict, such as one from sklearn.utils.class_weight.compute_class_weight."
            )
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise DataError("classes must be passed on the first call to partial_fit: list every label.")
            declared = labels.find_classes(np.ravel(classes), "classes")
            return self._fit((X, y, sample_weight), None, partial=True, classes_=declared)
        if classes is not None and set(np.ravel(classes).tolist()) != set(self.classes_.tolist()):
            raise DataError(
                f"classes={classes} is not the same as on the first call, {self.classes_}. "
                "To learn other classes, start with a new estimator."
            )
        return self._fit((X, y, sample_weight), None, partial=True)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class or, for multilabel targets, a matrix of 0 and 1."""
        if not self._sparse_labels:
            return self._outputs(X, self._decide)
        from scipy.sparse import csr_matrix

        return csr_matrix(self._outputs(X, self._decide))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each of `classes_`, (rows, classes)."""
        if self.__dict__.get("n_outputs_") != 1:
            return self._outputs(X)
        return self._outputs(X, _with_complement if len(self.classes_) == 2 else np.ones_like)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(probabilities, out=probabilities)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _decide(self, outputs: Array) -> Array:
        if self.n_outputs_ == 1:
            return self.classes_.take(outputs.ravel() > 0.5, None, None, "clip")  # there may be one class
        if self._is_multilabel:
            return (outputs > 0.5).astype(int)
        return self.classes_.take(outputs.argmax(1))

    @property
    def _is_multilabel(self) -> bool:
        return self.n_outputs_ > 1 and self.out_activation_ == "logistic"

    @property
    def _stratifies(self) -> bool:
        return self.n_outputs_ == 1

    def _learn_outputs(self, y: Array, given: Any) -> None:
        if not hasattr(self, "classes_"):
            self.classes_ = labels.find_classes(y)
        n_classes, multilabel = len(self.classes_), y.ndim == 2
        if not n_classes or (multilabel and self.classes_.tolist() != list(range(y.shape[1]))):
            raise DataError(
                f"classes is {self.classes_}, but must list the labels or, for a multilabel y, "
                "the numbers of its columns from 0."
            )
        self.n_outputs_: int = n_classes if multilabel or n_classes > 2 else 1
        self.out_activation_ = "softmax" if n_classes > 2 and not multilabel else "logistic"
        self._sparse_labels = multilabel and is_sparse(given)

    def _check_continues(self, y: Array, partial: bool) -> None:
        if not partial and (found := labels.find_classes(y)).tolist() != self.classes_.tolist():
            raise DataError(
                "warm_start can only be used where `y` has the same classes as in the previous call to fit. "
                f"Previously got {self.classes_}, `y` has {found}. To go on training with some classes "
                "missing, use partial_fit."
            )

    def _encode(self, y: Array, name: str, dtype: DTypeLike) -> Array:
        if y.shape[1:] != ((self.n_outputs_,) if self._is_multilabel else ()):
            wanted = f"{self.n_outputs_} columns of 0 and 1" if self._is_multilabel else "one label a row"
            raise DataError(f"{name} has shape {y.shape}, but this model is trained on {wanted}.")
        if y.ndim == 2:
            labels.check_indicators(y, name)
            return np.ascontiguousarray(y, dtype)
        indices = labels.class_indices(y, self.classes_, name).astype(dtype)
        return indices.reshape(-1, 1) if self.n_outputs_ == 1 else indices

    def _reweigh(self, rows: Rows, validation: Rows | None) -> tuple[Rows, Rows | None]:
        if self.class_weight is None:
            return rows, validation
        if self._is_multilabel:
            raise SettingError("class_weight needs one class a row. For multilabel y, use sample_weight.")
        indices = rows.Y.ravel().astype(np.intp)
        factors = labels.weights_by_class(self.class_weight, self.classes_, indices, rows.weight)

        def weighted(part: Rows) -> Rows:
            weight = factors.astype(part.Y.dtype)[part.Y.ravel().astype(np.intp)]
            return part._replace(weight=weight if part.weight is None else weight * part.weight)

        return weighted(rows), None if validation is None else weighted(validation)

    def _cost(self, dtype: DTypeLike) -> Cost:
        clip = float(np.finfo(dtype).eps)
        return Cost(Loss("cross_entropy", clip=clip), float(self.alpha), l2_per_batch=True)

    def _scorer(self, rows: Rows) -> Scorer:
        return accuracy(rows)


def _with_complement(second: Array) -> Array:
    return np.concatenate((1 - second, second), axis=1)
