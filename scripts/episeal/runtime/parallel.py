"""Threads for work that happens inside C libraries."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Map like `Executor.map`, but read only a few items ahead, so that a stream is never held in memory."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) >= 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)  # after an error or Ctrl-C, queued work would only delay the end


@contextmanager
def read_ahead(items: Generator[Item, None, None], count: int = 4) -> Iterator[Iterator[Item]]:
    """Run a generator a few items ahead. It stays on one other thread to its end, as a database cursor must."""

    def taken() -> Iterator[Item]:
        coming: deque[Future[list[Item]]] = deque(pool.submit(list, islice(items, 1)) for _ in range(count))
        while found := coming.popleft().result():
            coming.append(pool.submit(list, islice(items, 1)))
            yield from found

    with ThreadPoolExecutor(1) as pool:
        try:
            yield taken()
        finally:
            pool.submit(items.close)


def usable_cores() -> int:
    """Return the number of cores that this process may use. On a cluster, the machine has more."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
