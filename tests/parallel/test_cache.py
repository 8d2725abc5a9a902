import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdask.parallel.cache import WorkerCache


class Value:
    pass


def test_the_least_recently_used_value_is_dropped():
    cache = WorkerCache(2)
    first, second = cache.get("first", Value), cache.get("second", Value)
    assert cache.get("first", Value) is first
    cache.get("third", Value)
    assert cache.get("first", Value) is first
    assert cache.get("second", Value) is not second


def test_the_old_value_is_freed_before_the_new_one_is_made():
    cache = WorkerCache()
    old = weakref.ref(cache.get("old", Value))
    assert cache.get("new", lambda: old() is None)


def test_threads_that_want_one_key_share_one_value():
    def make():
        time.sleep(0.05)
        return Value()

    cache = WorkerCache()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: cache.get("key", make), range(4)))) == 1


def test_different_keys_are_made_at_the_same_time():
    cache, both = WorkerCache(2), threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda key: cache.get(key, both.wait), "ab")) == {0, 1}


def test_a_failure_is_not_cached():
    cache = WorkerCache()
    with pytest.raises(ZeroDivisionError):
        cache.get("key", lambda: 1 / 0)
    assert cache.get("key", lambda: 1) == 1


@pytest.mark.parametrize("size", [0, 1])
def test_a_lent_value_stays_until_the_block_ends(size):
    cache, lent = WorkerCache(size), Value()
    with cache.lending("key", lent):
        cache.get("other", Value)
        assert cache.get("key", Value) is lent
    assert cache.get("key", Value) is not lent


def test_a_cache_that_is_cleared_or_has_no_room_makes_the_value_again():
    cache, no_room = WorkerCache(), WorkerCache(0)
    before = cache.get("key", Value)
    cache.clear()
    assert cache.get("key", Value) is not before
    assert no_room.get("key", Value) is not no_room.get("key", Value)
