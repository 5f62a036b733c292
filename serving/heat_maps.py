"""Draw the regions that drove a prediction over the image."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_LONGEST_SIDE = 700
# Green and yellow appear nowhere in H&E.
_WEAK, _STRONG = np.array([0, 190, 120]), np.array([255, 235, 0])
_MOST_OPAQUE = 0.7


def draw(
    inputs: Mapping[str, NDArray[Any]], outputs: Mapping[str, NDArray[Any]]
) -> tuple[Image.Image, Image.Image]:
    """From the model's inputs and outputs for one image: a preview, and that with its heat map."""
    picture = Image.open(io.BytesIO(inputs["image"][0]))
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return picture, _overlay(picture, outputs["heat_map"][0], outputs["probabilities"][0])


def _overlay(
    picture: Image.Image, heat_map: NDArray[np.float32], probabilities: NDArray[np.float32]
) -> Image.Image:
    """Tint the evidence for the most probable class. `heat_map` is (rows, columns, classes)."""
    evidence = np.ascontiguousarray(heat_map[..., probabilities.argmax()])
    enlarged = np.asarray(Image.fromarray(evidence).resize(picture.size, Image.Resampling.BICUBIC))
    strength = (enlarged.clip(min=0) / max(enlarged.max(), 1e-12))[..., None]
    tint, opacity = _WEAK + (_STRONG - _WEAK) * strength, _MOST_OPAQUE * strength
    return Image.fromarray((np.asarray(picture) * (1 - opacity) + tint * opacity).astype(np.uint8))
