import numpy as np

from fastintrinsic.runtime.reuse import BoundedCache, BufferPool


def test_the_cache_keeps_the_newest_that_fit():
    cache = BoundedCache(lambda size: np.empty(size, np.uint8), 100)
    oldest, newer, newest, too_large = map(cache.get, (40, 41, 42, 101))
    assert cache.get(41) is newer and cache.get(42) is newest
    assert cache.get(101) is not too_large and cache.get(40) is not oldest


def test_a_buffer_has_one_holder_and_is_reused_within_the_limit():
    pool = BufferPool(bytearray, 2, 100)
    first, second, large = pool.take(50), pool.take(50), pool.take(101)
    assert first is not second
    pool.give_back(first)
    pool.give_back(large)
    assert pool.take(10) is first and len(pool.take(10)) == 10
    pool.give_back(second)
    assert len(pool.take(60)) == 60
