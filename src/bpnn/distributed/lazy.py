"""Any model's predictions for Dask's rows are a Dask array."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from bpnn.support.arrays import is_dask

Method = TypeVar("Method", bound=Callable[[Any, Any], Any])


def lazy_on_dask(predict: Method) -> Method:
    """Let a method from X to an array answer a Dask array or DataFrame with a Dask array."""

    @wraps(predict)
    def method(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return predict(self, X)
        from bpnn.distributed.predicting import lazily

        return lazily(getattr(self, predict.__name__), X)

    return method  # type: ignore[return-value]
