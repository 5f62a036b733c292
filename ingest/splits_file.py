"""`splits.csv`: which side each example is on, so that later runs can keep it there."""

from dataclasses import asdict

from histovote import storage
from histovote.errors import InputError
from histovote.ingest.dataset import HELD_OUT, Dataset, split_name
from histovote.ingest.names import identity
from histovote.ingest.sheets import csv_text, read_sheet
from histovote.ingest.splitting import SplitOptions


def splits_csv(dataset: Dataset) -> str:
    # A row without an id is known by its values.
    by_values = dataset.kind == "table" and dataset.protocol == "patient"
    rows = [
        (
            one.path,
            one.label,
            one.patient or (one.digest if by_values else ""),
            one.magnification,
            split_name(one.fold),
        )
        for one in dataset.records
    ]
    return csv_text([("path", "label", "patient", "magnification", "split"), *rows])


def earlier_sides(out: str, options: SplitOptions) -> dict[str, int]:
    """The fold of each unit in the output folder's last run, if that was split the same way."""
    file, results = f"{out}/splits.csv", f"{out}/results.json"
    if not storage.exists(file) or not storage.exists(results):
        return {}
    try:
        settings = storage.read_json(results)["settings"]
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{results} is damaged. Restore it, or delete it to split afresh."
        ) from error
    if any(settings.get(name) != value for name, value in asdict(options).items()):
        return {}
    sheet = read_sheet(file)
    by_patient = options.protocol == "patient"
    unit_column, side_column = (
        sheet.require("patient" if by_patient else "path"),
        sheet.require("split"),
    )
    folds = {split_name(fold): fold for fold in [HELD_OUT, *range(options.folds)]}
    sides: dict[str, int] = {}
    for index, row in enumerate(sheet.rows):
        name, side = row[unit_column].removeprefix("'"), row[side_column].lower()
        if side not in folds:
            raise InputError(
                f"{sheet.place(index, side_column)}: expected test, or 1 to {options.folds}."
            )
        if (
            sides.setdefault(name.casefold() if by_patient else identity(name), folds[side])
            != folds[side]
        ):
            raise InputError(
                f"{sheet.place(index, side_column)}: {name} is on two sides of the split."
            )
    return sides
