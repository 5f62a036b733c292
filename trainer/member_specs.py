"""What a Trainer is asked to make. Importing it does not start TensorFlow."""

from dataclasses import dataclass
from typing import Any, Literal

MOST_MEMBERS = 20

Features = Literal["last", "middle"]


@dataclass(frozen=True)
class ImageMember:
    name: str
    backbone: str
    head: str
    """`dense`, `finetune`, or an SVM kernel."""
    features: Features
    shape: list[int]
    """The rows and columns of its images."""
    own: dict[str, Any] | None = None
    """The settings of a user's own extractor."""


@dataclass(frozen=True)
class TableMember:
    name: str
    learner: str
    """An SVM kernel, `logistic` or `forest`."""
    tuner: str | None = None
