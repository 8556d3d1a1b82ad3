"""Making the next item on a thread while this one is used."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def prefetch(items: Iterable[T]) -> Generator[T, None, None]:
    """Yield the items, working on one more meanwhile. An error comes out where its item would have.

    Closing this generator, or Ctrl-C inside it, waits for the item in hand, ends the thread and closes
    `items`. Use `contextlib.closing` where the loop over it may end early.
    """
    source = iter(items)
    try:
        with ThreadPoolExecutor(1, "bpnn-prefetch") as pool:
            # The first is often the slowest, and here Ctrl-C need not wait for it.
            made = list(islice(source, 1))
            while made:
                coming = pool.submit(list, islice(source, 1))
                yield made.pop()  # so that only the caller keeps it alive
                made = coming.result()
    finally:
        if isinstance(source, Generator) and not getattr(source, "gi_running", False):
            source.close()  # it may still run, after a second Ctrl-C
