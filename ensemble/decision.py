"""From an ensemble's probabilities to its answer: calibration, a threshold, and "uncertain"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNCERTAIN = "uncertain"

# Keeps a unanimous vote from claiming certainty.
_SMOOTHING = 0.01
_TEMPERATURES = np.geomspace(0.25, 25, 101)
_ROUNDING = 1e-5


@dataclass(frozen=True)
class DecisionOptions:
    calibrate: bool = False
    target_sensitivity: float | None = None
    answer_accuracy: float | None = None


@dataclass
class Decision:
    """Its arithmetic serves NumPy and TensorFlow alike."""

    class_weights: list[float]
    temperature: float | None = None
    least_confidence: float = 0.0

    def calibrated(self, probabilities: Any) -> Any:
        """(examples, classes) -> the same. The most probable class stays so."""
        if self.temperature is None:
            return probabilities
        return _normalised((probabilities + _SMOOTHING) ** (1 / self.temperature))

    def scores(self, calibrated: Any) -> Any:
        """The highest is the answer, and its value the confidence."""
        return _normalised(calibrated * np.array(self.class_weights, np.float32))


def fit_decision(
    probabilities: NDArray[np.floating],
    labels: NDArray[np.integer],
    positive: int | None,
    options: DecisionOptions,
) -> Decision:
    """Fit on out-of-fold probabilities: (examples, classes)."""
    decision = Decision([1.0] * probabilities.shape[1])
    if options.calibrate:
        decision.temperature = _best_temperature(probabilities, labels)
    calibrated = decision.calibrated(probabilities)
    if options.target_sensitivity is not None and positive is not None:
        own = calibrated[labels == positive]
        needed = np.delete(own, positive, axis=1).max(axis=1) / np.maximum(own[:, positive], 1e-12)
        weight = np.quantile(needed, options.target_sensitivity, method="inverted_cdf")
        decision.class_weights[positive] = max(float(weight), 1e-12) * (1 + _ROUNDING)
    if options.answer_accuracy is not None:
        decision.least_confidence = _least_confidence(
            decision.scores(calibrated), labels, options.answer_accuracy
        )
    return decision


def _best_temperature(probabilities: NDArray[np.floating], labels: NDArray[np.integer]) -> float:
    """By log loss with classes weighted equally, as they are in training."""
    weights = 1 / np.bincount(labels)[labels]
    # Without Platt's soft targets, flawless folds would make every later mistake certain.
    classes, doubt = probabilities.shape[1], 1 / (len(labels) + 2)
    targets = np.eye(classes)[labels] * (1 - doubt) + doubt / classes

    def loss(temperature: float) -> float:
        return -weights @ np.sum(
            targets * np.log(Decision([], temperature).calibrated(probabilities)), axis=1
        )

    return float(min(_TEMPERATURES, key=loss))


def _least_confidence(
    scores: NDArray[np.floating], labels: NDArray[np.integer], accuracy: float
) -> float:
    """The lowest at which the answered examples are that accurate. Above 1 if there is none."""
    levels, level_of = np.unique(-scores.max(axis=1), return_inverse=True)
    right = np.bincount(level_of, scores.argmax(axis=1) == labels).cumsum()
    enough = np.flatnonzero(right >= accuracy * np.bincount(level_of).cumsum())
    if not len(enough):
        return 2.0
    return 0.0 if enough[-1] == len(levels) - 1 else float(-levels[enough[-1]] - _ROUNDING)


def _normalised(values: Any) -> Any:
    return values / (values @ np.ones((values.shape[1], 1), np.float32))
