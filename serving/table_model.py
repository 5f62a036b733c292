"""The served graph for tables: encode raw columns, apply the kernels, and combine."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from histovote.ensemble.candidates import Candidate
from histovote.ingest.dataset import Column
from histovote.serving.combining import combine
from histovote.trainer.kernels import KERNELS
from histovote.trainer.svm import pair_ballots
from histovote.trainer.table_training import load_machine


class TableModel(tf.Module):
    """`run` takes a vector for each column, and gives `probabilities` and each member's `votes`."""

    def __init__(
        self,
        members: Mapping[str, str],
        selected: Candidate,
        classes: int,
        columns: Sequence[Column],
    ) -> None:
        super().__init__()
        keys = [column.key for column in columns]

        def run(*vectors: tf.Tensor) -> dict[str, tf.Tensor]:
            values = dict(zip(keys, vectors, strict=True))
            votes = {name: _vote(name, folder, values, classes) for name, folder in members.items()}
            with tf.control_dependencies(
                [_check(column, values[column.key]) for column in columns]
            ):
                probabilities = combine(selected, [votes[name] for name in selected.members])
            return {"probabilities": probabilities, "votes": tf.stack(list(votes.values()), axis=1)}

        inputs = [
            tf.TensorSpec([None], tf.string if one.levels else tf.float32, one.key)
            for one in columns
        ]
        self.run = tf.function(run, input_signature=inputs, autograph=False)


def _vote(kernel: str, folder: str, values: Mapping[str, tf.Tensor], classes: int) -> tf.Tensor:
    """One SVM's 0/1 output: (rows, classes). Double precision preserves close decisions."""
    encoding, machine = load_machine(folder)
    unscaled = tf.stack(encoding.unscaled(values, lambda one: tf.cast(one, tf.float64)), axis=1)
    rows = (unscaled - tf.constant(encoding.minimum, tf.float64)) * tf.constant(
        encoding.scale, tf.float64
    )
    squares = tf.reduce_sum(rows**2, axis=1, keepdims=True), (machine.vectors**2).sum(axis=1)
    similarity = KERNELS[kernel](rows @ machine.vectors.T, *squares, tf.exp)
    wins = tf.cast(similarity @ machine.weights + machine.intercepts > 0, tf.float64)
    first, second = pair_ballots(classes)
    return tf.one_hot(tf.argmax(wins @ first + (1 - wins) @ second, axis=1), classes)


def _check(column: Column, cells: tf.Tensor) -> tf.Operation:
    if column.levels:
        valid = tf.reduce_any(cells[:, None] == column.levels, axis=1)
        expected = f"one of {', '.join(column.levels)}"
    else:
        valid, expected = tf.math.is_finite(cells), "a finite number"
    return tf.raw_ops.Assert(
        condition=tf.reduce_all(valid), data=[f"{column.key} must be {expected}."]
    )
