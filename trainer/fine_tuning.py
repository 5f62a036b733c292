"""Fine-tune a backbone's last blocks on the cached output of the blocks before them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote.trainer import heads
from histovote.trainer.heads import HeadOptions, Job, Trained
from histovote.trainer.network import Network, pool, tapped_outputs
from histovote.trainer.replicas import Replicas, Work, scratch_variable

_BATCH = 32


@dataclass(frozen=True)
class FineTuning:
    epochs: int
    learning_rate: float


def tail_maps(tail: Network, head: Sequence[Any], frozen: tf.Tensor) -> list[tf.Tensor]:
    """`head` is the tail's weights in their order, then the dense layers'."""
    return tapped_outputs(
        tail, dict(zip(tail.weights, head, strict=False)), tf.cast(frozen, tf.float32)
    )


def fine_tune(
    frozen: NDArray[np.float16], labels: NDArray[np.integer], jobs: Sequence[Job], tail: Network,
    dense: HeadOptions, options: FineTuning, replicas: Replicas,
) -> Iterator[Trained]:  # fmt: skip
    """Fit the dense head first, so that its early errors do not wreck the pretrained blocks."""
    pretrained = list(tail.weights.values())
    pooled = tf.function(
        lambda head, batch: _pooled(tail, head, batch), autograph=False, reduce_retracing=True
    )
    tensors = list(map(tf.constant, pretrained))
    features = np.concatenate(
        [pooled(tensors, frozen[start : start + _BATCH]) for start in range(0, len(frozen), _BATCH)]
    )
    starts = [
        [*pretrained, *one.head]
        for one in heads.train_heads(features, labels, jobs, dense, replicas)
    ]
    schedule = replace(dense, epochs=options.epochs, batch_size=_BATCH)
    pieces = (
        [frozen, *heads.job_arrays(job, jobs, labels, schedule), *start]
        for job, start in zip(jobs, starts, strict=True)
    )
    results = replicas.map(
        lambda: _tuning_loop(tail, [array.shape for array in starts[0]], options), pieces
    )
    for job, (probabilities, *head) in zip(jobs, results, strict=True):
        yield Trained(head, probabilities[: len(job.validation)])


def _pooled(tail: Network, head: Sequence[Any], frozen: tf.Tensor) -> tf.Tensor:
    return pool(tail_maps(tail, head, frozen), tail.spread)


def _tuning_loop(tail: Network, shapes: Sequence[Sequence[int]], options: FineTuning) -> Work:
    head, means, squares = ([scratch_variable(shape) for shape in shapes] for _ in range(3))

    def logits(weights: Sequence[Any], frozen: tf.Tensor) -> tf.Tensor:
        return heads.dense_logits(weights[len(tail.weights) :], _pooled(tail, weights, frozen))

    def train(
        frozen: tf.Tensor, targets: tf.Tensor, schedule: tf.Tensor, steps: tf.Tensor,
        validation: tf.Tensor, _: tf.Tensor, *start: tf.Tensor,
    ) -> list[tf.Tensor]:  # fmt: skip
        heads.reset(head, means, squares, start)

        def step(count: tf.Tensor) -> list[tf.Tensor]:
            batch, own_targets = heads.gather_rows(
                frozen, targets, schedule[count // steps, count % steps]
            )
            weights = list(map(tf.identity, head))
            with tf.GradientTape() as tape:
                tape.watch(weights)
                loss = heads.mean_loss(logits(weights, batch), own_targets)
            rate = options.learning_rate * (
                1 - tf.cast(count / (options.epochs * steps), tf.float32)
            )
            for variable, mean, square, gradient in zip(
                head, means, squares, tape.gradient(loss, weights), strict=True
            ):
                heads.apply_adam(variable, mean, square, gradient, rate, count + 1)
            return [count + 1]

        tf.while_loop(
            lambda count: count < options.epochs * steps, step, [0], parallel_iterations=1
        )
        rows = tf.reshape(
            tf.pad(tf.maximum(validation, 0), [[0, -validation.shape[0] % _BATCH]]), [-1, _BATCH]
        )
        scored = tf.map_fn(
            lambda own: logits(head, tf.gather(frozen, own)),
            rows,
            parallel_iterations=1,
            fn_output_signature=tf.float32,
        )
        return [tf.nn.softmax(tf.reshape(scored, [-1, targets.shape[1]])), *map(tf.identity, head)]

    return train
