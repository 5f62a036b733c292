"""Find the images, and learn each one's label, patient and magnification from names alone."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from histovote import storage
from histovote.errors import InputError, some_of
from histovote.ingest import archives, breakhis, pictures, sheets
from histovote.ingest.dataset import Record, Skipped, one_spelling
from histovote.ingest.names import normal_magnification
from histovote.ingest.numbers import is_missing

MOST_FILES = 1_000_000

_SPLIT_FOLDER = re.compile(r"train(ing)?|test(ing)?|val(id|idation)?|fold[ _-]?\d+", re.IGNORECASE)
_POWER_FOLDER = re.compile(r"\d+x", re.IGNORECASE)
_CLASS_WORDS = {"benign", "malignant", "normal", "tumor", "0", "1"}


@dataclass
class Catalogue:
    root: str
    """The folder that the records' paths start from."""
    records: list[Record]
    skipped: list[Skipped]


def find_images(data: str, cache: str, patient_pattern: str | None = None) -> Catalogue:
    """List a folder, an archive (unpacked under `cache`) or a manifest."""
    if not storage.exists(data):
        raise InputError(f"{data} does not exist.")
    root = data
    if not storage.is_folder(data):
        if data.lower().endswith(sheets.EXTENSIONS):
            return _finished(_from_manifest(data), patient_pattern)
        if not data.lower().endswith(archives.EXTENSIONS) or storage.is_remote(data):
            raise InputError(f"{data} is not a folder, a local .zip or .tar.gz, or a manifest.")
        root = str(archives.unpacked(Path(data), Path(cache, "unpacked")))
    files = visible_files(root)
    if manifest := _only_manifest(root, files):
        return _finished(_from_manifest(manifest), patient_pattern)
    return _finished(_from_names(root, image_paths(files, data), data), patient_pattern)


def images_to_predict(
    inputs: Sequence[str], patient_pattern: str | None
) -> tuple[list[Record], list[Skipped]]:
    """Unlabelled records, with whole paths, for images, folders and manifests."""
    check_pattern(patient_pattern)
    records, skipped = [], []
    for given in inputs:
        if not storage.exists(given):
            raise InputError(f"{given} does not exist.")
        if storage.is_folder(given):
            files = visible_files(given)
            found = Catalogue(given, [Record(path, "") for path in image_paths(files, given)], [])
            if manifest := _only_manifest(given, files):
                # It describes the images that it lists, and hides none.
                listed = _with_whole_paths(_from_manifest(manifest, labelled=False))
                described = {os.path.normpath(record.path): record for record in listed}
                records += [
                    described.get(os.path.normpath(one.path), one)
                    for one in _with_whole_paths(found)
                ]
                continue
        elif given.lower().endswith(sheets.EXTENSIONS):
            found = _from_manifest(given, labelled=False)
        else:
            found = Catalogue("", [Record(given, "")], [])
        records += _with_whole_paths(found)
        skipped += found.skipped
    return _finished(Catalogue("", records, []), patient_pattern).records, skipped


