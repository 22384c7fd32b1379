"""Preparing training data on the CPU cores that a GPU leaves idle."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

MAX_WORKER_COUNT = 16


class _MappedSequence(Dataset[Any]):
    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function = function
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        return self._function(self._items[index])


def map_in_workers(
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT], device: torch.device
) -> Iterator[ResultT]:
    """Yield `function(item)` in order: from forked processes if `device` is a GPU, else from this one."""
    worker_count = min(len(os.sched_getaffinity(0)) - 1, MAX_WORKER_COUNT) if device.type == "cuda" else 0
    if not worker_count:
        return map(function, items)
    cv2.setNumThreads(0)  # OpenCV's thread pool does not survive a fork.
    loader = DataLoader(
        _MappedSequence(function, items),
        batch_size=None,
        num_workers=worker_count,
        collate_fn=lambda result: result,
        pin_memory=True,
        multiprocessing_context="fork",  # Shares the data set instead of pickling it.
    )
    return iter(loader)
