"""Read a sheet's cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from histovote.errors import InputError
from histovote.ingest.sheets import Sheet

MISSING = {"", "?", "na", "n/a", "nan", "null", "#n/a", "-", "--", "\u2013", "\u2014", "."}

_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3})|\s(?=%)")
_GRAMMARS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}(\{group}\d{{3}})+|(?=\{mark}\d))(\{mark}\d*)?([eE][+-]?\d+)?%?"
    )
    for mark, group in [(".", ","), (",", ".")]
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def is_number(cell: str) -> bool:
    return _value(cell, ".") is not None or _value(cell, ",") is not None


def read_numbers(sheet: Sheet, columns: Sequence[int]) -> NDArray[np.float64]:
    """(rows, columns), with NaN for a missing value. Any other text is an error."""
    mark = _decimal_mark(sheet, columns)
    numbers = np.full((len(sheet.rows), len(columns)), np.nan)
    for position, column in enumerate(columns):
        cells = sheet.cells(column)
        values = {cell: np.nan if is_missing(cell) else _value(cell, mark) for cell in set(cells)}
        for row, cell in enumerate(cells):
            value = values[cell]
            if value is None:
                problem = (
                    "has another decimal mark than the rest"
                    if is_number(cell)
                    else "is not a number"
                )
                raise InputError(f"{sheet.place(row, column)}: {cell!r} {problem}. Correct it.")
            if abs(value) > np.finfo(np.float32).max:
                raise InputError(f"{sheet.place(row, column)}: {cell!r} is too large.")
            numbers[row, position] = value
    return numbers


def _value(cell: str, mark: str) -> float | None:
    text = _SPACES.sub("", cell.replace("\u2212", "-"))
    if not _GRAMMARS[mark].fullmatch(text):
        return None
    plain = text.replace("," if mark == "." else ".", "").replace(",", ".")
    return float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)


def _decimal_mark(sheet: Sheet, columns: Sequence[int]) -> str:
    """The mark that most cells can only be read with. 1,234 on its own is refused."""
    marked = {
        row[column]: (index, column)
        for index, row in reversed(list(enumerate(sheet.rows)))
        for column in columns
        if "," in row[column] or "." in row[column]
    }
    if not any("," in cell for cell in marked):
        return "."
    readable = {mark: {cell for cell in marked if _value(cell, mark) is not None} for mark in ".,"}
    point, comma = len(readable["."] - readable[","]), len(readable[","] - readable["."])
    if not point and not comma and readable["."]:
        cell = min(readable["."], key=marked.__getitem__)
        raise InputError(
            f"{sheet.place(*marked[cell])}: in {cell!r}, the mark may stand for decimals or for "
            "thousands. Save the numbers with a decimal point and no thousands separator."
        )
    return "," if comma > point else "."
