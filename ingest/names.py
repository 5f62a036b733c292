"""Patterns in the names of images and magnifications."""

import re

MAGNIFICATION = "^[xX\u00d7]? ?0*([0-9]+)(?:[.,]0*)? ?[xX\u00d7]?$"
"""How people write a magnification. Python and the served graph share this pattern."""

_BREAKHIS = re.compile(
    r"SOB_(?P<label>[BM])_(?P<subtype>[A-Z]{1,2})[-_](?P<year>\d\d)-(?P<case>\d+)(?P<slide>[A-Z]*)"
    r"-(?P<power>\d+)-\d+",
    re.IGNORECASE,
)


def match_breakhis(path: str) -> re.Match[str] | None:
    return _BREAKHIS.search(path.rpartition("/")[2])


def identity(path: str) -> str:
    """What names an image in every layout: its BreakHis name if it has one, or else its path."""
    match = match_breakhis(path)
    return match[0].upper() if match else path


def normal_magnification(text: str) -> str:
    """40, 40x and X40 are all 40X."""
    return re.sub(MAGNIFICATION, r"\1X", text.strip())
