"""Turn a table's columns into numbers from 0 to 1, as the training rows define them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histovote.ingest.oversampling import Values


@dataclass
class Encoding:
    features: list[tuple[str, str | None]]
    """Each output's column, and the category that it marks or None for a number."""
    minimum: list[float]
    scale: list[float]

    def unscaled(self, values: Mapping[str, Any], as_double: Callable[[Any], Any]) -> list[Any]:
        """One vector for each output, in NumPy or TensorFlow."""
        return [
            as_double(values[key] if level is None else values[key] == level)
            for key, level in self.features
        ]

    def encode(self, values: Values) -> NDArray[np.float64]:
        """(rows, features). Values beyond the training rows' range are not clipped."""
        return (np.column_stack(self.unscaled(values, np.float64)) - self.minimum) * self.scale


def fit_encoding(values: Values, levels: Mapping[str, list[str]] | None = None) -> Encoding:
    """A column of two categories becomes one feature, and any other becomes one for each."""
    features: list[tuple[str, str | None]] = []
    for key in sorted(values):
        if values[key].dtype.kind == "f":
            features.append((key, None))
        else:
            own = levels[key] if levels else np.unique(values[key]).tolist()
            features += [(key, level) for level in (own[1:] if len(own) == 2 else own)]
    plain = Encoding(features, [0.0], [1.0]).encode(values)
    spans = np.ptp(plain, axis=0)
    scale = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
    return Encoding(features, plain.min(axis=0).tolist(), scale.tolist())
