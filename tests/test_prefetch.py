import itertools
import threading

import pytest

from bpnn.support.prefetch import prefetch


def test_items_come_in_order_even_if_they_are_none_or_empty():
    assert list(prefetch([None, [], 0, "a"])) == [None, [], 0, "a"]


def test_an_error_comes_after_the_items_before_it():
    items = prefetch(1 / n for n in (1, 2, 0))
    assert [next(items), next(items)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_it_works_one_item_ahead_and_leaves_nothing_behind():
    made, closed, second_begun = [], [], threading.Event()

    def source():
        try:
            for n in itertools.count():
                made.append(n)
                if n == 1:
                    second_begun.set()
                yield n
        finally:
            closed.append(True)

    threads, items = threading.active_count(), prefetch(kept := source())
    assert next(items) == 0
    assert second_begun.wait(60)
    items.close()
    assert (made, closed, threading.active_count()) == ([0, 1], [True], threads)
    assert list(kept) == []
