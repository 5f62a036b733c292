"""The errors that histovote raises."""

from collections.abc import Iterable

DISK_FULL = "the disk is full. Free some space: the same command then resumes the run."


class InputError(ValueError):
    """The data, settings or usage are wrong. The message says what, where, and what to do."""


class PipelineError(RuntimeError):
    """A pipeline stopped for a reason other than its input."""


def some_of(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names, so that a message stays readable however many there are."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
