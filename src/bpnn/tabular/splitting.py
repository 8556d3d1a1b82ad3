"""Holding rows out, for testing or for stopping."""

import numpy as np
from numpy.random import RandomState

from bpnn.support.arrays import Array


def hold_out(
    n_rows: int, fraction: float, rng: RandomState, classes: Array | None = None
) -> tuple[Array, Array]:
    """Return the sorted numbers of the rows kept and of the rows held out.

    With `classes`, (rows, targets) of indices, each combination of classes is held out in its own proportion.
    Every class keeps a row to train on, so fewer rows than asked may be held out, or none.
    """
    count = max(1, round(fraction * n_rows)) if fraction else 0
    if classes is None:
        classes = np.zeros((n_rows, 1), int)
    order = _shuffled_by_class(classes, rng)
    free = np.ones(n_rows, bool)
    for column in classes[order].T:
        free[np.unique(column, return_index=True)[1]] = False
    # Evenly spaced picks from rows sorted by class give each class its share, to within a row or two.
    candidates = order[free]
    count = min(count, len(candidates))
    picks = (np.arange(count) * len(candidates) + rng.randint(max(len(candidates), 1))) // max(count, 1)
    held = np.zeros(n_rows, bool)
    held[candidates[picks]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(
    n_rows: int, count: int, rng: RandomState, classes: Array | None = None
) -> list[tuple[Array, Array]]:
    """Return the rows kept and held out of up to `count` folds, which share out each class evenly.

    Each row is held out once, unless that would leave its class no row to train on.
    """
    fold_of = np.empty(n_rows, int)
    order = _shuffled_by_class(np.zeros((n_rows, 1), int) if classes is None else classes, rng)
    fold_of[order] = np.arange(n_rows) % count
    for column in () if classes is None else classes.T:
        _, first, index = np.unique(column, return_index=True, return_inverse=True)
        spread = np.bincount(index, (fold_of != fold_of[first][index]) | (fold_of < 0)) > 0
        fold_of[first[~spread]] = -1
    used = np.unique(fold_of[fold_of >= 0])
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in used]


def forward_folds(n_rows: int, count: int) -> list[tuple[Array, Array]]:
    """Cut ordered rows into `count` + 1 blocks, and test each after the first on all the rows before it."""
    blocks = np.array_split(np.arange(n_rows), count + 1)
    return [(np.arange(block[0]), block) for block in blocks[1:] if len(block)]


def _shuffled_by_class(classes: Array, rng: RandomState) -> Array:
    order = rng.permutation(len(classes))
    return order[np.lexsort(classes[order].T)]
