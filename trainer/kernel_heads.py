"""SVM heads on a backbone's features."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote.trainer.heads import Job, Trained, standardisation
from histovote.trainer.kernels import KERNELS, kernel_matrix
from histovote.trainer.svm import as_machine, fit_svc, pair_ballots

# The length of a typical feature vector, at which each kernel is neither flat nor a spike.
_LENGTHS = {"SVM-L": 3, "SVM-NP": 1, "SVM-RBF": 7, "SVM-PUK": 0.35}


def train_kernel_heads(
    features: NDArray[np.float32], labels: NDArray[np.integer], jobs: Sequence[Job], kernel: str
) -> Iterator[Trained]:
    for job in jobs:
        mean, scale = standardisation(features, job)
        scale *= _LENGTHS[kernel] / features.shape[1] ** 0.5
        rows = ((features[job.training] - mean) * scale).astype(float)
        fitted = fit_svc(
            kernel_matrix(kernel, rows, rows), labels[job.training], weights=job.weights
        )
        machine, (first, second) = as_machine(fitted, rows), pair_ballots(labels.max() + 1)
        # A class's logit is the sum of its pairs' decisions.
        arrays = [
            mean,
            scale,
            machine.vectors,
            machine.weights @ (first - second),
            machine.intercepts @ (first - second),
        ]
        head = [np.asarray(array, np.float32) for array in arrays]
        logits = kernel_logits(kernel, head, tf.constant(features[list(job.validation)]))
        yield Trained(head, tf.nn.softmax(logits).numpy())


def kernel_logits(kernel: str, head: Sequence[Any], features: tf.Tensor) -> tf.Tensor:
    mean, scale, vectors, weights, intercepts = head
    rows = (features - mean) * scale
    squares = (
        tf.reduce_sum(rows**2, axis=1, keepdims=True),
        tf.reduce_sum(tf.square(vectors), axis=1),
    )
    return (
        tf.matmul(
            KERNELS[kernel](tf.matmul(rows, vectors, transpose_b=True), *squares, tf.exp), weights
        )
        + intercepts
    )
