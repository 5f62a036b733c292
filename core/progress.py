"""Lets long work say how far it is, without knowing who is watching."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Watcher = Callable[[str, int, int], None]

_watchers: list[Watcher] = []


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send every `report` made in this block to `watcher(activity, done, total)`."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def note(message: str) -> None:
    """Tell the user something. A program hears it through the `histovote` logger."""
    logging.getLogger("histovote").info(message)


def report(activity: str, done: int, total: int) -> None:
    """A total of 0 means that the amount of work is unknown."""
    for watcher in _watchers:
        watcher(activity, done, total)


def track(activity: str, items: Iterable[Item], work: int | Sequence[int]) -> Iterator[Item]:
    """Yield the items, reporting each as it arrives. `work` is their number, or each one's size."""
    sizes = [1] * work if isinstance(work, int) else work
    done, total = 0, sum(sizes)
    report(activity, done, total)
    for item, size in zip(items, sizes, strict=True):
        done += size
        report(activity, done, total)
        yield item
