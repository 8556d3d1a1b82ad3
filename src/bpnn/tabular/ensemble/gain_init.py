"""A start for tables of many columns, of which few may matter: favour those that matter on their own."""

import numpy as np

from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array

ROWS_FOR_SIFTING = 5000


def sift(architecture: Architecture, parameters: Array, X: Array, Y: Array) -> None:
    """Set each gain by its input's squared correlations with Y: its own, plus that of its square."""
    assert architecture.embedding
    X, Y = _standard(X.astype(float)), _standard(Y)
    bearing = (np.einsum("pri,ro->pio", np.stack([X, _standard(X**2)]), Y) ** 2).sum(axis=(0, 2)) + 1e-30
    numbers, _, mixtures = architecture.embedding
    gains = np.concatenate([bearing, np.tile(bearing[:numbers], mixtures)])
    architecture.embedding_views(parameters).gains[:] = gains / np.sqrt((gains**2).mean())


def _standard(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
