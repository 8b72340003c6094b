"""Decoding the next few files while this one is analysed."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """In order. Unlike an executor's own map, it holds only `threads` results at a time."""
    waiting = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        running = deque(pool.submit(work, item) for item in islice(waiting, threads))
        while running:
            ready = running.popleft().result()
            running.extend(pool.submit(work, item) for item in islice(waiting, 1))
            yield ready
