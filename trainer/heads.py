"""The classifier on a backbone's features: dense with ReLU, dropout, dense softmax.

Each head is trained by a single call of one compiled loop, with its batches drawn beforehand.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote.trainer.replicas import Arrays, Replicas, Work, scratch_variable

PADDING = -1
CURVES = ("loss", "validation_loss", "validation_accuracy")
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


@dataclass(frozen=True)
class HeadOptions:
    epochs: int
    batch_size: int
    hidden_units: int
    dropout: float
    l2: float
    learning_rate: float
    decay: float
    """What the learning rate is multiplied by after each epoch."""


class Head(NamedTuple):
    hidden_kernel: Any
    hidden_bias: Any
    output_kernel: Any
    output_bias: Any

    def hidden(self, features: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(tf.matmul(features, self.hidden_kernel) + self.hidden_bias)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        return tf.matmul(hidden, self.output_kernel) + self.output_bias

    def probabilities(self, features: tf.Tensor) -> tf.Tensor:
        """(examples, width) -> (examples, classes)."""
        return tf.nn.softmax(self.logits(self.hidden(features)))


@dataclass(frozen=True)
class Job:
    """The rows of the feature table that one head learns from, and those it is scored on."""

    training: Sequence[int]
    validation: Sequence[int]
    seed: int


@dataclass
class Trained:
    head: Head
    probabilities: NDArray[np.float32]
    """For the job's validation rows."""
    curves: NDArray[np.float32]
    """(epochs, `CURVES`)."""


def train_heads(
    features: NDArray[np.float32],
    labels: NDArray[np.integer],
    jobs: Sequence[Job],
    options: HeadOptions,
    replicas: Replicas,
) -> Iterator[Trained]:
    """Train one head for each job, on a table of (rows, width) features."""
    classes = int(labels.max()) + 1
    shapes = [array.shape for array in initial_head(features.shape[1], classes, options, 0)]
    targets = np.eye(classes, dtype=np.float32)[labels]
    most_training = max(len(job.training) for job in jobs)
    most_validation = max(1, *(len(job.validation) for job in jobs))

    def piece(job: Job) -> Arrays:
        return [
            features,
            targets,
            batch_schedule(job, options, most_training),
            np.array(math.ceil(len(job.training) / options.batch_size), np.int32),
            _padded(np.array(job.validation, np.int32), most_validation),
            np.array(job.seed, np.int32),
            *initial_head(features.shape[1], classes, options, job.seed),
        ]

    results = replicas.map(lambda: training_loop(shapes, options), map(piece, jobs))
    for job, (probabilities, curves, *weights) in zip(jobs, results, strict=True):
        yield Trained(Head(*weights), probabilities[: len(job.validation)], curves)


def initial_head(width: int, classes: int, options: HeadOptions, seed: int) -> Head:
    """Glorot-uniform kernels and zero biases, as Keras starts a dense layer."""
    random, arrays = np.random.default_rng(seed), []
    for inputs, outputs in [(width, options.hidden_units), (options.hidden_units, classes)]:
        limit = math.sqrt(6 / (inputs + outputs))
        arrays += [random.uniform(-limit, limit, (inputs, outputs)), np.zeros(outputs)]
    return Head(*(array.astype(np.float32) for array in arrays))


def batch_schedule(job: Job, options: HeadOptions, rows: int) -> NDArray[np.int32]:
    """The job's rows, shuffled for each epoch and padded to `rows`: (epochs, steps, batch)."""
    in_order = np.tile(np.array(job.training, np.int32), (options.epochs, 1))
    shuffled = np.random.default_rng([job.seed, 1]).permuted(in_order, axis=1)
    length = math.ceil(rows / options.batch_size) * options.batch_size
    return _padded(shuffled, length).reshape(options.epochs, -1, options.batch_size)


