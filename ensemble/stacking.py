"""The MLP that learns to combine members' outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LEARNING_RATE = 0.3
MOMENTUM = 0.2
EPOCHS = 500
STEPS_PER_EPOCH = 16

Floats = NDArray[np.floating]


class Combiner(NamedTuple):
    """One sigmoid hidden layer, then softmax. The arrays may share a leading axis of networks."""

    hidden_kernel: Floats
    hidden_bias: Floats
    output_kernel: Floats
    output_bias: Floats

    def activations(self, inputs: Floats) -> tuple[Floats, Floats]:
        hidden = 1 / (1 + np.exp(-(inputs @ self.hidden_kernel + self.hidden_bias)))
        odds = np.exp(hidden @ self.output_kernel + self.output_bias)
        return hidden, odds / odds.sum(axis=-1, keepdims=True)

    def combine(self, outputs: Floats) -> Floats:
        """(members, examples, classes) -> (examples, classes)."""
        return self.activations(np.hstack(list(outputs)))[1]


def initial_combiner(members: int, classes: int, seed: int) -> Combiner:
    hidden = members + 1
    shapes = [(members * classes, hidden), (1, hidden), (hidden, classes), (1, classes)]
    random = np.random.default_rng(seed)
    return Combiner(*(random.uniform(-0.5, 0.5, shape) for shape in shapes))


def fit_combiners(
    problems: Sequence[tuple[Floats, NDArray[np.integer]]],
    seed: int,
    steps: int = EPOCHS * STEPS_PER_EPOCH,
) -> list[Combiner]:
    """Fit a combiner to each pair of outputs (members, examples, classes) and labels.

    All problems have as many members and classes, and are trained side by side. Members' 0/1
    outputs form only a few distinct patterns, so each step follows the exact gradient over all
    examples, at a cost that does not grow with their number.
    """
    members, _, classes = problems[0][0].shape
    inputs, shares = _distinct_patterns(problems)
    frequency, transposed = shares.sum(axis=-1, keepdims=True), inputs.swapaxes(1, 2)
    start = initial_combiner(members, classes, seed)
    networks = Combiner(*(np.repeat(array[None], len(problems), axis=0) for array in start))
    velocities = [np.zeros_like(array) for array in networks]
    for _ in range(steps):
        hidden, probabilities = networks.activations(inputs)
        output_error = probabilities * frequency - shares
        hidden_error = output_error @ networks.output_kernel.swapaxes(1, 2) * hidden * (1 - hidden)
        gradients = [
            transposed @ hidden_error,
            hidden_error.sum(axis=1, keepdims=True),
            hidden.swapaxes(1, 2) @ output_error,
            output_error.sum(axis=1, keepdims=True),
        ]
        for array, velocity, gradient in zip(networks, velocities, gradients, strict=True):
            velocity *= MOMENTUM
            velocity -= LEARNING_RATE * gradient
            array += velocity
    return [Combiner(*arrays) for arrays in zip(*networks, strict=True)]


def _distinct_patterns(
    problems: Sequence[tuple[Floats, NDArray[np.integer]]],
) -> tuple[Floats, Floats]:
    """Each problem's distinct input rows, and the share of its examples with each row and label."""
    members, _, classes = problems[0][0].shape
    distinct = [
        np.unique(np.hstack(list(outputs)), axis=0, return_inverse=True) for outputs, _ in problems
    ]
    most = max(len(patterns) for patterns, _ in distinct)
    inputs = np.zeros((len(problems), most, members * classes))
    shares = np.zeros((len(problems), most, classes))
    for index, ((patterns, pattern_of), (_, labels)) in enumerate(
        zip(distinct, problems, strict=True)
    ):
        inputs[index, : len(patterns)] = patterns
        np.add.at(shares[index], (pattern_of.ravel(), labels), 1 / len(labels))
    return inputs, shares
