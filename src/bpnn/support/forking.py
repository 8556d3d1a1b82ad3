"""A fork copies only the thread that asks for it, so the child must inherit no lock that another holds."""

import os
from threading import Lock, RLock
from typing import TypeVar

AnyLock = TypeVar("AnyLock", Lock, RLock)


def held_across_fork(lock: AnyLock) -> AnyLock:
    """Make every fork wait until the lock is free."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