def check_pattern(pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise InputError(f"the patient pattern is not a regular expression: {error}") from error


def visible_files(root: str) -> list[str]:
    """The files under a folder, without hidden ones and those of histovote's output folders."""
    files = list(islice(storage.files_under(root), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise InputError(f"{root} holds more than {MOST_FILES:,} files, which is the limit.")
    outputs = tuple(
        path.removesuffix(".histovote") for path in files if path.endswith("/.histovote")
    )
    return sorted(
        path
        for path in files
        if not re.search(r"(^|/)(\.|__MACOSX/|@eaDir/)", path) and not path.startswith(outputs)
    )


def image_paths(files: list[str], source: str) -> list[str]:
    if slides := [path for path in files if path.lower().endswith(pictures.SLIDE_EXTENSIONS)]:
        raise InputError(f"{source} holds the slide {slides[0]}. {pictures.TILE_IT}.")
    paths = [path for path in files if path.lower().endswith(pictures.EXTENSIONS)]
    if not paths:
        raise InputError(f"{source} holds no PNG, JPEG, TIFF or BMP images.")
    return paths


def magnification_in(path: str) -> str:
    """The magnification that a BreakHis name or a folder such as 40X gives, or ''."""
    if named := breakhis.parse_name(path):
        return named.magnification
    folders = [folder for folder in path.split("/")[:-1] if _POWER_FOLDER.fullmatch(folder)]
    return normal_magnification(folders[-1]) if folders else ""


def patient_in(path: str, pattern: str | None) -> str:
    """The patient that the pattern's first group, or else a BreakHis name, gives, or ''."""
    if pattern is None:
        named = breakhis.parse_name(path)
        return named.patient if named else ""
    match = re.search(pattern, path if "/" in pattern else path.rpartition("/")[2])
    return (match[1] if match.re.groups else match[0]) or "" if match else ""


def _only_manifest(root: str, files: list[str]) -> str | None:
    manifests = [path for path in files if re.search(r"(^|/)manifest\.(csv|xlsx)$", path.lower())]
    return os.path.join(root, manifests[0]) if len(manifests) == 1 else None


def _with_whole_paths(catalogue: Catalogue) -> list[Record]:
    return [replace(one, path=os.path.join(catalogue.root, one.path)) for one in catalogue.records]


def _from_names(root: str, paths: list[str], source: str) -> Catalogue:
    parsed = {path: breakhis.parse_name(path) for path in paths}
    named = [record for record in parsed.values() if record]
    if 2 * len(named) > len(paths):
        breakhis.check_folders(named)
        reason = "its name is not a BreakHis name, so its label and patient are unknown"
        return Catalogue(root, named, [Skipped(path, reason) for path in paths if not parsed[path]])
    labels = _class_folders(paths)
    if not any(labels):
        raise InputError(
            f"the images in {source} have only one class or none. Sort them into a folder for "
            "each class, or list them in a manifest with the columns path and label."
        )
    pairs = list(zip(paths, labels, strict=True))
    records = [Record(path, label) for path, label in pairs if label]
    skipped = [Skipped(path, "it is in no class folder") for path, label in pairs if not label]
    return Catalogue(root, records, skipped)


def _class_folders(paths: list[str]) -> list[str]:
    """The folder that names each image's class, or ''."""
    folders = [
        [
            unicodedata.normalize("NFC", folder)
            for folder in path.split("/")[:-1]
            if not _SPLIT_FOLDER.fullmatch(folder) and not _POWER_FOLDER.fullmatch(folder)
        ]
        for path in paths
    ]
    levels = [
        [own[depth] if depth < len(own) else "" for own in folders]
        for depth in range(max(map(len, folders)))
    ]
    distinct = [{name.casefold() for name in level} - {""} for level in levels]
    varying = [depth for depth, names in enumerate(distinct) if len(names) > 1]
    # Some data sets put the patient's folder above the class's.
    familiar = [depth for depth in varying if distinct[depth] <= _CLASS_WORDS]
    return levels[(familiar or varying)[0]] if varying else [""] * len(paths)


def _from_manifest(manifest: str, labelled: bool = True) -> Catalogue:
    sheet = sheets.read_sheet(manifest, MOST_FILES)
    path_column = sheet.require("path", "file", "filename", "file_name", "image")
    label_column = sheet.require("label", "class") if labelled else None
    patient_column = sheet.find("patient", "patient_id", "case", "case_id")
    power_column = sheet.find("magnification", "mag")
    if not sheet.rows:
        raise InputError(f"{manifest} has a header but no rows.")
    root = os.path.dirname(manifest)
    records, missing = [], []
    for index, row in enumerate(sheet.rows):
        for column in (path_column, label_column, patient_column):
            if column is not None and is_missing(row[column]):
                raise InputError(f"{sheet.place(index, column)} is empty. Fill it in.")
        path = row[path_column].replace("\\", "/").removeprefix("./")
        # macOS stores an accent apart from its letter.
        spellings = (path, unicodedata.normalize("NFD", path))
        found = next((one for one in spellings if storage.exists(os.path.join(root, one))), None)
        if found is None:
            missing.append(
                Skipped(path, f"line {sheet.lines[index]} names it, but it does not exist")
            )
            continue
        label, patient = ("" if one is None else row[one] for one in (label_column, patient_column))
        power = "" if power_column is None or is_missing(row[power_column]) else row[power_column]
        records.append(Record(found, label, patient, normal_magnification(power)))
    if not records:
        raise InputError(
            f"none of the images in {manifest} exists: {some_of(one.path for one in missing)}. "
            "Paths start from the manifest's folder."
        )
    return Catalogue(root, sorted(records, key=lambda record: record.path), missing)


def _finished(catalogue: Catalogue, patient_pattern: str | None) -> Catalogue:
    records = catalogue.records
    for record in records:
        if patient_pattern or not record.patient:
            record.patient = patient_in(record.path, patient_pattern)
        record.magnification = record.magnification or magnification_in(record.path)
    if patient_pattern and (unmatched := [one.path for one in records if not one.patient]):
        raise InputError(
            f"the patient pattern {patient_pattern} does not match {some_of(unmatched)}."
        )
    labels = one_spelling([record.label for record in records])
    patients = one_spelling([record.patient for record in records])
    for record, label, patient in zip(records, labels, patients, strict=True):
        record.label, record.patient = label, patient
    return catalogue
