"""Top up the smaller classes with flipped and turned views of their images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

VIEWS = 8
ORIGINAL = 0


def view_of(pixels: NDArray[Any], view: int) -> NDArray[Any]:
    """One of the eight flips and quarter turns of (rows, columns, channels)."""
    return np.rot90(pixels[:, ::-1] if view >= 4 else pixels, view % 4)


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
