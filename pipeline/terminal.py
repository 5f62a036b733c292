"""Show notes and progress on standard error: bars on a terminal, and plain lines elsewhere."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from histovote import progress

_SECONDS_BETWEEN_LINES = 30
_SECONDS_WORTH_A_LINE = 1


@dataclass
class _Activity:
    bar: TaskID
    started: float
    last_line: float


def plain_console(*, stderr: bool = False) -> Console:
    """One that prints users' text as it is."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console


class _Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.console = plain_console(stderr=True)
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self.console.is_terminal,
        )
        self.running: dict[str, _Activity] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.console.print(record.getMessage(), soft_wrap=True)

    def show(self, name: str, done: int, total: int) -> None:
        now = time.monotonic()
        if name not in self.running:
            self.running[name] = _Activity(self.bars.add_task(name, total=None, left=""), now, now)
        activity = self.running[name]
        elapsed = now - activity.started
        if total and done >= total:
            for ended in [
                one for one in self.running if one == name or one.startswith(f"{name}: ")
            ]:
                self.bars.remove_task(self.running.pop(ended).bar)
            if ": " not in name and elapsed >= _SECONDS_WORTH_A_LINE:
                self.console.print(f"{name:<24}{elapsed:7.1f} s", style="dim")
        elif total and done:
            left = f"{timedelta(seconds=round(elapsed * (total - done) / done))} left"
            self.bars.update(activity.bar, completed=done, total=total, left=left)
            if self.bars.disable and now - activity.last_line >= _SECONDS_BETWEEN_LINES:
                activity.last_line = now
                self.console.print(f"{name}: {done / total:.0%}, {left}")


@contextmanager
def showing_progress() -> Iterator[None]:
    display, logger = _Display(), logging.getLogger("histovote")
    logger.addHandler(display)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with display.bars, progress.watched_by(display.show):
            yield
    finally:
        logger.removeHandler(display)
        logger.propagate = True
