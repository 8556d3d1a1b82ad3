import numpy as np
import pytest

import bpnn
from bpnn import SettingError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = np.linspace(0, 1, 8)[:, None], np.linspace(0, 1, 8)


def network(n_jobs=None, **settings):
    net = bpnn.Network([1, 1], n_jobs=n_jobs)
    net.train(X, y, **{"epochs": 2} | settings)
    return net.forward(X)


def drop_in(**settings):
    return (
        bpnn.MLPRegressor(hidden_layer_sizes=2, max_iter=2, random_state=0, **settings).fit(X, y).predict(X)
    )


@pytest.mark.parametrize(
    ("fit", "name"),
    [(network, name) for name in ("epochs", "batch_size", "restarts", "n_jobs")]
    + [(drop_in, name) for name in ("restarts", "n_jobs")],
)
def test_a_whole_float_is_a_count_and_a_bool_is_not(fit, name):
    np.testing.assert_array_equal(fit(**{name: 2.0}), fit(**{name: 2}))
    for wrong in (True, 2.5, 0, np.nan, np.inf, "2"):
        with pytest.raises(SettingError, match=name):
            fit(**{name: wrong})
