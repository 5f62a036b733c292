"""What a run is about to use: the examples, their sides of the split, and what was left out."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from histovote.errors import InputError, some_of
from histovote.ingest.names import identity

HELD_OUT = -1
"""The fold of a held-out example."""
POOLED = "all"
"""The group that is trained on every example, whatever its magnification."""
Protocol = Literal["patient", "paper"]

_USUALLY_POSITIVE = {"malignant", "m", "1", "yes", "true", "positive", "idc", "tumor", "cancer"}


@dataclass
class Record:
    path: str
    """An image's path within the data, or `line N` of a table."""
    label: str
    patient: str = ""
    magnification: str = ""
    subtype: str = ""
    digest: str = ""
    """Identifies the pixels, or the row's values."""
    fold: int = HELD_OUT


@dataclass
class Skipped:
    path: str
    reason: str


@dataclass
class Column:
    name: str
    key: str
    """The name of the served model's input."""
    levels: list[str] | None = None
    """The categories of a nominal column. None for numbers."""


@dataclass
class Dataset:
    kind: Literal["images", "table"]
    protocol: Protocol
    records: list[Record]
    groups: list[str]
    positive: str | None
    skipped: list[Skipped] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    dropped_columns: dict[str, str] = field(default_factory=dict)
    """Why each column that is no feature was left out."""
    label_column: str = ""

    @property
    def classes(self) -> list[str]:
        return sorted({record.label for record in self.records})

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def units(self) -> list[str]:
        """For each record, what the split keeps together, named so as to outlast added data."""
        if self.protocol == "patient":
            # A table may name no patients. Its equal rows then stay together.
            return [record.patient.casefold() or record.digest for record in self.records]
        if self.kind == "images":
            return [identity(record.path) for record in self.records]
        seen: Counter[str] = Counter()
        units = []
        for record in self.records:
            seen[record.digest] += 1
            units.append(f"{record.digest} {seen[record.digest]}")
        return units

    def group_serving(self, magnification: str) -> str:
        return magnification if magnification in self.groups else POOLED

    def groups_trained_on(self, magnification: str) -> list[str]:
        return [group for group in self.groups if group in (magnification, POOLED)]

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "records": [vars(record) for record in self.records],
            "skipped": [vars(skipped) for skipped in self.skipped],
            "columns": [asdict(column) for column in self.columns],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Dataset":
        lists = {"records": Record, "skipped": Skipped, "columns": Column}
        parts: dict[str, Any] = {
            key: [kind(**item) for item in saved[key]] for key, kind in lists.items()
        }
        return cls(**(saved | parts))

    def summary(self) -> dict[str, Any]:
        """The counts that `inspect` prints and `results.json` keeps."""
        magnifications = sorted({record.magnification for record in self.records} - {""}, key=power)
        images = Counter(record.magnification for record in self.records)
        sides = sorted({record.fold for record in self.records})
        table = {
            "rows": len(self.records),
            "label": self.label_column,
            "columns": [column.name for column in self.columns],
            "dropped_columns": self.dropped_columns,
        }
        return {
            **({"images": len(self.records)} if self.kind == "images" else table),
            **_counts(self.records, self.classes),
            "magnifications": {name: images[name] for name in magnifications},
            "by_magnification": {
                name: _counts(
                    [one for one in self.records if one.magnification == name], self.classes
                )
                for name in magnifications
            },
            "by_patient": dict(
                sorted(Counter(one.patient for one in self.records if one.patient).items())
            ),
            "splits": {
                split_name(fold): _counts(
                    [one for one in self.records if one.fold == fold], self.classes
                )
                for fold in sides
            },
            "groups": self.groups,
            "positive": self.positive,
            "skipped": [vars(skipped) for skipped in self.skipped],
        }


def split_name(fold: int) -> str:
    return "test" if fold == HELD_OUT else str(fold + 1)


def power(magnification: str) -> tuple[int, str]:
    """Sorts 40X before 100X."""
    return len(magnification), magnification


def positive_class(classes: list[str], named: str | None) -> str | None:
    """The class to detect. Of two, the malignant one, or else the second."""
    if named is not None:
        for name in classes:
            if name.casefold() == named.strip().casefold():
                return name
        raise InputError(f"the positive class {named!r} is not one of {some_of(classes)}.")
    if len(classes) != 2:
        return None
    return next((name for name in classes if name.casefold() in _USUALLY_POSITIVE), classes[1])


def one_spelling(names: list[str]) -> list[str]:
    """Give names that differ only in letter case their commonest spelling."""
    spellings: dict[str, str] = {}
    for name, _ in sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(name.casefold(), name)
    return [spellings[name.casefold()] for name in names]


def _counts(records: list[Record], classes: list[str]) -> dict[str, Any]:
    examples = Counter(record.label for record in records)
    patients = Counter(
        label for label, patient in {(r.label, r.patient) for r in records} if patient
    )
    return {
        "patients": len({record.patient for record in records} - {""}),
        "classes": {name: examples[name] for name in classes},
        "patients_by_class": {name: patients[name] for name in classes},
    }
