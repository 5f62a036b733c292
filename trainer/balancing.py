"""Even out the classes: with flipped and turned views, or with weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

VIEWS = 8
ORIGINAL = 0


def view_of(pixels: NDArray[Any], view: int) -> NDArray[Any]:
    """One of the eight flips and quarter turns of (rows, columns, channels)."""
    flipped = pixels[:: -1 if view & 1 else 1, :: -1 if view & 2 else 1]
    # An oblong keeps its shape, so it has only four.
    return flipped.swapaxes(0, 1) if view & 4 and pixels.shape[0] == pixels.shape[1] else flipped


def balanced_views(
    images: NDArray[np.integer], labels: NDArray[np.integer], digests: Sequence[str]
) -> list[tuple[int, int]]:
    """(image, view) pairs for the chosen `images`, with as many of each class as of the largest.

    Which views an image gets depends on its digest alone, so the folds mostly need the same ones.
    """
    pairs = [(image, ORIGINAL) for image in images.tolist()]
    largest = np.bincount(labels[images]).max()
    for label in np.unique(labels[images]):
        own = sorted(images[labels[images] == label].tolist(), key=digests.__getitem__)
        for extra in range(largest - len(own)):
            lap, position = divmod(extra, len(own))
            image = own[position]
            pairs.append((image, 1 + (int(digests[image][-4:], 16) + lap) % (VIEWS - 1)))
    return pairs


def patient_weights(labels: NDArray[np.integer], patients: NDArray[np.str_]) -> NDArray[np.float64]:
    """Weights with a mean of 1 that give each class, and each patient within it, an equal say."""
    _, patient_of = np.unique(patients, return_inverse=True)
    weights = 1 / np.bincount(patient_of)[patient_of]
    weights /= np.bincount(labels, weights)[labels]
    return weights / weights.mean()
