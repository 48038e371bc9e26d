"""Running calls concurrently, without reading the whole input ahead."""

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
    concurrency: int = REQUESTS_AT_ONCE,
    executor: Callable[[int], Executor] = ThreadPoolExecutor,
) -> Iterator[R]:
    """Like `map`, with results in order, but runs up to `concurrency` calls at once."""
    if concurrency <= 1:
        yield from map(function, items)
        return
    pool = executor(concurrency)
    started: deque[Future[R]] = deque()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) >= 2 * concurrency:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[T], size_of: Callable[[T], int], size: int) -> Iterator[T]:
    """Yields the same items, while a thread produces the next group, of about `size` by `size_of`."""

    def take() -> list[T]:
        group, total = [], 0
        for item in items:
            group.append(item)
            if (total := total + size_of(item)) >= size:
                break
        return group

    with ThreadPoolExecutor(1) as thread:
        group = take()
        while group:
            next_group = thread.submit(take)
            yield from group
            group = next_group.result()
