"""Weighting the base learners by their errors on held-out rows."""

import numpy as np

from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array

LEAST_WEIGHT = 0.02  # a learner with less is not worth storing
CHANCE = 8.0  # in units of log likelihood
CAUTION = 1.0  # in rows: each learner's error counts as this much less certain, which evens out the weights


def blend_weights(errors: Array, weight: Array | None = None, n_units: int = 0) -> Array:
    """Return the weights, none negative and of sum 1, under which the learners' errors have the least square.

    `errors` is (learners, rows, outputs), and `weight` is the rows', of which `n_units` are independent.
    """
    from scipy.optimize import nnls

    count, n_rows, _ = errors.shape
    weighted = errors if weight is None else errors * weight[:, None]
    products = np.einsum("aro,bro->ab", weighted, errors, dtype=float)
    squares = products.diagonal() + 1e-30 * n_rows
    products = (products + np.diag(squares * CAUTION / (n_units or n_rows) + 1e-30)) / squares.min()
    # Minimising wᵀ P w + (Σw - 1)² gives a multiple of the w that minimises wᵀ P w under Σw = 1.
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(count)])
    weights = nnls(system, np.append(np.zeros(count), 1.0))[0]
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0.0
    return weights / weights.sum()


def weights_under(loss: Loss, outputs: Array, Y: Array, weight: Array | None, n_units: int) -> Array:
    """As `blend_weights`, for one target under any loss of identity outputs: by reweighted least squares."""
    shares = np.full(len(outputs), 1 / len(outputs))
    for _ in range(1 if loss.name in ("squared", "cross_entropy") else 12):
        aim, curvature = Y, np.ones(Y.shape)
        if loss.name not in ("squared", "cross_entropy"):
            blended = np.einsum("l,lro->ro", shares, outputs).clip(-30, 30)
            _, delta, curvature = loss.terms(np, "identity", blended, Y)
            aim = blended - delta / curvature
        shares = blend_weights(outputs - aim, curvature[:, 0] * (1 if weight is None else weight), n_units)
    if loss.name in ("poisson", "tweedie"):
        # A few large values can flatter a network. So the first learner, the linear one, gets more weight
        # where the others beat it less surely.
        linear, ours = (loss.terms(np, "identity", z.clip(-30, 30), Y)[0] for z in (outputs[0], blended))
        gains = (linear - ours)[:, 0] * (1 if weight is None else weight)
        sureness = gains.mean() / (gains.std() or 1.0) * np.sqrt(n_units)  # in standard errors
        trust = np.clip((sureness - 1) / 3, 0.25, 1)
        shares = trust * shares + (1 - trust) * np.eye(len(shares))[0]
    return shares


def mixture_weights(likelihoods: Array, weight: Array) -> Array:
    """Return the weights of least log loss. `likelihoods`, (learners, rows), are those of the true classes.

    A few rare events can flatter a network. So the first learner, the linear one, stays alone unless the
    others lower the loss by more than they could by chance.
    """
    likelihoods, shares = np.maximum(likelihoods, 1e-15), np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(10):  # Newton's method: near these shares, the loss is (ratio - 2)² / 2
        shares = (
            blend_weights((likelihoods / (shares @ likelihoods) - 2)[:, :, None], weight, 10**9) * 0.7
            + 0.3 * shares
        )
    if weight @ np.log(shares @ likelihoods / likelihoods[0]) < CHANCE:
        return np.eye(len(shares))[0]
    shares[shares < LEAST_WEIGHT] = 0.0
    return shares / shares.sum()
