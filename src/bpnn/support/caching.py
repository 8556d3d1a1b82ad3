"""A cached property without Python 3.11's lock, which a forked child could inherit while it is held."""

import functools
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.attrname, self.func(instance))
