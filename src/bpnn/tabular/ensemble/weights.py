"""Weighting the base learners by their errors on held-out rows."""

import numpy as np

from bpnn.support.arrays import Array

LEAST_WEIGHT = 0.02  # a learner with less is not worth storing
CAUTION = 1.0  # in rows: each learner's error counts as this much less certain, which evens out the weights


def blend_weights(errors: Array, weight: Array | None = None) -> Array:
    """Return the weights, none negative and of sum 1, under which the learners' errors have the least square.

    `errors` is (learners, rows, outputs), and `weight` is the rows'.
    """
    from scipy.optimize import nnls

    count, n_rows, _ = errors.shape
    weighted = errors if weight is None else errors * weight[:, None]
    products = np.einsum("aro,bro->ab", weighted, errors, dtype=float)
    squares = products.diagonal() + 1e-30 * n_rows
    products = (products + np.diag(squares * CAUTION / n_rows + 1e-30)) / squares.min()
    # Minimising wᵀ P w + (Σw - 1)² gives a multiple of the w that minimises wᵀ P w under Σw = 1.
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(count)])
    weights = nnls(system, np.append(np.zeros(count), 1.0))[0]
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0.0
    return weights / weights.sum()
