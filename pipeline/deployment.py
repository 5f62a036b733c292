"""What the runner files of the `tfx` command share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from histovote import storage
from histovote.errors import InputError
from histovote.output_folder import WORK, claimed, mark
from histovote.pipeline import runtime
from histovote.pipeline.members import available_weights
from histovote.pipeline.settings import (
    ImageSettings,
    Settings,
    TableSettings,
    load_settings,
    read_yaml,
)


def configured_settings() -> Settings:
    """From the file that HISTOVOTE_CONFIG names, or else the image pipeline's defaults."""
    file = os.environ.get("HISTOVOTE_CONFIG")
    section = read_yaml(file).get("deployment") if file else None
    if isinstance(section, dict) and section.get("pipeline") == "table":
        return load_settings(TableSettings, file, {})
    return load_settings(ImageSettings, file, {})


@contextmanager
def exiting_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def run_configured(runner: Any) -> None:
    """Hand the configured pipeline to a TFX runner on this machine."""
    from histovote.pipeline import dags

    with exiting_on_bad_input():
        settings = configured_settings()
        deployment = settings.deployment
        data, out = (
            storage.absolute(deployment.data or "data"),
            storage.absolute(deployment.out or "histovote-out"),
        )
        cache = deployment.cache or f"{out}/cache"
        run = dags.Run(data, out, cache)
        if isinstance(settings, ImageSettings):
            available = available_weights(settings)
            run.weights, run.missing_backbones = available.digests, available.missing
        runtime.tune_beam(isinstance(settings, ImageSettings))
        # SQLite needs a local file.
        metadata = (
            f"{deployment.name}.db" if storage.is_remote(out) else f"{out}/{WORK}/tfx-command.db"
        )
        root = storage.absolute(deployment.root or f"{out}/{WORK}/tfx-command")
        runtime.check_no_pattern(root)
        mark(out)
        with nullcontext() if storage.is_remote(out) else claimed(out):
            runner.run(dags.local_pipeline(settings, run, root, metadata))
