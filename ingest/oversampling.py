"""Balance a table's classes with SMOTE."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = dict[str, NDArray[Any]]
"""A table by column: float32 for numbers, and text for categories."""

MOST_TRAINING_ROWS = 20_000
"""An SVM's kernel matrix grows with the square of its rows."""


def take(values: Values, rows: NDArray[Any] | slice) -> Values:
    return {key: column[rows] for key, column in values.items()}


def oversample(values: Values, labels: NDArray[Any], seed: int) -> tuple[Values, NDArray[Any]]:
    """The rows, followed by synthetic ones that top up the smaller classes."""
    from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC

    counts = Counter(labels.tolist())
    wanted = {label: max(counts.values()) - count for label, count in counts.items() if count > 1}
    share = min(1, max(MOST_TRAINING_ROWS - len(labels), 0) / max(sum(wanted.values()), 1))
    targets = {
        label: counts[label] + int(more * share)
        for label, more in wanted.items()
        if more * share >= 1
    }
    if not targets:
        return values, labels

    keys = sorted(values)
    levels = {key: np.unique(values[key]) for key in keys if values[key].dtype.kind != "f"}
    # Neighbours are sought on scaled numbers, or the largest column would decide alone.
    spans = {key: float(np.ptp(values[key])) or 1.0 for key in keys if key not in levels}
    matrix = np.column_stack(
        [
            np.searchsorted(levels[key], values[key])
            if key in levels
            else values[key].astype(float) / spans[key]
            for key in keys
        ]
    )
    neighbours = min(5, *(counts[label] - 1 for label in targets))
    shared = {"sampling_strategy": targets, "k_neighbors": neighbours, "random_state": seed}
    if levels and spans:
        sampler = SMOTENC([keys.index(key) for key in levels], **shared)
    else:
        sampler = SMOTEN(**shared) if levels else SMOTE(**shared)
    matrix, all_labels = sampler.fit_resample(matrix, labels)
    added = dict(zip(keys, matrix[len(labels) :].T, strict=True))
    synthetic = {key: levels[key][added[key].astype(int)] for key in levels}
    synthetic |= {key: (added[key] * spans[key]).astype(np.float32) for key in spans}
    return {key: np.concatenate([values[key], synthetic[key]]) for key in values}, all_labels
