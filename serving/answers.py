"""Turn users' files into a model's inputs, and its outputs into answers. Needs no TensorFlow."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histovote.ensemble.decision import UNCERTAIN, Decision
from histovote.errors import InputError
from histovote.ingest.dataset import POOLED
from histovote.ingest.names import normal_magnification
from histovote.ingest.pictures import servable_bytes
from histovote.serving.versions import ModelInfo


@dataclass
class Answer:
    input: str
    prediction: str
    probabilities: dict[str, float]
    votes: dict[str, dict[str, float]] = field(default_factory=dict)
    """The probabilities that each member of the ensemble gave."""


def check_magnification(info: ModelInfo, magnification: str) -> str:
    """The group that serves it."""
    name = normal_magnification(magnification)
    if not info.serves(name):
        problem = (
            f"the model does not know the magnification {name}"
            if name
            else "its magnification is unknown"
        )
        raise InputError(f"{problem}. Name one of {', '.join(info.selected)}")
    return name if name in info.selected else POOLED


def image_inputs(info: ModelInfo, encoded: bytes, magnification: str) -> dict[str, NDArray[Any]]:
    """A batch of one checked image."""
    values = {
        "image": servable_bytes(encoded),
        "magnification": check_magnification(info, magnification),
    }
    return {key: np.array([value], dtype=object) for key, value in values.items()}


def answers(
    info: ModelInfo, names: Sequence[str], outputs: Mapping[str, NDArray[Any]]
) -> Iterator[Answer]:
    def by_class(probabilities: NDArray[np.floating]) -> dict[str, float]:
        return dict(zip(info.classes, probabilities.tolist(), strict=True))

    for index, name in enumerate(names):
        # A member outside the example's ensemble gives zeros.
        votes = {
            member: by_class(own)
            for member, own in zip(info.members, outputs["votes"][index], strict=True)
            if own.any()
        }
        yield Answer(
            name,
            outputs["prediction"][index].decode(),
            by_class(outputs["probabilities"][index]),
            votes,
        )


def verdict(
    info: ModelInfo, name: str, case: Sequence[Answer], magnifications: Sequence[str]
) -> Answer:
    """One answer for several images: their mean, decided as its commonest group would."""
    means = np.mean([list(one.probabilities.values()) for one in case], axis=0)
    group = statistics.mode(check_magnification(info, one) for one in magnifications)
    decision = Decision(**info.selected[group]["decision"])
    [scores] = decision.scores(means[None])
    prediction = (
        info.classes[scores.argmax()] if scores.max() >= decision.least_confidence else UNCERTAIN
    )
    return Answer(name, prediction, dict(zip(info.classes, means.tolist(), strict=True)))
