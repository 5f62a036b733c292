"""Plan a data set of images: check their pixels, drop copies, and split them."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from histovote import storage
from histovote.errors import InputError, some_of
from histovote.ingest import pictures
from histovote.ingest.catalogue import Catalogue, find_images
from histovote.ingest.dataset import POOLED, Dataset, Record, Skipped, positive_class
from histovote.ingest.names import identity
from histovote.ingest.splitting import SplitOptions, plan_groups, split
from histovote.ingest.subtypes import by_subtype
from histovote.threads import in_threads

MOST_UNUSABLE_SHARE = 0.05
COPY = "it is a copy of "


@dataclass(frozen=True)
class ImageOptions:
    patient_pattern: str | None = None
    positive: str | None = None
    target: str = "label"
    pooled: bool = False


def plan_images(
    data: str,
    options: ImageOptions,
    splitting: SplitOptions,
    cache: str,
    earlier: Mapping[str, int] | None = None,
) -> tuple[Dataset, str]:
    """The data set, and the folder that its paths start from."""
    catalogue = find_images(data, cache, options.patient_pattern)
    check_pixels(catalogue, cache, data)
    return split_catalogue(catalogue, options, splitting, data, earlier), catalogue.root


def split_catalogue(
    catalogue: Catalogue,
    options: ImageOptions,
    splitting: SplitOptions,
    source: str,
    earlier: Mapping[str, int] | None,
) -> Dataset:
    dataset = catalogue_dataset(catalogue, options, splitting)
    assign_folds(dataset, splitting, source, earlier)
    return dataset


def catalogue_dataset(
    catalogue: Catalogue, options: ImageOptions, splitting: SplitOptions
) -> Dataset:
    """The catalogue without its copies, not yet split."""
    kept: dict[tuple[str, str], Record] = {}
    labelled: dict[str, Record] = {}
    skipped = list(catalogue.skipped)
    for record in sorted(catalogue.records, key=lambda one: (identity(one.path), one.path)):
        content = record.digest or identity(record.path)
        first = labelled.setdefault(content, record)
        if first.label != record.label:
            raise InputError(
                f"{first.path} ({first.label}) and {record.path} ({record.label}) are the same "
                "picture with two labels. Remove the wrong one."
            )
        # The published protocol keeps a picture that is filed under two names.
        name = identity(record.path) if splitting.protocol == "paper" else ""
        original = kept.setdefault((content, name), record)
        if original is not record:
            skipped.append(Skipped(record.path, COPY + original.path))
    records = list(kept.values())
    if options.target == "subtype":
        records = by_subtype(records, catalogue.records, splitting, skipped)
    positive = positive_class(sorted({record.label for record in records}), options.positive)
    return Dataset(
        "images", splitting.protocol, records, [POOLED] * options.pooled, positive, skipped
    )


def assign_folds(
    dataset: Dataset, splitting: SplitOptions, source: str, earlier: Mapping[str, int] | None = None
) -> None:
    by_patient = splitting.protocol == "patient"
    if by_patient and (unknown := [one.path for one in dataset.records if not one.patient]):
        raise InputError(
            f"the patient of {some_of(unknown, 2)} is unknown, so {source} cannot be split by "
            "patient. Name the patients with --patient-pattern, as in '^([0-9]+)_', or in a "
            "manifest's patient column. Or split by image with --protocol paper, which "
            "overstates the accuracy on new patients."
        )
    noun = "patients" if by_patient else "images"
    folds = split(dataset.records, dataset.units(), splitting, earlier, source=source, noun=noun)
    for record, fold in zip(dataset.records, folds, strict=True):
        record.fold = fold
    dataset.groups = dataset.groups or plan_groups(dataset.records, splitting.folds)


def check_pixels(catalogue: Catalogue, cache: str, source: str) -> None:
    """Give each record its digest, and move those that cannot be decoded to `skipped`."""
    cache_file = os.path.join(cache, "digests.json")
    known: dict[str, str] = {}
    with suppress(ValueError):
        known = storage.read_json(cache_file) if storage.exists(cache_file) else {}
    current: dict[str, str] = {}

    def problem_with(record: Record) -> str | None:
        file = os.path.join(catalogue.root, record.path)
        try:
            key = f"{file}:{storage.stamp(file)}"
            record.digest = known.get(key) or pictures.pixel_digest(pictures.read_image(file))
        except pictures.OversizedImageError as error:
            raise InputError(f"{file} cannot be used: {error}.") from error
        except pictures.UnreadableImageError as error:
            return str(error)
        except OSError as error:
            return f"it cannot be read ({error.strerror})"
        current[key] = record.digest
        return None

    try:
        problems = list(in_threads("Checking images", problem_with, catalogue.records))
    finally:
        if current.keys() - known.keys():
            storage.write_json(cache_file, dict(current))
    outcomes = list(zip(catalogue.records, problems, strict=True))
    catalogue.records = [record for record, problem in outcomes if not problem]
    catalogue.skipped += [Skipped(record.path, problem) for record, problem in outcomes if problem]
    _check_few_are_unusable(catalogue, source)


def _check_few_are_unusable(catalogue: Catalogue, source: str) -> None:
    unusable, total = len(catalogue.skipped), len(catalogue.skipped) + len(catalogue.records)
    if unusable > MOST_UNUSABLE_SHARE * total:
        reason = Counter(one.reason for one in catalogue.skipped).most_common(1)[0][0]
        examples = some_of((one.path for one in catalogue.skipped if one.reason == reason), 3)
        raise InputError(
            f"{unusable} of the {total} images in {source} cannot be used, and the limit is "
            f"{MOST_UNUSABLE_SHARE:.0%}. For {examples}: {reason}. Repair or remove them."
        )
