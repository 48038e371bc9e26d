"""Overlapping work and waiting, without reading the whole work list ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 10


def map_concurrently(
    function: Callable[[T], R],
    items: Iterable[T],
    workers: int = REQUESTS_AT_ONCE,
    executor: Callable[[int], Executor] = ThreadPoolExecutor,
) -> Iterator[R]:
    """Like `map`, in order, with up to `workers` calls under way."""
    if workers <= 1:
        yield from map(function, items)
        return
    pool = executor(workers)
    started: deque[Future[R]] = deque()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) >= 2 * workers:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[T], size_of: Callable[[T], int], size: int) -> Iterator[T]:
    """The same items. While the caller deals with about `size` of them, a thread makes the next lot."""

    def take() -> list[T]:
        lot, taken = [], 0
        for item in items:
            lot.append(item)
            if (taken := taken + size_of(item)) >= size:
                break
        return lot

    with ThreadPoolExecutor(1) as thread:
        lot = take()
        while lot:
            coming = thread.submit(take)
            yield from lot
            lot = coming.result()
