"""The steps of a vision transformer. Tokens stay in float32, whatever type the weights have."""

from collections.abc import Callable

import tensorflow as tf

Weight = Callable[[str], tf.Tensor]
"""A step's own weights, by name."""

_HEAD_WIDTH = 64
_EPSILON = 1e-6


def _tokens(patches: tf.Tensor, weight: Weight) -> tf.Tensor:
    """(images, rows, columns, width) -> (images, 1 + rows * columns, width), class token first."""
    _, rows, columns, width = patches.shape
    flat = tf.reshape(tf.cast(patches, tf.float32), [-1, rows * columns, width])
    return tf.pad(flat, [[0, 0], [1, 0], [0, 0]]) + tf.cast(weight("offsets"), tf.float32)


def _block(tokens: tf.Tensor, weight: Weight) -> tf.Tensor:
    _, count, width = tokens.shape

    def dense(inputs: tf.Tensor, name: str) -> tf.Tensor:
        kernel = weight(f"{name}_kernel")
        return tf.nn.bias_add(tf.cast(inputs, kernel.dtype) @ kernel, weight(f"{name}_bias"))

    flat = tf.reshape(tokens, [-1, width])
    normal, by_head = _standardised(flat), [-1, count, width // _HEAD_WIDTH, _HEAD_WIDTH]
    query, key, value = (
        tf.transpose(tf.reshape(dense(normal, name), by_head), [0, 2, 1, 3])
        for name in ("query", "key", "value")
    )
    attended = tf.nn.softmax(tf.matmul(query, key, transpose_b=True)) @ value
    flat += tf.cast(
        dense(tf.reshape(tf.transpose(attended, [0, 2, 1, 3]), [-1, width]), "mix"), tf.float32
    )
    flat += tf.cast(dense(tf.nn.gelu(dense(_standardised(flat), "expand")), "reduce"), tf.float32)
    return tf.reshape(flat, [-1, count, width])


def _layer_norm(tokens: tf.Tensor, weight: Weight) -> tf.Tensor:
    return _standardised(tokens) * tf.cast(weight("gain"), tf.float32) + tf.cast(
        weight("bias"), tf.float32
    )


def _grid(tokens: tf.Tensor, _: Weight, start: int, shape: list[int]) -> tf.Tensor:
    """Some of the tokens as a feature map."""
    return tf.reshape(
        tokens[:, start : start + shape[0] * shape[1]], [-1, *shape, tokens.shape[-1]]
    )


def _standardised(tokens: tf.Tensor) -> tf.Tensor:
    centred = tokens - tf.reduce_mean(tokens, axis=-1, keepdims=True)
    return centred * tf.math.rsqrt(
        tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True) + _EPSILON
    )


TRANSFORMER_STEPS: dict[str, Callable[..., tf.Tensor]] = {
    "tokens": _tokens,
    "transformer_block": _block,
    "layer_norm": _layer_norm,
    "grid": _grid,
}
