"""Ensembles for breast histology, checked on unseen patients.

`run`, `tabular`, `inspect`, `predict`, `serve`, `rank` and `fetch` are the command line's jobs.
"""

from importlib import import_module
from typing import Any

from histovote.errors import InputError, PipelineError

_MODULES = {
    "run": "pipeline.jobs",
    "tabular": "pipeline.jobs",
    "inspect": "pipeline.jobs",
    "rank": "pipeline.rank",
    "predict": "serving.predict",
    "serve": "serving.server",
    "fetch": "ingest.fetch",
}
__all__ = ["InputError", "PipelineError"]


def __getattr__(name: str) -> Any:
    """Import a job when it is first used, so that no job waits for another's libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module 'histovote' has no attribute {name!r}")
    return getattr(import_module(f"histovote.{_MODULES[name]}"), name)
