"""Dense heads on a backbone's features: softmax, with or without a hidden layer before it.

Each head is trained by a single call of one compiled loop, with its batches drawn beforehand.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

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
    """0 for a linear head."""
    dropout: float
    """On the last layer's inputs."""
    l2: float
    learning_rate: float
    decay: float
    """What the learning rate is multiplied by after each epoch."""
    standardise: bool = False


@dataclass(frozen=True)
class Job:
    """The rows of the feature table that one head learns from, and those it is scored on."""

    training: Sequence[int]
    validation: Sequence[int]
    seed: int
    weights: Sequence[float] | None = None
    """Of the training rows, with a mean of 1."""


@dataclass
class Trained:
    head: list[NDArray[Any]]
    probabilities: NDArray[np.float32]
    """For the job's validation rows."""
    curves: NDArray[np.float32] | None = None
    """(epochs, `CURVES`)."""


def dense_logits(head: Sequence[Any], features: tf.Tensor) -> tf.Tensor:
    """(examples, width) -> (examples, classes). `head` is each layer's kernel and bias."""
    return tf.matmul(_last_inputs(head, features), head[-2]) + head[-1]


def train_heads(
    features: NDArray[np.float32],
    labels: NDArray[np.integer],
    jobs: Sequence[Job],
    options: HeadOptions,
    replicas: Replicas,
) -> Iterator[Trained]:
    """Train one head for each job, on a table of (rows, width) features."""
    width, classes = features.shape[1], int(labels.max()) + 1
    shapes = [array.shape for array in initial_head(width, classes, options, 0)]
    scalings = [
        standardisation(features, job) if options.standardise else (np.float32(0), np.float32(1))
        for job in jobs
    ]

    def piece(job: Job, scaling: tuple[Any, Any]) -> Arrays:
        table = (features - scaling[0]) * scaling[1] if options.standardise else features
        return [
            table,
            *job_arrays(job, jobs, labels, options),
            *initial_head(width, classes, options, job.seed),
        ]

    results = replicas.map(lambda: training_loop(shapes, options), map(piece, jobs, scalings))
    for job, (mean, scale), (probabilities, curves, *head) in zip(
        jobs, scalings, results, strict=True
    ):
        # With the scaling folded into the first layer, the head takes features as they are.
        head[0] = head[0] * np.reshape(scale, (-1, 1))
        head[1] = head[1] - np.sum(np.reshape(mean, (-1, 1)) * head[0], axis=0)
        yield Trained(head, probabilities[: len(job.validation)], curves)


