"""What a BreakHis file name, and the folders above it, say about an image."""

from collections import Counter
from collections.abc import Sequence

from histovote.errors import InputError, some_of
from histovote.ingest.dataset import Record
from histovote.ingest.names import match_breakhis

SUBTYPES = {
    "A": ("benign", "adenosis"),
    "F": ("benign", "fibroadenoma"),
    "PT": ("benign", "phyllodes_tumor"),
    "TA": ("benign", "tubular_adenoma"),
    "DC": ("malignant", "ductal_carcinoma"),
    "LC": ("malignant", "lobular_carcinoma"),
    "MC": ("malignant", "mucinous_carcinoma"),
    "PC": ("malignant", "papillary_carcinoma"),
}
_LABELS = {"B": "benign", "M": "malignant"}
_FOLDER_LABELS = {
    **{label: label for label in _LABELS.values()},
    **{subtype: label for label, subtype in SUBTYPES.values()},
    **{f"sob_{letter.lower()}": label for letter, label in _LABELS.items()},
}


def parse_name(path: str) -> Record | None:
    """The record of an image with a BreakHis name, or None."""
    match = match_breakhis(path)
    if match is None:
        return None
    code = match["subtype"].upper()
    return Record(
        path,
        label=_LABELS[match["label"].upper()],
        # Slides 22549AB and 22549CD are probably one person, so the letters are left out.
        patient=f"{match['year']}-{match['case']}",
        magnification=f"{match['power']}X",
        subtype=SUBTYPES[code][1] if code in SUBTYPES else code,
    )


def check_folders(records: Sequence[Record]) -> None:
    """Refuse images whose folder gives them another label than their name does."""
    numbered = Counter(
        (folder, record.label)
        for record in records
        for folder in record.path.split("/")[-2:-1]
        if folder in ("0", "1")
    )
    # Either number may stand for either class: a folder means what most of its images say.
    meanings = _FOLDER_LABELS | {
        folder: label for (folder, label), _ in numbered.most_common()[::-1]
    }

    def folder_label(record: Record) -> str:
        for folder in record.path.lower().split("/")[-2::-1]:
            if label := meanings.get(folder.replace(" ", "_")) or meanings.get(folder[:5]):
                return label
        return record.label

    if wrong := [record.path for record in records if folder_label(record) != record.label]:
        raise InputError(
            f"the folder and the file name disagree on the label of {some_of(wrong)}. "
            "Move or rename these files."
        )
