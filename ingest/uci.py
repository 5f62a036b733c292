"""Recognise the four UCI breast-cancer tables by their content."""

from dataclasses import dataclass

from histovote.ingest.numbers import is_missing, is_number
from histovote.ingest.sheets import Sheet

_NUCLEI = (
    "radius texture perimeter area smoothness compactness concavity concave_points symmetry "
    "fractal_dimension"
)
NUCLEUS_COLUMNS = [f"{name}_{kind}" for kind in ("mean", "se", "worst") for name in _NUCLEI.split()]
_CYTOLOGY = (
    "clump_thickness cell_size_uniformity cell_shape_uniformity marginal_adhesion "
    "single_epithelial_cell_size bare_nuclei bland_chromatin normal_nucleoli mitoses"
)
_CLINICAL = "age menopause tumor_size inv_nodes node_caps deg_malig breast breast_quad irradiat"


@dataclass(frozen=True)
class Published:
    name: str
    header: list[str]
    label: int
    classes: set[str]
    id: int | None = 0
    outcome: int | None = None
    """A column that is only known once the outcome is."""
    nominal: bool = False
    oversampled: bool = False
    """Whether the published figures come from a table balanced by SMOTE."""


_RECURRENCE = {"no-recurrence-events", "recurrence-events"}
_PUBLISHED = [
    Published("WDBC", ["id", "diagnosis", *NUCLEUS_COLUMNS], 1, {"b", "m"}),
    Published("Wisconsin", ["id", *_CYTOLOGY.split(), "class"], 10, {"2", "4"}),
    Published(
        "WPBC",
        ["id", "outcome", "time", *NUCLEUS_COLUMNS, "tumor_size", "lymph_node_status"],
        1,
        {"n", "r"},
        outcome=2,
        oversampled=True,
    ),
    Published("BCD", ["class", *_CLINICAL.split()], 0, _RECURRENCE, None, None, True, True),
    # Weka's copy has the class last.
    Published("BCD", [*_CLINICAL.split(), "class"], 9, _RECURRENCE, None, None, True, True),
]


def recognise(sheet: Sheet) -> Published | None:
    """Which table this is, if any. One that has no header is given its column names."""
    for table in _PUBLISHED:
        if len(sheet.header) != len(table.header):
            continue
        headless = _fits(table, sheet.header)
        fitting = headless + sum(_fits(table, row) for row in sheet.rows)
        # A few slips should be reported by their line, not hide what the table is.
        if fitting > 0.9 * (headless + len(sheet.rows)):
            if headless:
                sheet.rows.insert(0, sheet.header)
                sheet.lines.insert(0, sheet.header_line)
                sheet.header = list(table.header)
            return table
    return None


def _fits(table: Published, row: list[str]) -> bool:
    if row[table.label].casefold() not in table.classes:
        return False
    if table.name == "Wisconsin":
        return all(is_missing(cell) or (cell.isdecimal() and int(cell) <= 10) for cell in row[1:])
    return table.nominal or all(is_missing(cell) or is_number(cell) for cell in row[2:6])
