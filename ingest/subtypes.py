"""Make BreakHis's tumour types the classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from histovote.errors import InputError
from histovote.ingest.dataset import Record, Skipped
from histovote.ingest.names import match_breakhis
from histovote.ingest.splitting import SplitOptions


def by_subtype(
    records: Sequence[Record],
    with_copies: Sequence[Record],
    splitting: SplitOptions,
    skipped: list[Skipped],
) -> list[Record]:
    """The records that can be used, relabelled. The others are added to `skipped`."""
    if not all(record.subtype for record in records):
        raise InputError(
            "--target subtype needs BreakHis file names. Other data can use its types as classes."
        )
    types_of_slide, cases_of_type = defaultdict(set), defaultdict(set)
    for record in with_copies:
        types_of_slide[_slide(record)].add(record.subtype)
    for record in records:
        if len(types_of_slide[_slide(record)]) == 1:
            cases_of_type[record.subtype].add(
                record.patient if splitting.protocol == "patient" else record.path
            )
    kept = []
    for record in records:
        cases, needed = len(cases_of_type[record.subtype]), splitting.folds + 1
        if len(types := types_of_slide[_slide(record)]) > 1:
            skipped.append(
                Skipped(record.path, f"its slide is filed as {' and '.join(sorted(types))}")
            )
        elif cases < needed:
            skipped.append(
                Skipped(
                    record.path,
                    f"{record.subtype} has {cases} of the {needed} cases that the folds need",
                )
            )
        else:
            kept.append(replace(record, label=record.subtype))
    if len({record.label for record in kept}) < 2:
        raise InputError(
            f"fewer than two tumour types have the {splitting.folds + 1} cases that the "
            "folds need. Set fewer folds."
        )
    return kept


def _slide(record: Record) -> str:
    match = match_breakhis(record.path)
    return record.patient + (match["slide"].upper() if match else "")
