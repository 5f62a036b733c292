"""Plan a data set from a table of measurements, and read rows to predict."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from histovote.errors import InputError, some_of
from histovote.ingest.columns import Roles, TableOptions, assign_roles, check_has_header, input_keys
from histovote.ingest.dataset import (
    POOLED,
    Column,
    Dataset,
    Record,
    Skipped,
    one_spelling,
    positive_class,
)
from histovote.ingest.numbers import is_missing, is_number, read_numbers
from histovote.ingest.oversampling import MOST_TRAINING_ROWS, Values, oversample, take
from histovote.ingest.sheets import Sheet, read_sheet
from histovote.ingest.splitting import SplitOptions, split
from histovote.ingest.uci import recognise

MOST_CLASSES = 20


@dataclass
class Table:
    dataset: Dataset
    values: Values
    oversampled: bool
    """Whether SMOTE balances the rows that models are fitted on."""


def plan_table(
    file: str,
    options: TableOptions,
    splitting: SplitOptions,
    earlier: Mapping[str, int] | None = None,
) -> Table:
    sheet = read_sheet(file, MOST_TRAINING_ROWS)
    published = recognise(sheet)
    by_paper = splitting.protocol == "paper"
    roles = assign_roles(sheet, options, published, keep_outcome=by_paper)
    features = sorted(roles.numbers + roles.categories)
    complete, skipped = _complete_rows(sheet, [roles.label, *features])
    if not complete.rows:
        raise InputError(f"every row of {file} has a missing value: {skipped[0].reason}.")

    cells = dict(
        zip(roles.numbers, read_numbers(complete, roles.numbers).T.astype(np.float32), strict=True)
    )
    cells |= {column: np.array(one_spelling(complete.cells(column))) for column in roles.categories}
    keys = input_keys([sheet.header[column] for column in features])
    values = {key: cells[column] for key, column in zip(keys, features, strict=True)}
    columns = [
        Column(
            sheet.header[column],
            key,
            np.unique(values[key]).tolist() if column in roles.categories else None,
        )
        for key, column in zip(keys, features, strict=True)
    ]
    records = _records(complete, roles, values)
    positive = positive_class(sorted({record.label for record in records}), options.positive)
    dropped = {
        sheet.header[column] or f"column {column + 1}": why for column, why in roles.dropped.items()
    }
    dataset = Dataset(
        "table", splitting.protocol, records, [POOLED], positive, skipped, columns, dropped
    )
    dataset.label_column = sheet.header[roles.label]

    noun = "patients" if roles.patient is not None and not by_paper else "rows"
    folds = split(
        records,
        dataset.units(),
        splitting,
        earlier,
        source=f"column {dataset.label_column!r} of {file}",
        noun=noun,
    )
    for record, fold in zip(records, folds, strict=True):
        record.fold = fold
    return Table(dataset, values, not by_paper or published is None or published.oversampled)


def published_study(table: Table, splitting: SplitOptions) -> tuple[list[Record], Values]:
    """The rows that the paper cross-validates: all of them, balanced before folds are cut."""
    labels = np.array([record.label for record in table.dataset.records])
    values = table.values
    if table.oversampled:
        values, labels = oversample(values, labels, splitting.seed)
    records = [
        Record(f"row {index}", label, digest=f"{index:08}")
        for index, label in enumerate(labels.tolist())
    ]
    folds = split(records, [record.digest for record in records], replace(splitting, test_share=0))
    return [replace(record, fold=fold) for record, fold in zip(records, folds, strict=True)], values


def rows_to_predict(
    sheet: Sheet, columns: Sequence[Column]
) -> tuple[list[int], Values, list[Skipped]]:
    """The usable rows' line numbers and values, and what is wrong with each of the others."""
    recognise(sheet)
    check_has_header(sheet)
    if absent := [one.name for one in columns if sheet.find(one.name, one.key) is None]:
        raise InputError(f"{sheet.source} lacks the columns {some_of(absent, 10)}.")
    position = {column.key: sheet.require(column.name, column.key) for column in columns}
    sheet, skipped = _complete_rows(sheet, list(position.values()))
    numeric = [column.key for column in columns if column.levels is None]
    numbers = read_numbers(sheet, [position[key] for key in numeric]).astype(np.float32)
    values: Values = dict(zip(numeric, numbers.T, strict=True))
    known = np.ones(len(sheet.rows), dtype=bool)
    for column in columns:
        if column.levels is not None:
            spelling = {level.casefold(): level for level in column.levels}
            cells = sheet.cells(position[column.key])
            values[column.key] = np.array(
                [spelling.get(cell.casefold(), "") for cell in cells], dtype=str
            )
            for row in np.flatnonzero(known & (values[column.key] == "")):
                known[row] = False
                reason = (
                    f"{cells[row]!r} in column {column.name!r} is not one of "
                    f"{some_of(column.levels, 12)}"
                )
                skipped.append(Skipped(f"line {sheet.lines[row]}", reason))
    return np.array(sheet.lines, dtype=int)[known].tolist(), take(values, known), skipped


def _complete_rows(sheet: Sheet, needed: list[int]) -> tuple[Sheet, list[Skipped]]:
    rows, lines, skipped = [], [], []
    for row, line in zip(sheet.rows, sheet.lines, strict=True):
        if gaps := [repr(sheet.header[column]) for column in needed if is_missing(row[column])]:
            skipped.append(Skipped(f"line {line}", f"no value in {some_of(gaps)}"))
        else:
            rows.append(row)
            lines.append(line)
    return replace(sheet, rows=rows, lines=lines), skipped


def _records(sheet: Sheet, roles: Roles, values: Values) -> list[Record]:
    # A spreadsheet may write the label 1 as 1.0.
    written = [
        cell[:-2] if is_number(cell) and cell.endswith((".0", ",0")) else cell
        for cell in sheet.cells(roles.label)
    ]
    labels = one_spelling(written)
    if len(set(labels)) > MOST_CLASSES:
        raise InputError(
            f"the label column {sheet.header[roles.label]!r} has {len(set(labels)):,} different "
            f"values, and the limit is {MOST_CLASSES} classes. Name a column of classes with "
            "--label."
        )
    ids = [""] * len(labels) if roles.patient is None else one_spelling(sheet.cells(roles.patient))
    rows = zip(labels, *(values[key].tolist() for key in sorted(values)), strict=True)
    digests = [hashlib.sha256(repr(row).casefold().encode()).hexdigest()[:32] for row in rows]
    return [
        Record(f"line {line}", label, "" if is_missing(patient) else patient, digest=digest)
        for line, label, patient, digest in zip(sheet.lines, labels, ids, digests, strict=True)
    ]
