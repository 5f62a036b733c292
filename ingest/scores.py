"""Read a table of anyone's cross-validation scores."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from histovote.errors import InputError, some_of
from histovote.ingest.columns import check_has_header
from histovote.ingest.dataset import one_spelling
from histovote.ingest.numbers import is_missing, is_number, read_numbers
from histovote.ingest.sheets import Sheet, name_key, read_sheet

MOST_CANDIDATES = 2_000
_CANDIDATE = ("candidate", "model", "technique", "method", "classifier", "algorithm", "name")
_FOLD = re.compile(
    r"(cv_)?(fold|split|run|repeat|repetition|iteration|seed|dataset|block)(_?(id|no\.?|number|#))?"
)
_SUMMARIES = {
    "mean",
    "average",
    "avg",
    "median",
    "total",
    "sum",
    "std",
    "stdev",
    "sd",
    "min",
    "max",
    "overall",
}


@dataclass
class Scores:
    candidates: list[str]
    metrics: list[str]
    values: NDArray[np.float64]
    """(candidates, metrics, folds)."""


def read_scores(file: str) -> Scores:
    """One row for each candidate and fold, or one column for each candidate."""
    sheet = read_sheet(file)
    check_has_header(sheet)
    candidate = sheet.find(*_CANDIDATE)
    folds = [column for column, name in enumerate(sheet.header) if _FOLD.fullmatch(name_key(name))]
    # pandas and R save row numbers under an empty name.
    rest = [
        column
        for column, name in enumerate(sheet.header)
        if name and column not in (candidate, *folds)
    ]
    sheet = _without_summaries(sheet, folds or [0] * (candidate is None))
    if candidate is None:
        scores = _from_columns(sheet, folds, rest)
    else:
        scores = _from_rows(sheet, candidate, folds or [sheet.require("fold")], rest)
    candidates, metrics, fold_count = scores.values.shape
    if candidates < 2 or fold_count < 2 or not metrics:
        raise InputError(
            f"{file} has {candidates} candidates, {fold_count} folds and {metrics} metrics. "
            "Ranking needs at least two candidates, two folds and a metric."
        )
    if candidates > MOST_CANDIDATES:
        raise InputError(
            f"{file} has more than {MOST_CANDIDATES:,} candidates, which is the limit."
        )
    return scores


def _without_summaries(sheet: Sheet, fold_columns: list[int]) -> Sheet:
    """A row of means under the folds is no further fold."""
    kept = [
        index
        for index, row in enumerate(sheet.rows)
        if _SUMMARIES.isdisjoint(name_key(row[column]) for column in fold_columns)
    ]
    return replace(
        sheet,
        rows=[sheet.rows[index] for index in kept],
        lines=[sheet.lines[index] for index in kept],
    )


def _from_columns(sheet: Sheet, fold_columns: list[int], columns: list[int]) -> Scores:
    folds = {tuple(row[column] for column in fold_columns) for row in sheet.rows}
    if fold_columns and len(folds) < len(sheet.rows):
        raise InputError(
            f"{sheet.source} has several rows for a fold, but no column named candidate to "
            "tell them apart."
        )
    names = [sheet.header[column] for column in columns]
    return Scores(names, ["score"], _complete_numbers(sheet, columns).T[:, None, :])


def _from_rows(sheet: Sheet, candidate: int, fold_columns: list[int], others: list[int]) -> Scores:
    for index, row in enumerate(sheet.rows):
        for column in (candidate, *fold_columns):
            if not row[column]:
                raise InputError(f"{sheet.place(index, column)} is empty. Fill it in.")
    # A column without a single number holds remarks.
    metrics = [column for column in others if any(map(is_number, sheet.cells(column)))]
    numbers = _complete_numbers(sheet, metrics)
    names = one_spelling(sheet.cells(candidate))
    folds = one_spelling(["/".join(row[column] for column in fold_columns) for row in sheet.rows])
    row_of: dict[tuple[str, str], int] = {}
    for index, (name, fold) in enumerate(zip(names, folds, strict=True)):
        if (first := row_of.setdefault((name, fold), index)) != index:
            raise InputError(
                f"{sheet.source} has fold {fold} of {name} twice, "
                f"on lines {sheet.lines[first]} and {sheet.lines[index]}."
            )
    candidates, all_folds = list(dict.fromkeys(names)), list(dict.fromkeys(folds))
    for name in candidates:
        if absent := [fold for fold in all_folds if (name, fold) not in row_of]:
            raise InputError(
                f"{sheet.source} has no row for fold {some_of(absent)} of {name}. "
                "Every candidate needs a score in every fold."
            )
    rows = [[row_of[name, fold] for fold in all_folds] for name in candidates]
    return Scores(
        candidates, [sheet.header[column] for column in metrics], numbers[rows].swapaxes(1, 2)
    )


def _complete_numbers(sheet: Sheet, columns: list[int]) -> NDArray[np.float64]:
    for index, row in enumerate(sheet.rows):
        for column in columns:
            if is_missing(row[column]):
                raise InputError(
                    f"{sheet.place(index, column)} has no score. "
                    "Every candidate needs a score in every fold."
                )
    return read_numbers(sheet, columns)
