"""Share work that releases the GIL among the processor's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from histovote import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    activity: str, work: Callable[[Item], Result], items: Sequence[Item], most: int = CORES
) -> Iterator[Result]:
    """Yield `work(item)` in order, reporting progress. An error drops the items not yet begun."""
    pool = ThreadPoolExecutor(min(most, CORES))
    try:
        yield from progress.track(activity, pool.map(work, items), len(items))
    finally:
        pool.shutdown(cancel_futures=True)
