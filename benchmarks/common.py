"""What the benchmarks share."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

DATA = Path(os.environ.get("HISTOVOTE_DATA", Path(__file__).parents[2] / "shared/data"))
SAMPLE = DATA / "breakhis-sample"
HISTOVOTE = str(Path(sys.executable).with_name("histovote"))

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_GCE_CHECK", "true")


@dataclass
class Finished:
    seconds: float
    peak_gb: float
    stdout: str


def run_timed(*command: object, statuses: Sequence[int] = (0, 3)) -> Finished:
    """The memory is that of the command and all its children together."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output)
        while not psutil.wait_procs([process], timeout=0.2)[0]:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    peak,
                    sum(
                        one.memory_info().rss
                        for one in [process, *process.children(recursive=True)]
                    ),
                )
        seconds = time.perf_counter() - started
        if process.returncode not in statuses:
            raise SystemExit(f"{' '.join(map(str, command))} ended with {process.returncode}")
        output.seek(0)
        return Finished(seconds, peak / 1e9, output.read())


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print()
