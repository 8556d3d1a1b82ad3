"""The validation rows: how they are drawn, and how a network is scored on them after every epoch."""

import math

import numpy as np
from numpy.random import RandomState

from bpnn.engines.interface import Rows
from bpnn.errors import DataError
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array, all_finite
from bpnn.training.builder import Scorer


def draw_split(rows: Rows, fraction: float, stratify: bool, rng: RandomState) -> tuple[Array, Array]:
    """Return the numbers of the training rows and of the validation rows, as scikit-learn draws them."""
    n_rows = len(rows.Y)
    n_val = math.ceil(fraction * n_rows)
    n_ones = int(np.count_nonzero(rows.Y)) if stratify else 0
    has_lone_row = stratify and 1 in (n_ones, n_rows - n_ones)
    if n_val < 2 and not has_lone_row:
        raise DataError(
            f"The validation set is too small: validation_fraction={fraction} holds back {n_val} of "
            f"n_samples={n_rows}, and a score needs 2. Raise it, add rows, or turn early_stopping off."
        )
    if n_val >= n_rows:
        raise DataError(f"validation_fraction={fraction} leaves none of n_samples={n_rows} to train on.")
    if not stratify:
        order = rng.permutation(n_rows)
        return order[n_val:], order[:n_val]
    from sklearn.model_selection import train_test_split

    # A column draws the same rows as a vector, far more slowly, but gives scikit-learn's usual error.
    strata = (rows.Y if has_lone_row else rows.Y[:, 0]) != 0
    return tuple(train_test_split(np.arange(n_rows), test_size=fraction, random_state=rng, stratify=strata))


def accuracy(rows: Rows) -> Scorer:
    """The weighted share of rows whose class, or whose every label, is right."""
    is_multiclass, weight, total = rows.Y.ndim == 1, rows.weight, rows.total_weight
    truth = rows.Y.astype(np.intp if is_multiclass else bool)

    def score(outputs: Array) -> float:
        right = outputs.argmax(axis=1) == truth if is_multiclass else (outputs > 0.5) == truth
        if not is_multiclass and truth.shape[1] > 1:
            right = right.all(axis=1)
        hits = np.count_nonzero(right) if weight is None else weight[right.ravel()].sum(dtype=float)
        return float(hits) / total

    return score


def explained_share(rows: Rows, loss: Loss) -> Scorer:
    """1 - loss / loss of a constant, averaged over outputs: R² for the squared loss, else D²."""
    Y = rows.Y.astype(float)
    weight = np.ones(len(Y)) if rows.weight is None else rows.weight.astype(float)

    # einsum, since a BLAS call would leave its threads spinning on the engine's cores.
    def losses(outputs: Array) -> Array:
        if loss.name != "squared":
            return np.einsum("i,ij->j", weight, loss.terms(np, "identity", outputs, Y).loss)
        residuals = outputs - Y
        return np.einsum("i,ij,ij->j", weight, residuals, residuals)

    if loss.name == "squared":
        constant = np.einsum("i,ij->j", weight, Y) / weight.sum()
    else:
        level = loss.parameter if loss.name == "quantile" else 0.5
        constant = np.quantile(Y, level, axis=0, weights=abs(weight), method="inverted_cdf")
    baselines = losses(constant).tolist()

    def score(outputs: Array) -> float:
        pairs = zip(losses(outputs).tolist(), baselines, strict=True)
        # A constant target scores 1 if it is met exactly, else 0.
        total = sum(1 - error / baseline if baseline else float(error == 0) for error, baseline in pairs)
        return total / len(baselines) if all_finite(outputs) else math.nan

    return score
