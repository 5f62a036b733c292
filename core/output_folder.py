"""Claim an output folder: only one that histovote made, and for one run at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from histovote import storage
from histovote.errors import InputError

MARKER = ".histovote"
WORK = "pipeline"
LOG = "histovote.log"
_HARMLESS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def mark(out: str) -> None:
    """Make the folder ours, unless it holds someone else's files."""
    if storage.exists(f"{out}/{MARKER}"):
        return
    if storage.exists(out) and (
        not storage.is_folder(out) or set(storage.names_in(out)) - _HARMLESS
    ):
        raise InputError(
            f"{out} exists, and histovote did not make it. Name a new or empty folder."
        )
    if storage.is_remote(out):
        storage.write(f"{out}/{MARKER}", "")
    else:
        # A temporary file, left by a kill, would make the folder look like someone else's.
        Path(out).mkdir(parents=True, exist_ok=True)
        Path(out, MARKER).touch()


@contextmanager
def claimed(out: str) -> Iterator[None]:
    """A folder made here is removed again if the input is refused before a pipeline starts."""
    if storage.is_remote(out):
        raise InputError(
            f"{out} is not local. Run the pipeline with the tfx command to write there."
        )
    folder = Path(out)
    is_new = not folder.exists()
    mark(out)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"another run is using {out}. Wait for it, or name another folder."
        ) from error
    try:
        yield
    except InputError:
        if is_new and not (folder / WORK).exists():
            storage.remove(folder)
        raise
    finally:
        lock.release()
