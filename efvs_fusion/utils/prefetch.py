"""Overlapping one step of a stream with the next."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
PREFETCH_COUNT = 8


def prefetch_items(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Yield the same items and exceptions in the same order, produced ahead of time on another thread."""
    sentinel: Any = object()
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, items, sentinel) for _ in range(PREFETCH_COUNT))
        try:
            while (item := futures.popleft().result()) is not sentinel:
                futures.append(executor.submit(next, items, sentinel))
                yield item
        finally:
            for future in reversed(futures):
                future.cancel()
            executor.submit(items.close)  # Queued, because a running generator cannot be closed.
