"""Run a planned pipeline in a worker process, and relay what it reports."""

import json
import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from histovote import progress, storage
from histovote.ensemble.decision import UNCERTAIN
from histovote.errors import DISK_FULL, InputError, PipelineError
from histovote.fingerprints import fingerprint, source_fingerprint
from histovote.ingest.dataset import HELD_OUT, Dataset
from histovote.output_folder import LOG, WORK
from histovote.pipeline.runtime import check_no_pattern
from histovote.pipeline.settings import Settings
from histovote.serving.versions import pushed_versions

_FOLDERS = (
    "ensemble",
    "ingest",
    "transform",
    "trainer",
    "serving",
    "report",
    "components",
    "pipeline",
)
_ENVIRONMENT = {
    # Google's clients would otherwise ask a cloud metadata server who they are.
    "NO_GCE_CHECK": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "MPLBACKEND": "svg",
}


def launch(
    settings: Settings,
    dataset: Dataset,
    data: str,
    out: str,
    weights: Mapping[str, str],
    missing_backbones: Mapping[str, str],
) -> dict[str, Any]:
    """Returns the content of `results.json`."""
    if settings.beam_args:
        check_no_pattern(out)
    if settings.target_sensitivity and dataset.positive is None:
        raise InputError("target_sensitivity needs a positive class. Name one with --positive.")
    if settings.answer_accuracy and UNCERTAIN in dataset.classes:
        raise InputError(
            f"answer_accuracy adds the answer {UNCERTAIN}, which is a class already. Rename that."
        )
    data_fingerprint = fingerprint(dataset.to_json(), source_fingerprint(*_FOLDERS))
    whole = fingerprint(data_fingerprint, settings.model_dump(), weights)
    if results := _finished_results(out, whole):
        progress.note("Nothing has changed since the last run in this folder.")
        return results
    held_out = sum(record.fold == HELD_OUT for record in dataset.records)
    total = len(dataset.records)
    job = {
        "kind": dataset.kind,
        "settings": settings.model_dump(),
        "records": {
            "ExampleGen": total,
            "StatisticsGen": total,
            "Transform": total - held_out,
            "Evaluator": held_out,
        },
        "run": {
            "data": data,
            "out": out,
            "cache": f"{out}/cache",
            "weights": weights,
            "missing_backbones": missing_backbones,
            "data_fingerprint": data_fingerprint,
            "fingerprint": whole,
            "run_id": uuid.uuid4().hex,
        },
    }
    with closing(_events(job, out)) as events:
        seconds, reused = _follow(events, out)
    results = storage.read_json(f"{out}/results.json")
    results |= {
        "evaluation": os.path.relpath(Path(out, WORK, results["evaluation"]), out),
        "seconds": seconds,
        "reused": reused,
        "fingerprint": whole,
    }
    storage.write_json(f"{out}/results.json", results)
    return results


def _finished_results(out: str, whole: str) -> dict[str, Any] | None:
    """The last results, if that run had the same input and all that it left is still there."""
    if not all(
        storage.exists(f"{out}/{name}") for name in ("results.json", "report.html", "splits.csv")
    ):
        return None
    with suppress(ValueError):
        results = storage.read_json(f"{out}/results.json")
        if results.get("fingerprint") == whole and (
            not results["blessed"] or pushed_versions(out)[-1:] == [results["version"]]
        ):
            return results
    return None


def _follow(events: Iterator[dict[str, Any]], out: str) -> tuple[dict[str, float], list[str]]:
    """Each node's time, and the nodes whose earlier outputs were reused."""
    seconds, started = {}, ["Starting TFX"]
    progress.report(started[0], 0, 0)
    for event in events:
        if len(started) == 1:
            progress.report(started[0], 1, 1)
        match event:
            case {"event": "start", "node": node}:
                started.append(node)
                progress.report(node, 0, 0)
            case {"event": "progress", "activity": activity, "done": done, "total": total}:
                progress.report(f"{started[-1]}: {activity}", done, total)
            case {"event": "finish", "node": node}:
                seconds[node] = round(event["seconds"], 2)
                if node in started:
                    progress.report(node, 1, 1)
            case {"event": "error", "kind": "input" | "disk" as kind}:
                raise InputError(DISK_FULL if kind == "disk" else event["message"])
            case {"event": "error", "node": node}:
                storage.write(f"{out}/{WORK}/failure.txt", event["traceback"])
                raise PipelineError(
                    f"{node} failed. Please report it, with {out}/{WORK}/failure.txt."
                )
    return seconds, [node for node in seconds if node not in started]


def _events(job: Mapping[str, Any], out: str) -> Generator[dict[str, Any], None, None]:
    work = Path(out, WORK)
    work.mkdir(exist_ok=True)
    with Path(out, LOG).open("wb") as log:
        worker = subprocess.Popen(
            [sys.executable, "-m", "histovote.pipeline.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=work,
            env=_ENVIRONMENT | dict(os.environ),
            text=True,
            # Ctrl-C then reaches this process alone, which stops the worker and all of its own.
            start_new_session=True,
        )
    assert worker.stdin and worker.stdout
    try:
        print(json.dumps(job), file=worker.stdin, flush=True)
        yield from map(json.loads, worker.stdout)
        status = worker.wait()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.communicate()
    if status == -signal.SIGKILL:
        raise PipelineError(
            "the pipeline was killed, perhaps for lack of memory. The same command resumes it."
        )
    if status:
        raise PipelineError(f"the pipeline stopped. The cause is at the end of {out}/{LOG}.")
