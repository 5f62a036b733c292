"""Read a CSV, ARFF or xlsx file as rows of text, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from bs4 import UnicodeDammit

from histovote import storage
from histovote.errors import InputError, some_of

EXTENSIONS = (".csv", ".tsv", ".txt", ".xlsx")
MOST_ROWS = 1_000_000
MOST_BYTES = 500_000_000

Row = tuple[int, list[str]]
"""The line number that an editor shows, and the cells."""


@dataclass
class Sheet:
    source: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    header_line: int
    nominal: set[str] = field(default_factory=set)
    """Columns that the file itself declares to be categories."""

    def find(self, *names: str) -> int | None:
        """The first column with one of these names, whatever its letter case and spacing."""
        keys = [name_key(name) for name in self.header]
        for name in names:
            if name in self.header:
                return self.header.index(name)
            if name_key(name) in keys:
                return keys.index(name_key(name))
        return None

    def require(self, *names: str) -> int:
        index = self.find(*names)
        if index is None:
            raise InputError(
                f"{self.source} has no column {names[0]!r}. "
                f"Its columns are {some_of(self.header, 40)}."
            )
        return index

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def place(self, row: int, column: int) -> str:
        return f"{self.source}, line {self.lines[row]}, column {self.header[column]!r}"

    def check_names_differ(self) -> None:
        keys = Counter(name_key(name) for name in self.header if name)
        if twice := [name for name in self.header if keys[name_key(name)] > 1]:
            raise InputError(f"{self.source} has several columns named {twice[0]!r}. Rename them.")


def name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def read_sheet(location: storage.Location, most_rows: int = MOST_ROWS) -> Sheet:
    if not storage.exists(location) or storage.is_folder(location):
        raise InputError(f"{location} is not a file.")
    if storage.size(location) > MOST_BYTES:
        raise InputError(f"{location} is larger than the limit of {MOST_BYTES // 10**6} MB.")
    return parse_sheet(storage.read_bytes(location), str(location), most_rows)


def parse_sheet(content: bytes, source: str, most_rows: int = MOST_ROWS) -> Sheet:
    """The first row as wide as the table is the header: titles and empty rows are passed over."""
    nominal: set[str] = set()
    if content.startswith(b"PK\x03\x04"):
        raw = _xlsx_rows(content, source)
    elif content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old .xls workbook. Save it as .xlsx or CSV.")
    else:
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
        if "\0" in text:
            raise InputError(f"{source} is not a CSV, ARFF or xlsx table.")
        is_arff = re.search(r"^\s*@relation\b", text, re.IGNORECASE | re.MULTILINE)
        raw = _arff_rows(text, source, nominal) if is_arff else _csv_rows(text, source)
    cleaned = ((line, [_clean(cell) for cell in cells]) for line, cells in raw)
    rows = list(islice((row for row in cleaned if any(row[1])), most_rows + 100))
    rows = _from_the_header(rows)
    if len(rows) - 1 > most_rows:
        raise InputError(f"{source} has more than {most_rows:,} rows, which is the limit.")
    if not rows:
        raise InputError(f"{source} is empty.")
    header, *body = _rectangle(rows, source)
    return Sheet(source, header, body, [line for line, _ in rows[1:]], rows[0][0], nominal)


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    risky = text.startswith(("=", "+", "-", "@", "\t", "\r", "'"))
    return f"'{text}" if risky and not re.fullmatch(r"[+-][\d.]*", text) else text


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b")


def _csv_rows(text: str, source: str) -> Iterator[Row]:
    def reader(delimiter: str) -> "csv._reader":  # type: ignore[name-defined]
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)

    def splits_most_rows(delimiter: str) -> bool:
        sample = [row for row in islice(reader(delimiter), 200) if "".join(row).strip()]
        return 2 * sum(len(row) > 1 for row in sample) > len(sample)

    try:
        # A comma comes last, because it is also the decimal mark in files that use another.
        rows = reader(next(filter(splits_most_rows, "\t;|"), ","))
        yield from ((rows.line_num, row) for row in rows if not _is_separator_hint(row))
    except csv.Error as error:
        raise InputError(f"{source} is not valid CSV ({error}). Look for a stray quote.") from error


def _is_separator_hint(row: list[str]) -> bool:
    return bool(row) and row[0].lower() == "sep="


def _xlsx_rows(content: bytes, source: str) -> Iterator[Row]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise InputError(f"{source} is not a readable xlsx workbook ({error}).") from error
    for sheet in book.worksheets:
        # Some programs record the wrong extent.
        sheet.reset_dimensions()
    tables = [
        sheet
        for sheet in book.worksheets
        if any(sum(cell is not None for cell in row) > 1 for row in islice(sheet.values, 100))
    ]
    if len(tables) > 1:
        raise InputError(
            f"{source} has tables on the sheets {some_of(sheet.title for sheet in tables)}. "
            "Save the one to use as a file of its own."
        )
    for line, row in enumerate(tables[0].values if tables else [], start=1):
        yield line, ["" if cell is None else str(cell) for cell in row]


def _arff_rows(text: str, source: str, nominal: set[str]) -> Iterator[Row]:
    import arff

    lines = [line.strip() for line in text.splitlines()]
    # Weka allows a range after a numeric type, and the parser does not.
    numeric = re.compile(r"^(@attribute\s.*\s)(integer|real|numeric)\s*([\[(].*)?$", re.IGNORECASE)
    try:
        table = arff.loads("\n".join(numeric.sub(r"\1STRING", line) for line in lines))
    except arff.ArffException as error:
        raise InputError(f"{source} is not valid ARFF: {error}") from error
    nominal.update(name for name, kind in table["attributes"] if isinstance(kind, list))
    used = [number for number, line in enumerate(lines, start=1) if line and line[0] != "%"]
    numbers = used[len(used) - len(table["data"]) - 1 :]
    yield numbers[0], [name for name, _ in table["attributes"]]
    for number, row in zip(numbers[1:], table["data"], strict=True):
        yield number, ["?" if cell is None else str(cell) for cell in row]


def _from_the_header(rows: list[Row]) -> list[Row]:
    filled = [sum(map(bool, cells)) for _, cells in rows[:200]]
    if not filled:
        return rows
    usual = sorted(filled)[len(filled) // 2] if len(filled) > 6 else max(filled)
    # A table of row names has one empty cell in its header.
    return rows[
        next(
            index for index, count in enumerate(filled) if _is_header(rows[index][1], count, usual)
        ) :
    ]


def _is_header(cells: list[str], filled: int, usual: int) -> bool:
    spans_the_table = any(cells[usual - 1 :]) and filled + 1 >= usual
    return filled >= usual or (filled > 1 and (spans_the_table or filled > max(2, usual / 2)))


def _rectangle(rows: list[Row], source: str) -> list[list[str]]:
    """Rows of one width, without the columns that are empty throughout."""
    header = rows[0][1]
    width = len(header)
    named = max(index for index, name in enumerate(header) if name) + 1
    usual = Counter(len(cells) for _, cells in rows[1:] or rows).most_common(1)[0][0]
    table = []
    for line, cells in rows:
        # A short row is a slip, unless the program that wrote the file trims all of them.
        if any(cells[width:]) or (
            len(cells) < min(named, usual) and not source.lower().endswith(".xlsx")
        ):
            raise InputError(
                f"{source}, line {line}, has {len(cells)} cells where the header has {named}. "
                "Look for a missing cell, a note, or a separator inside a value."
            )
        table.append(cells[:width] + [""] * (width - len(cells)))
    used = [index for index in range(width) if any(row[index] for row in table)]
    return table if len(used) == width else [[row[index] for index in used] for row in table]
