"""The served graph for tables: encode raw columns, apply the kernels, and combine."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from histovote.ensemble.candidates import Candidate
from histovote.ingest.dataset import Column
from histovote.serving.combining import decide
from histovote.trainer.kernels import KERNELS
from histovote.trainer.svm import Machine, pair_ballots
from histovote.trainer.table_training import load_model


class TableModel(tf.Module):
    """`run` takes a vector for each column, and gives what `decide` does and the `votes`."""

    def __init__(
        self,
        members: Mapping[str, str],
        selected: Candidate,
        classes: int,
        columns: Sequence[Column],
    ) -> None:
        super().__init__()
        keys = [column.key for column in columns]

        def run(_: tf.Tensor, *vectors: tf.Tensor) -> dict[str, tf.Tensor]:
            values = dict(zip(keys, vectors, strict=True))
            votes = {name: _vote(folder, values, classes) for name, folder in members.items()}
            with tf.control_dependencies(
                [_check(column, values[column.key]) for column in columns]
            ):
                return decide(selected, votes) | {"votes": tf.stack(list(votes.values()), axis=1)}

        inputs = [
            tf.TensorSpec([None], tf.string if one.levels else tf.float32, one.key)
            for one in columns
        ]
        self.run = tf.function(
            run, input_signature=[tf.TensorSpec([], tf.bool), *inputs], autograph=False
        )


def _vote(folder: str, values: Mapping[str, tf.Tensor], classes: int) -> tf.Tensor:
    """A member's 0/1 output: (rows, classes). Double precision preserves close decisions."""
    kind, encoding, arrays = load_model(folder)
    unscaled = tf.stack(encoding.unscaled(values, lambda one: tf.cast(one, tf.float64)), axis=1)
    rows = (unscaled - tf.constant(encoding.minimum, tf.float64)) * tf.constant(
        encoding.scale, tf.float64
    )
    tally = (
        _forest_shares(rows, arrays)
        if kind == "forest"
        else _pairs_won(rows, kind, Machine(**arrays), classes)
    )
    return tf.one_hot(tf.argmax(tally, axis=1), classes)


def _pairs_won(rows: tf.Tensor, kernel: str, machine: Machine, classes: int) -> tf.Tensor:
    squares = tf.reduce_sum(rows**2, axis=1, keepdims=True), (machine.vectors**2).sum(axis=1)
    similarity = KERNELS[kernel](rows @ machine.vectors.T, *squares, tf.exp)
    wins = tf.cast(similarity @ machine.weights + machine.intercepts > 0, tf.float64)
    first, second = pair_ballots(classes)
    return wins @ first + (1 - wins) @ second


def _forest_shares(rows: tf.Tensor, arrays: Mapping[str, Any]) -> tf.Tensor:
    forest = {name: tf.constant(array) for name, array in arrays.items()}
    # scikit-learn's trees see their features in single precision.
    rows = tf.cast(tf.cast(rows, tf.float32), tf.float64)
    nodes = tf.tile(forest["roots"][None], [tf.shape(rows)[0], 1])
    for _ in range(arrays["depth"]):
        tested = tf.gather(rows, tf.gather(forest["features"], nodes), batch_dims=1)
        goes_right = tf.cast(tested > tf.gather(forest["thresholds"], nodes), tf.int64)
        nodes = tf.gather_nd(forest["children"], tf.stack([nodes, goes_right], axis=2))
    return tf.reduce_sum(tf.gather(forest["shares"], nodes), axis=1)


def _check(column: Column, cells: tf.Tensor) -> tf.Operation:
    if column.levels:
        valid = tf.reduce_any(cells[:, None] == column.levels, axis=1)
        expected = f"one of {', '.join(column.levels)}"
    else:
        valid, expected = tf.math.is_finite(cells), "a finite number"
    return tf.raw_ops.Assert(
        condition=tf.reduce_all(valid), data=[f"{column.key} must be {expected}."]
    )
