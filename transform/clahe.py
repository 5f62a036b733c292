"""Contrast-limited adaptive histogram equalisation, as OpenCV computes it."""

import tensorflow as tf

CLIP_LIMIT = 2.0
TILES = 8
_LEVELS = 256


def clahe(channel: tf.Tensor) -> tf.Tensor:
    """int32 levels (rows, columns), 0 to 255 -> whole float32 levels of the same shape."""
    shape = tf.shape(channel)
    # If the tiles do not divide one side, OpenCV pads both, even by a whole tile.
    padding = tf.where(tf.reduce_any(shape % TILES > 0), TILES - shape % TILES, 0)
    padded = tf.pad(channel, [[0, padding[0]], [0, padding[1]]], mode="REFLECT")
    tile = (shape + padding) // TILES
    tables = tf.reshape(_lookup_tables(padded, tile), [TILES, TILES, _LEVELS])

    # A pixel lies between four tile centres. Gathering is slow, so it gets their four levels
    # at once, packed into one integer.
    before, after = [0, *range(TILES)], [*range(TILES), TILES - 1]
    corners = [(rows, columns) for rows in (before, after) for columns in (before, after)]
    packed = tf.add_n(
        [
            tf.bitwise.left_shift(tf.gather(tf.gather(tables, rows), columns, axis=1), 8 * byte)
            for byte, (rows, columns) in enumerate(corners)
        ]
    )
    row_cell, down = _cells(shape[0], tile[0])
    column_cell, across = _cells(shape[1], tile[1])
    entry = channel + (row_cell * (TILES + 1) * _LEVELS)[:, None] + column_cell * _LEVELS
    levels = tf.gather(tf.reshape(packed, [-1]), entry)
    top_left, top_right, bottom_left, bottom_right = (
        tf.cast(tf.bitwise.bitwise_and(tf.bitwise.right_shift(levels, 8 * byte), 255), tf.float32)
        for byte in range(4)
    )
    top = top_left + (top_right - top_left) * across
    bottom = bottom_left + (bottom_right - bottom_left) * across
    return tf.math.rint(top + (bottom - top) * down[:, None])


def _lookup_tables(padded: tf.Tensor, tile: tf.Tensor) -> tf.Tensor:
    """Each tile's map from old to new level: (tiles, levels)."""
    area = tile[0] * tile[1]
    by_tile = tf.transpose(tf.reshape(padded, [TILES, tile[0], TILES, tile[1]]), [0, 2, 1, 3])
    histograms = tf.raw_ops.DenseBincount(
        input=tf.reshape(by_tile, [TILES * TILES, area]),
        size=_LEVELS,
        weights=tf.zeros([0], tf.int32),
    )
    limit = tf.maximum(tf.cast(CLIP_LIMIT * tf.cast(area, tf.float32) / _LEVELS, tf.int32), 1)
    clipped = tf.minimum(histograms, limit)
    excess = area - tf.reduce_sum(clipped, axis=1, keepdims=True)
    # The excess is shared equally, and what is left over goes to evenly spaced levels.
    left_over, level = excess % _LEVELS, tf.range(_LEVELS)
    spacing = _LEVELS // tf.maximum(left_over, 1)
    gets_one = (level % spacing == 0) & (level // spacing < left_over)
    cumulative = tf.cumsum(clipped + excess // _LEVELS + tf.cast(gets_one, tf.int32), axis=1)
    scale = (_LEVELS - 1) / tf.cast(area, tf.float32)
    return tf.cast(tf.math.rint(tf.cast(cumulative, tf.float32) * scale), tf.int32)


def _cells(length: tf.Tensor, tile: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Along one axis: how many tile centres each pixel has passed, and its way to the next."""
    position = tf.cast(tf.range(length), tf.float32) / tf.cast(tile, tf.float32) + 0.5
    cell = tf.floor(position)
    return tf.cast(cell, tf.int32), position - cell
