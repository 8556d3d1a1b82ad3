"""An architecture as a sequence of layers."""

import json
import pickle

import numpy as np
import pytest

from bpnn.nn.initializers import initialize
from bpnn.nn.layers import Architecture, Dense, PeriodicEmbedding

PLAIN = Architecture.mlp((3, 4, 2), ("relu", "softmax"))
EMBEDDED = Architecture.mlp((3, 4, 2), ("relu", "softmax"), PeriodicEmbedding(2, terms=3, mixtures=1))


def test_layers_are_joined_in_order_and_stored_with_the_dense_ones_first():
    layers = PeriodicEmbedding(2, 3, 1), Dense(4, "relu"), Dense(2, "softmax")
    assert Architecture.sequential(3, *layers) == EMBEDDED != PLAIN
    assert [(layer.n_in, layer.n_out) for layer in EMBEDDED.layers] == [(3, 5), (5, 4), (4, 2)]
    assert [(layer.start, layer.end) for layer in EMBEDDED.layers] == [(34, 57), (0, 24), (24, 34)]
    assert np.flatnonzero(EMBEDDED.penalised()).tolist() == [*range(20), *range(24, 32)]


def test_the_dense_layers_draw_their_numbers_first():
    drawn = initialize("he", EMBEDDED, np.random.RandomState(0), float)
    alone = initialize(
        "he", Architecture.mlp((5, 4, 2), ("relu", "softmax")), np.random.RandomState(0), float
    )
    np.testing.assert_array_equal(drawn[:34], alone)
    assert drawn[34:].all()


def test_only_frequencies_and_gains_have_rates_of_their_own():
    assert PLAIN.rate_factors(float) is None
    assert EMBEDDED.rate_factors(float).tolist() == [1] * 34 + [2] * 6 + [1] * 12 + [12] * 5


def test_gains_follow_relevance_with_a_mean_square_of_one():
    parameters, embedding = np.zeros(EMBEDDED.n_parameters), EMBEDDED.layers[0]
    embedding.set_gains(parameters, np.array([1.0, 2.0, 0.0]))
    np.testing.assert_allclose(embedding.views(parameters)["gains"], np.array([[1, 2, 0, 1, 2]]) / 2**0.5)


@pytest.mark.parametrize(("architecture", "embedding"), [(PLAIN, None), (EMBEDDED, [2, 3, 1])])
def test_descriptions_and_pickles_come_back_equal(architecture, embedding):
    described = Architecture.from_description(json.loads(json.dumps(architecture.describe())))
    assert len({architecture, described, pickle.loads(pickle.dumps(architecture))}) == 1
    expected = {"sizes": [3, 4, 2], "activations": ["relu", "softmax"], "embedding": embedding}
    assert architecture.summary() == expected


@pytest.mark.parametrize("settings", [{"numbers": 4}, {"numbers": 1, "terms": 0}, {"numbers": 1.0}])
def test_an_impossible_embedding_is_refused(settings):
    with pytest.raises(ValueError, match="embedding"):
        Architecture.from_description(PLAIN.describe() | {"embedding": settings})
