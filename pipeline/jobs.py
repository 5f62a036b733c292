"""The jobs that the command line and Python programs share."""

import os
import tempfile
from collections import Counter
from typing import Any

from histovote import progress, storage
from histovote.errors import InputError, some_of
from histovote.ingest import images
from histovote.ingest.catalogue import find_images
from histovote.ingest.columns import TableOptions
from histovote.ingest.dataset import Dataset
from histovote.ingest.splits_file import earlier_sides
from histovote.ingest.splitting import SplitOptions
from histovote.ingest.tables import plan_table
from histovote.output_folder import claimed
from histovote.pipeline.launch import launch
from histovote.pipeline.members import available_weights
from histovote.pipeline.settings import ImageSettings, TableSettings, load_settings
from histovote.storage import Location

Results = dict[str, Any]


def run(data: Location, out: Location, config: Location | None = None, **settings: Any) -> Results:
    """Run the image pipeline, and return the content of `results.json`."""
    chosen = load_settings(ImageSettings, config, _as_text(settings))
    with claimed(storage.absolute(out)):
        return run_images(storage.absolute(data), storage.absolute(out), chosen)


def tabular(
    file: Location, out: Location, config: Location | None = None, **settings: Any
) -> Results:
    """Run the table pipeline, and return the content of `results.json`."""
    chosen = load_settings(TableSettings, config, settings)
    with claimed(storage.absolute(out)):
        return run_table(storage.absolute(file), storage.absolute(out), chosen)


def inspect(
    data: Location,
    out: Location | None = None,
    config: Location | None = None,
    names_only: bool = False,
    **settings: Any,
) -> Results:
    """What `run` would use. `out` is only read: the patients of its last run keep their sides."""
    chosen = load_settings(ImageSettings, config, _as_text(settings))
    source, splitting = storage.absolute(data), chosen.options(SplitOptions)
    with tempfile.TemporaryDirectory(prefix="histovote-") as cache:
        catalogue = find_images(source, cache, chosen.patient_pattern)
        if not names_only:
            images.check_pixels(catalogue, cache, source)
    dataset = images.catalogue_dataset(catalogue, chosen.options(images.ImageOptions), splitting)
    try:
        images.assign_folds(
            dataset,
            splitting,
            source,
            earlier_sides(storage.absolute(out), splitting) if out else {},
        )
    except InputError as error:
        # The counts are what a user needs in order to fix the problem.
        return dataset.summary() | {
            "protocol": chosen.protocol,
            "splits": {},
            "problem": str(error),
        }
    return dataset.summary() | {"protocol": chosen.protocol, "problem": None}


def run_images(data: str, out: str, settings: ImageSettings) -> Results:
    splitting, options = settings.options(SplitOptions), settings.options(images.ImageOptions)
    cache, earlier = f"{out}/cache", earlier_sides(out, splitting)
    # The quickest checks come first: names, then weights, then pixels.
    catalogue = find_images(data, cache, options.patient_pattern)
    images.split_catalogue(catalogue, options, splitting, data, earlier)
    available = available_weights(settings)
    for name, reason in available.missing.items():
        progress.note(f"Going on without {name}: {reason}")
    images.check_pixels(catalogue, cache, data)
    dataset = images.split_catalogue(catalogue, options, splitting, data, earlier)
    _describe(dataset, "images")
    return launch(settings, dataset, data, out, available.digests, available.missing)


def run_table(file: str, out: str, settings: TableSettings) -> Results:
    splitting = settings.options(SplitOptions)
    dataset = plan_table(
        file, settings.options(TableOptions), splitting, earlier_sides(out, splitting)
    ).dataset
    progress.note(
        f"Label: {dataset.label_column}. Features: "
        f"{some_of((one.name for one in dataset.columns), 60)}."
    )
    for name, reason in dataset.dropped_columns.items():
        progress.note(f"Dropped column {name}: {reason}.")
    _describe(dataset, "rows")
    return launch(settings, dataset, file, out, {}, {})


def _describe(dataset: Dataset, noun: str) -> None:
    summary = dataset.summary()
    classes = ", ".join(f"{count:,} {name}" for name, count in summary["classes"].items())
    patients = f" of {summary['patients']:,} patients" if summary["patients"] else ""
    progress.note(f"Using {len(dataset.records):,} {noun}{patients}: {classes}.")
    reasons = {
        one.path: "it is a copy" if one.reason.startswith(images.COPY) else one.reason
        for one in dataset.skipped
    }
    for reason, count in Counter(reasons.values()).most_common(8):
        examples = some_of((path for path in reasons if reasons[path] == reason), 2)
        progress.note(f"Dropped {count:,} of the {noun}, {reason}: {examples}.")


def _as_text(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
    }
