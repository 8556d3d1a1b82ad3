"""The embedding layer in NumPy, forward and back. See `layers.Embedding`."""

from typing import NamedTuple

import numpy as np

from bpnn.nn.embedding import frequency_gradient, wave
from bpnn.nn.layers import EmbeddingParameters
from bpnn.support.arrays import Array


class Embedded(NamedTuple):
    parameters: EmbeddingParameters[Array]
    waves: Array  # (rows, terms, numbers)
    slopes: Array
    before_gains: Array  # (rows, inputs + mixtures · numbers)

    @property
    def output(self) -> Array:
        return self.before_gains * self.parameters.gains


def embed(parameters: EmbeddingParameters[Array], X: Array) -> Embedded:
    numbers = X[:, None, : parameters.phases.shape[1]]
    waves, slopes = wave(np, numbers, parameters.frequencies, parameters.phases)
    mixing = parameters.mixing.reshape(-1, *parameters.phases.shape)
    mixtures = np.einsum("rtn,mtn->rmn", waves, mixing)
    return Embedded(parameters, waves, slopes, np.hstack([X, mixtures.reshape(len(X), -1)]))


def embedding_gradient(embedded: Embedded, delta: Array) -> Array:
    """`delta` is the loss's slope with respect to the layer's output. Returns the flat gradient."""
    parameters, waves, slopes, before_gains = embedded
    rows, terms, numbers = waves.shape
    mixing = parameters.mixing.reshape(-1, terms, numbers)
    for_mixtures = (delta * parameters.gains)[:, -len(mixing) * numbers :].reshape(rows, -1, numbers)
    for_phases = np.einsum("rmn,mtn->rtn", for_mixtures, mixing) * slopes
    sums = EmbeddingParameters(
        frequencies=frequency_gradient(np, for_phases, before_gains[:, None, :numbers]).sum(axis=0),
        phases=for_phases.sum(axis=0),
        mixing=np.einsum("rmn,rtn->mtn", for_mixtures, waves),
        gains=(delta * before_gains).sum(axis=0),
    )
    return np.concatenate([part.ravel() for part in sums])