def standardisation(
    features: NDArray[np.float32], job: Job
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The training rows' means, and the factors that give those rows a variance of about 1."""
    rows, weights = (
        features[job.training],
        np.asarray(job.weights or np.ones(len(job.training)), np.float32) / len(job.training),
    )
    mean = weights @ rows
    spread = np.sqrt(weights @ (rows - mean) ** 2)
    # A channel that is nearly silent in training must not explode on a new image.
    return mean, 1 / (spread + np.float32(0.05 * spread.mean() + 1e-12))


def job_arrays(
    job: Job, jobs: Sequence[Job], labels: NDArray[np.integer], options: HeadOptions
) -> Arrays:
    """Targets, schedule, steps, validation rows and seed, with the same shapes for all `jobs`."""
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    if job.weights:
        targets[job.training] *= np.asarray(job.weights, np.float32)[:, None]
    return [
        targets,
        batch_schedule(job, options, max(len(one.training) for one in jobs)),
        np.array(math.ceil(len(job.training) / options.batch_size), np.int32),
        _padded(np.array(job.validation, np.int32), max(1, *(len(one.validation) for one in jobs))),
        np.array(job.seed, np.int32),
    ]


def initial_head(
    width: int, classes: int, options: HeadOptions, seed: int
) -> list[NDArray[np.float32]]:
    """Glorot-uniform kernels and zero biases, as Keras starts dense layers."""
    if not options.hidden_units:
        # A linear head has no symmetry to break, and a random start would linger as noise.
        return [np.zeros((width, classes), np.float32), np.zeros(classes, np.float32)]
    random, arrays = np.random.default_rng(seed), []
    for inputs, outputs in pairwise([width, options.hidden_units, classes]):
        limit = math.sqrt(6 / (inputs + outputs))
        arrays += [random.uniform(-limit, limit, (inputs, outputs)), np.zeros(outputs)]
    return [array.astype(np.float32) for array in arrays]


def batch_schedule(job: Job, options: HeadOptions, rows: int) -> NDArray[np.int32]:
    """The job's rows, shuffled for each epoch and padded to `rows`: (epochs, steps, batch)."""
    in_order = np.tile(np.array(job.training, np.int32), (options.epochs, 1))
    shuffled = np.random.default_rng([job.seed, 1]).permuted(in_order, axis=1)
    length = math.ceil(rows / options.batch_size) * options.batch_size
    return _padded(shuffled, length).reshape(options.epochs, -1, options.batch_size)


def training_loop(shapes: Sequence[Sequence[int]], options: HeadOptions) -> Work:
    """The function that trains one head, with static shapes and only ops that XLA compiles."""
    head, means, squares = ([scratch_variable(shape) for shape in shapes] for _ in range(3))
    # Adam ignores a gradient's scale. In units of the penalty's slope, the penalty adds the
    # kernel itself, which saves a pass over the largest array.
    unit = 2 * options.l2 or 1.0

    def step(
        features: tf.Tensor, targets: tf.Tensor, seed: tf.Tensor, rate: tf.Tensor, count: tf.Tensor
    ) -> tf.Tensor:
        inputs = _last_inputs(head, features)
        gate = tf.cast(inputs > 0, tf.float32) if options.hidden_units else 1.0
        if options.dropout:
            kept = tf.random.stateless_uniform(inputs.shape, [seed, count]) >= options.dropout
            gate *= tf.cast(kept, tf.float32) / (1 - options.dropout)
            inputs *= gate
        logits = tf.matmul(inputs, head[-2]) + head[-1]
        weights = tf.reduce_sum(targets, axis=1, keepdims=True)
        error = (tf.nn.softmax(logits) * weights - targets) / (
            unit * tf.reduce_sum(tf.sign(weights))
        )
        layers = [(inputs, error)]
        if options.hidden_units:
            layers.insert(0, (features, tf.matmul(error, head[-2], transpose_b=True) * gate))
        gradients = []
        for (below, above), kernel in zip(layers, head[::2], strict=True):
            gradient = tf.matmul(below, above, transpose_a=True)
            gradients += [
                gradient + kernel if options.l2 else gradient,
                tf.reduce_sum(above, axis=0),
            ]
        for arguments in zip(head, means, squares, gradients, strict=True):
            apply_adam(*arguments, rate, count, _EPSILON / unit)
        return mean_loss(logits, targets)

    def train(
        features: tf.Tensor, targets: tf.Tensor, schedule: tf.Tensor, steps: tf.Tensor,
        validation: tf.Tensor, seed: tf.Tensor, *start: tf.Tensor,
    ) -> list[tf.Tensor]:  # fmt: skip
        reset(head, means, squares, start)
        held_features, held_targets = gather_rows(features, targets, validation)

        def run_epoch(epoch: tf.Tensor, curves: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rate = options.learning_rate * options.decay ** tf.cast(epoch, tf.float32)
            batches = schedule[epoch]

            def next_step(index: tf.Tensor, loss: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                batch = gather_rows(features, targets, batches[index])
                return index + 1, loss + step(*batch, seed, rate, epoch * steps + index + 1)

            _, loss = tf.while_loop(
                lambda index, _: index < steps, next_step, [0, 0.0], parallel_iterations=1
            )
            logits = dense_logits(head, held_features)
            right = held_targets * tf.one_hot(tf.argmax(logits, axis=1), logits.shape[1])
            accuracy = tf.math.divide_no_nan(tf.reduce_sum(right), tf.reduce_sum(held_targets))
            point = [loss / tf.cast(steps, tf.float32), mean_loss(logits, held_targets), accuracy]
            return epoch + 1, tf.tensor_scatter_nd_update(curves, [[epoch]], [point])

        _, curves = tf.while_loop(
            lambda epoch, _: epoch < options.epochs,
            run_epoch,
            [0, tf.zeros([options.epochs, len(CURVES)])],
            parallel_iterations=1,
        )
        return [tf.nn.softmax(dense_logits(head, held_features)), curves, *map(tf.identity, head)]

    return train


def reset(
    head: Sequence[tf.Variable],
    means: Sequence[tf.Variable],
    squares: Sequence[tf.Variable],
    start: Sequence[tf.Tensor],
) -> None:
    for variable, mean, square, value in zip(head, means, squares, start, strict=True):
        variable.assign(value)
        mean.assign(tf.zeros_like(value))
        square.assign(tf.zeros_like(value))


def apply_adam(
    variable: tf.Variable, mean: tf.Variable, square: tf.Variable, gradient: tf.Tensor,
    rate: tf.Tensor, count: tf.Tensor, epsilon: float = _EPSILON,
) -> None:  # fmt: skip
    """The fused op works in place, which is twice as fast as arithmetic on tensors."""
    time = tf.cast(count, tf.float32)
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle, m=mean.handle, v=square.handle, grad=gradient, lr=rate,
        beta1=_BETA_1, beta2=_BETA_2, beta1_power=_BETA_1**time, beta2_power=_BETA_2**time,
        epsilon=epsilon,
    )  # fmt: skip


def gather_rows(
    features: tf.Tensor, targets: tf.Tensor, rows: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Padding gets a target of all zeros, which adds nothing to a loss or a gradient."""
    real, safe = tf.cast(rows != PADDING, tf.float32), tf.maximum(rows, 0)
    return tf.gather(features, safe), tf.gather(targets, safe) * real[:, None]


def mean_loss(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(
        -tf.reduce_sum(targets * tf.nn.log_softmax(logits)), tf.reduce_sum(targets)
    )


def _last_inputs(head: Sequence[Any], features: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(tf.matmul(features, head[0]) + head[1]) if len(head) > 2 else features


def _padded(rows: NDArray[np.int32], length: int) -> NDArray[np.int32]:
    widths = [(0, 0)] * (rows.ndim - 1) + [(0, length - rows.shape[-1])]
    return np.pad(rows, widths, constant_values=PADDING)