def training_loop(shapes: Sequence[Sequence[int]], options: HeadOptions) -> Work:
    """The function that trains one head, with static shapes and only ops that XLA compiles."""
    # Adam's fused op updates variables in place, which is twice as fast as a loop over tensors.
    head, means, squares = (Head(*map(scratch_variable, shapes)) for _ in range(3))

    def step(
        features: tf.Tensor, targets: tf.Tensor, seed: tf.Tensor, rate: tf.Tensor, count: tf.Tensor
    ) -> tf.Tensor:
        hidden = head.hidden(features)
        kept = tf.random.stateless_uniform(hidden.shape, [seed, count]) >= options.dropout
        gate = tf.cast(kept & (hidden > 0), tf.float32) / (1 - options.dropout)
        hidden *= gate
        logits = head.logits(hidden)
        is_real = tf.reduce_sum(targets, axis=1, keepdims=True)
        output_error = (tf.nn.softmax(logits) * is_real - targets) / tf.reduce_sum(is_real)
        hidden_error = tf.matmul(output_error, head.output_kernel, transpose_b=True) * gate
        gradients = [
            tf.matmul(features, hidden_error, transpose_a=True)
            + 2 * options.l2 * head.hidden_kernel,
            tf.reduce_sum(hidden_error, axis=0),
            tf.matmul(hidden, output_error, transpose_a=True) + 2 * options.l2 * head.output_kernel,
            tf.reduce_sum(output_error, axis=0),
        ]
        time = tf.cast(count, tf.float32)
        for variable, mean, square, gradient in zip(head, means, squares, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle, m=mean.handle, v=square.handle, grad=gradient, lr=rate,
                beta1=_BETA_1, beta2=_BETA_2, beta1_power=_BETA_1**time, beta2_power=_BETA_2**time,
                epsilon=_EPSILON,
            )  # fmt: skip
        return _mean_loss(logits, targets)

    def train(
        features: tf.Tensor, targets: tf.Tensor, schedule: tf.Tensor, steps: tf.Tensor,
        validation: tf.Tensor, seed: tf.Tensor, *start: tf.Tensor,
    ) -> list[tf.Tensor]:  # fmt: skip
        for variable, mean, square, value in zip(head, means, squares, start, strict=True):
            variable.assign(value)
            mean.assign(tf.zeros_like(value))
            square.assign(tf.zeros_like(value))

        def rows(indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """Padding gets a target of all zeros, which adds nothing to a loss or a gradient."""
            real, safe = tf.cast(indices != PADDING, tf.float32), tf.maximum(indices, 0)
            return tf.gather(features, safe), tf.gather(targets, safe) * real[:, None]

        held_features, held_targets = rows(validation)

        def run_epoch(epoch: tf.Tensor, curves: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rate = options.learning_rate * options.decay ** tf.cast(epoch, tf.float32)
            batches = schedule[epoch]
            _, loss = tf.while_loop(
                lambda index, _: index < steps,
                lambda index, loss: (
                    index + 1,
                    loss + step(*rows(batches[index]), seed, rate, epoch * steps + index + 1),
                ),
                [0, 0.0],
                parallel_iterations=1,
            )
            logits = head.logits(head.hidden(held_features))
            right = held_targets * tf.one_hot(tf.argmax(logits, axis=1), logits.shape[1])
            accuracy = tf.math.divide_no_nan(tf.reduce_sum(right), tf.reduce_sum(held_targets))
            point = [loss / tf.cast(steps, tf.float32), _mean_loss(logits, held_targets), accuracy]
            return epoch + 1, tf.tensor_scatter_nd_update(curves, [[epoch]], [point])

        _, curves = tf.while_loop(
            lambda epoch, _: epoch < options.epochs,
            run_epoch,
            [0, tf.zeros([options.epochs, len(CURVES)])],
            parallel_iterations=1,
        )
        return [head.probabilities(held_features), curves, *map(tf.identity, head)]

    return train


def _mean_loss(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    total = -tf.reduce_sum(targets * tf.nn.log_softmax(logits))
    return tf.math.divide_no_nan(total, tf.reduce_sum(targets))


def _padded(rows: NDArray[np.int32], length: int) -> NDArray[np.int32]:
    widths = [(0, 0)] * (rows.ndim - 1) + [(0, length - rows.shape[-1])]
    return np.pad(rows, widths, constant_values=PADDING)
