from contextlib import contextmanager

import pytest


@contextmanager
def room_for(size):
    """Writing past it fails as on a full disk; Python ignores the signal that comes too."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
