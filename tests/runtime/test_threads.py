import itertools
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastintrinsic import InputError
from fastintrinsic.runtime.threads import parallel_map, spread, stream_map, thread_count


@given(st.integers(0, 300), st.integers(1, 9), st.integers(1, 40))
def test_spread_covers_the_range_once_in_whole_grains(count, threads, grain):
    pieces = spread(range, count, threads, grain=grain)
    assert list(itertools.chain(*pieces)) == list(range(count))
    assert all(piece.start % grain == 0 for piece in pieces)


@pytest.mark.parametrize("mapper", [parallel_map, stream_map])
def test_calls_really_overlap(mapper):
    barrier = threading.Barrier(3, timeout=120)
    assert sorted(mapper(lambda _: barrier.wait(), range(3), 3)) == [0, 1, 2]


def test_nested_calls_finish():
    def row(i):
        return parallel_map(lambda j: i * j, range(5), 4)

    assert parallel_map(row, range(20), 4) == [[i * j for j in range(5)] for i in range(20)]


@pytest.mark.parametrize("mapper", [parallel_map, stream_map])
def test_an_error_reaches_the_caller(mapper):
    with pytest.raises(ZeroDivisionError):
        list(mapper(lambda x: 1 / x, range(-20, 20), 3))


def test_stream_map_reads_a_bounded_way_ahead():
    endless = itertools.count()
    assert list(itertools.islice(stream_map(str, endless, 2), 4)) == ["0", "1", "2", "3"]
    assert next(endless) == 6


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_bad_thread_counts_are_refused(threads):
    with pytest.raises(InputError, match="threads="):
        thread_count(threads)


@pytest.mark.parametrize("mapper", [parallel_map, stream_map])
def test_no_more_calls_overlap_than_there_are_threads(mapper):
    places = threading.Semaphore(2)

    def finds_a_place(_):
        if found := places.acquire(blocking=False):
            time.sleep(0.005)
            places.release()
        return found

    assert all(mapper(finds_a_place, range(12), 2))
