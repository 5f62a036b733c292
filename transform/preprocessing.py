"""The one graph that prepares an image, for training and for serving."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from histovote.transform.clahe import clahe

PASSED_ON = ("label", "fold", "groups", "digest", "patient")
_LUMA = [0.299, 0.587, 0.114]


def pixels_key(shape: Sequence[int]) -> str:
    return f"pixels_{shape[0]}x{shape[1]}"


def preprocessing_fn(
    inputs: Mapping[str, tf.Tensor], custom_config: Mapping[str, Any]
) -> dict[str, tf.Tensor]:
    """Add each image's prepared pixels as a serialised uint8 tensor, for each of `shapes`."""
    shapes, use_clahe = custom_config["shapes"], custom_config["clahe"]
    serialised = tf.map_fn(
        lambda encoded: list(map(tf.io.serialize_tensor, prepare(encoded, shapes, use_clahe))),
        tf.reshape(inputs["image"], [-1]),
        fn_output_signature=[tf.TensorSpec([], tf.string)] * len(shapes),
        parallel_iterations=8,
    )
    outputs = {pixels_key(shape): one for shape, one in zip(shapes, serialised, strict=True)}
    return outputs | {key: inputs[key] for key in PASSED_ON}


def prepare(
    encoded: tf.Tensor, shapes: Sequence[Sequence[int]], use_clahe: bool = True
) -> list[tf.Tensor]:
    """PNG or JPEG bytes -> uint8 (rows, columns, 3) for each shape."""
    pixels = normalise(decode(encoded))
    pixels = equalise(pixels) if use_clahe else pixels
    return [tf.cast(resize(pixels, shape) + 0.5, tf.uint8) for shape in shapes]


def decode(encoded: tf.Tensor) -> tf.Tensor:
    # The op reads PNG too. The accurate method gives a JPEG the pixels that other programs see.
    return tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")


def normalise(pixels: tf.Tensor) -> tf.Tensor:
    """Stretch uint8 levels to float32 from 0 to 255. A blank image stays as it is."""
    low, high = (tf.cast(extreme(pixels), tf.float32) for extreme in (tf.reduce_min, tf.reduce_max))
    low, span = tf.where(high > low, low, 0.0), tf.where(high > low, high - low, 255.0)
    return (tf.cast(pixels, tf.float32) - low) * (255 / span)


def equalise(pixels: tf.Tensor) -> tf.Tensor:
    """Apply CLAHE to the luma of (rows, columns, 3), leaving the colour differences alone."""
    luma = tf.tensordot(pixels, _LUMA, axes=1)
    change = clahe(tf.cast(luma + 0.5, tf.int32)) - luma
    return tf.clip_by_value(pixels + change[..., None], 0, 255)


def resize(pixels: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Average areas to shrink, and interpolate to enlarge."""
    excess = tf.shape(pixels)[:2] - shape
    return tf.cond(
        tf.reduce_any(excess > 0) & tf.reduce_all(excess >= 0),
        lambda: tf.image.resize(pixels, shape, "area"),
        lambda: tf.cond(
            tf.reduce_any(excess > 0),
            lambda: tf.image.resize(pixels, shape, antialias=True),
            lambda: tf.image.resize(pixels, shape),
        ),
    )


def parse_pixels(serialised: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    return tf.ensure_shape(tf.io.parse_tensor(serialised, tf.uint8), [*shape, 3])
