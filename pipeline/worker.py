"""The process in which a local pipeline runs, away from the user's terminal.

It reads its job as a line of JSON on standard input, and stops when that closes. It writes events
as lines of JSON to standard output. All that the libraries print goes to standard error.
"""

import errno
import gc
import itertools
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from histovote import progress, storage
from histovote.errors import InputError
from histovote.imports import quick_imports
from histovote.pipeline import runtime

PIPELINE_ROOT = "artifacts"
"""Relative, because Beam would take brackets in the output folder's name for a pattern."""

Send = Callable[..., None]


def main() -> None:
    events = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")

    def send(event: str, **details: Any) -> None:
        events.write(json.dumps({"event": event, **details}) + "\n")

    with progress.watched_by(
        lambda activity, done, total: send("progress", activity=activity, done=done, total=total)
    ):
        run_pipeline(job, send)
    # Unloading TensorFlow takes seconds, and gains nothing.
    os._exit(0)


def run_pipeline(job: Mapping[str, Any], send: Send) -> None:
    runtime.tune_process()
    with quick_imports():
        from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner
        from tfx.orchestration.local.local_dag_runner import LocalDagRunner

        from histovote.pipeline import dags
        from histovote.pipeline.settings import ImageSettings, TableSettings

        gc.freeze()

    settings = (ImageSettings if job["kind"] == "images" else TableSettings)(**job["settings"])
    runtime.tune_beam(job["kind"] == "images")
    runtime.keep_paths_relative()
    # Workers in other processes may start in another folder.
    root = os.path.abspath(PIPELINE_ROOT) if settings.beam_args else PIPELINE_ROOT
    definition = dags.local_pipeline(settings, dags.Run(**job["run"]), root, "metadata.db")
    used = _watch_nodes(send, job["records"])
    (BeamDagRunner if settings.runner == "beam" else LocalDagRunner)().run(definition)
    _remove_other_artifacts(used)


def _watch_nodes(send: Send, records: Mapping[str, int]) -> list[str]:
    """Report each node as TFX runs it. Returns a list that fills with the artifacts in use."""
    from apache_beam.io.tfrecordio import _TFRecordUtil
    from tfx.orchestration.portable import cache_utils
    from tfx.orchestration.portable.launcher import Launcher

    used: list[str] = []
    launch, prepare = Launcher.launch, Launcher._prepare_execution

    def keep(outputs: Any) -> Any:
        used.extend(os.path.relpath(one.uri) for own in (outputs or {}).values() for one in own)
        return outputs

    def watched_prepare(launcher: Any) -> Any:
        preparation = prepare(launcher)
        if preparation.is_execution_needed:
            keep(preparation.execution_info.output_dict)
            send("start", node=launcher._pipeline_node.node_info.id)
        return preparation

    cached_outputs = cache_utils.get_cached_outputs
    cache_utils.get_cached_outputs = lambda **query: keep(cached_outputs(**query))

    def watched_launch(launcher: Any) -> Any:
        node, started = launcher._pipeline_node.node_info.id, time.monotonic()
        # Beam tells nothing of its progress, but each step reads or writes one record at a time.
        counted = "write_record" if node in ("ExampleGen", "Transform") else "read_record"
        original, count = vars(_TFRecordUtil)[counted], itertools.count(1)

        def counting(*arguments: Any) -> Any:
            if node in records:
                progress.report("examples", min(next(count), records[node]), records[node])
            return original.__func__(_TFRecordUtil, *arguments)

        setattr(_TFRecordUtil, counted, staticmethod(counting))
        try:
            result = launch(launcher)
        except Exception as error:
            send("error", node=node, **_describe(error))
            raise
        finally:
            setattr(_TFRecordUtil, counted, original)
        send("finish", node=node, seconds=time.monotonic() - started)
        return result

    Launcher.launch, Launcher._prepare_execution = watched_launch, watched_prepare
    return used


def _describe(error: Exception) -> dict[str, Any]:
    text = "".join(traceback.format_exception(error))
    full = (
        any(os.strerror(code) in text for code in (errno.ENOSPC, errno.EDQUOT))
        or "disk is full" in text
    )
    kind = "disk" if full else "input" if isinstance(error, InputError) else "bug"
    return {"kind": kind, "message": str(error), "traceback": text}


def _remove_other_artifacts(used: list[str]) -> None:
    """Keep disk use bounded. TFX runs a node again if its cached outputs are gone."""
    for node in storage.names_in(PIPELINE_ROOT):
        for output in storage.names_in(f"{PIPELINE_ROOT}/{node}"):
            for execution in storage.names_in(f"{PIPELINE_ROOT}/{node}/{output}"):
                if (folder := f"{PIPELINE_ROOT}/{node}/{output}/{execution}") not in used:
                    storage.remove(folder)


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


if __name__ == "__main__":
    main()
