import numpy as np
import pandas as pd
import pytest

from bpnn import Classifier, Regressor

dd = pytest.importorskip("dask.dataframe")
pytest.importorskip("distributed")


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_table_models_columns_are_found_by_name(kind):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["a", "b"])
    y = (X.a > 0).astype(int)
    model = kind(3, solver="lbfgs", epochs=20, random_state=0).fit(X, y)
    swapped = dd.from_pandas(X[["b", "a"]], npartitions=3)
    np.testing.assert_allclose(model.predict(swapped).compute(), model.predict(X))
    if kind is Regressor:
        np.testing.assert_allclose(model.predict_interval(swapped, 0.5), model.predict_interval(X, 0.5))
    else:
        assert model.score(swapped, y) == model.score(X, y)
