"""Decide what each column of a table is: the label, an id, a number, a category, or unusable."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from histovote.errors import InputError, some_of
from histovote.ingest.numbers import is_missing, is_number
from histovote.ingest.sheets import Sheet, name_key
from histovote.ingest.uci import Published

MOST_COLUMNS = 2_000
MOST_CATEGORIES = 100

_NUMBERED = r"_?(id|no\.?|nr\.?|num|number|code|name|#)"
_PATIENT = re.compile(rf"(patient|subject|participant|person|pat|pt)({_NUMBERED})?|mrn|pid")
_ID = re.compile(
    rf"(case|sample|record|row|specimen|slide|study|serial|accession|sample_code)({_NUMBERED})?"
    r"|(.*_)?(id|uuid|identifier)|id_(number|no\.?|code)|index|idx|name|no\.?|nr\.?|#|unnamed:_\d+|"
)


@dataclass(frozen=True)
class TableOptions:
    label: str | None = None
    id: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    nominal: Sequence[str] = ()
    positive: str | None = None


@dataclass
class Roles:
    """Positions in the sheet."""

    label: int
    patient: int | None = None
    numbers: list[int] = field(default_factory=list)
    categories: list[int] = field(default_factory=list)
    dropped: dict[int, str] = field(default_factory=dict)


def assign_roles(
    sheet: Sheet, options: TableOptions, published: Published | None, keep_outcome: bool
) -> Roles:
    if len(sheet.header) > MOST_COLUMNS:
        raise InputError(
            f"{sheet.source} has more than {MOST_COLUMNS:,} columns, which is the limit."
        )
    check_has_header(sheet)
    roles = Roles(_label_column(sheet, options.label, published))
    nominal = {sheet.require(name) for name in (*options.nominal, *sheet.nominal)}
    kept = {sheet.require(name) for name in (*options.keep, *options.nominal)}
    others = [column for column in range(len(sheet.header)) if column != roles.label]
    ids = [column for column in others if column not in kept and _is_id(sheet, column)]
    if published and published.id is not None and published.id not in kept:
        ids.append(published.id)
    roles.patient = sheet.require(options.id) if options.id else _patient_column(sheet, ids)

    reasons = dict.fromkeys(ids, "it is an id")
    outcome = published.outcome if published and not keep_outcome else None
    if outcome is not None and outcome not in kept:
        reasons[outcome] = "it is part of the outcome"
    reasons |= {sheet.require(name): "you dropped it" for name in options.drop}
    if roles.patient is not None:
        reasons[roles.patient] = "it is the patient's id"
    if roles.label in reasons:
        raise InputError(
            f"{sheet.header[roles.label]!r} is the label, so it cannot be an id or be dropped."
        )
    for column in others:
        present = [cell for cell in sheet.cells(column) if not is_missing(cell)]
        numeric = (
            column not in nominal
            and not (published and published.nominal)
            and _mostly_numbers(present)
        )
        reason = reasons.get(column) or (
            column not in kept and _flaw(present, len(sheet.rows), numeric)
        )
        if reason:
            roles.dropped[column] = reason
        else:
            (roles.numbers if numeric else roles.categories).append(column)
    if not roles.numbers and not roles.categories:
        raise InputError(f"{sheet.source} has no column left to predict the label from.")
    return roles


def check_has_header(sheet: Sheet) -> None:
    numbers = [name for name in sheet.header if is_number(name)]
    # pandas names unnamed columns 0, 1, 2 and so on.
    counted = numbers == [str(index) for index in range(len(numbers))] and len(numbers) > 2
    if 2 * len(numbers) > len(sheet.header) and not counted:
        raise InputError(
            f"{sheet.source} has no header: line {sheet.header_line} holds numbers. "
            "Add a first row that names the columns."
        )
    if not sheet.rows:
        raise InputError(f"{sheet.source} has a header but no rows.")
    sheet.check_names_differ()


def input_keys(names: Sequence[str]) -> list[str]:
    """Distinct names that a SavedModel accepts for its inputs."""
    keys: list[str] = []
    for name in names:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        key = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")
        key = key if key[:1].isalpha() else f"column_{key}".strip("_")
        while key in keys:
            key += "_"
        keys.append(key)
    return keys


def _label_column(sheet: Sheet, named: str | None, published: Published | None) -> int:
    if named is not None:
        return sheet.require(named)
    if published:
        return published.label
    found = {sheet.find(name) for name in ("label", "class")} - {None}
    if len(found) == 1 and (column := found.pop()) is not None:
        return column
    raise InputError(
        f"name the label column of {sheet.source} with --label. "
        f"Its columns are {some_of(sheet.header, 40)}."
    )


def _is_id(sheet: Sheet, column: int) -> bool:
    name = name_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", sheet.header[column]))
    if _PATIENT.fullmatch(name) or _ID.fullmatch(name):
        return True
    cells = [cell for cell in sheet.cells(column) if not is_missing(cell)]
    if len(cells) < 20 or not all(cell.isdecimal() for cell in cells):
        return False
    values = [int(cell) for cell in cells]
    counts_up = all(after - before in (0, 1) for before, after in pairwise(values))
    distinct = len(set(values)) / len(values)
    # Long whole numbers that hardly repeat, or that stand first, are record numbers.
    is_code = sorted(map(len, cells))[len(cells) // 2] >= 5 and distinct > (0.98 if column else 0.1)
    return is_code or (column == 0 and distinct == 1) or (counts_up and distinct > 0.9)


def _patient_column(sheet: Sheet, ids: list[int]) -> int | None:
    """Of the id columns, the patient's: by its name, or else the one that groups the most rows."""
    named = [column for column in ids if _PATIENT.fullmatch(name_key(sheet.header[column]))]
    distinct = {column: len(set(sheet.cells(column))) for column in named or ids}
    # An id with a handful of values names a hospital or a scanner.
    usable = [column for column in distinct if named or distinct[column] > 10]
    return min(usable, key=distinct.__getitem__, default=None)


def _mostly_numbers(cells: list[str]) -> bool:
    numbers = {cell for cell in set(cells) if is_number(cell)}
    return 2 * sum(cell in numbers for cell in cells) > len(cells)


def _flaw(present: list[str], rows: int, numeric: bool) -> str | None:
    if 2 * len(present) < rows:
        return "most of its values are missing"
    levels = len({cell.casefold() for cell in present})
    if not numeric and levels > min(MOST_CATEGORIES, max(10, rows / 2)):
        return f"it holds {levels:,} different texts, like an id or a note"
    return None
