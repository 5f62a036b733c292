"""A frozen backbone as plain data, and the TensorFlow ops that run it.

Plain data is quick to save and load, and the same steps run in bfloat16 for feature
extraction and in float32 inside the served model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import safetensors.numpy
import tensorflow as tf
from numpy.typing import NDArray

from histovote import storage
from histovote.trainer.transformer import TRANSFORMER_STEPS

INPUT = "input"
Weights = Mapping[str, tf.Tensor]

# TensorFlow slices without copying at multiples of 64 bytes.
_ALIGNMENT = 16
_LEAST_VARIANCE = 1e-8


class Runner(tf.Module):
    """uint8 (images, rows, columns, 3) -> feature maps. It tracks the `state` that they need."""

    def __init__(self, state: Any, maps: Callable[[tf.Tensor], list[tf.Tensor]]) -> None:
        super().__init__()
        self.state, self._maps = state, maps

    def __call__(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        return self._maps(pixels)


@dataclass
class Step:
    name: str
    operation: str
    inputs: list[str]
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Network:
    mean: list[float]
    std: list[float]
    steps: list[Step]
    weights: dict[str, NDArray[np.float32]]
    """`<step>/kernel`, `<step>/bias` and the like, with batch normalisation folded in."""
    taps: list[str]
    """The steps whose outputs are pooled into features."""
    spread: bool = False
    """Whether each channel gives its standard deviation as well as its mean."""

    def tapped(self, taps: Sequence[str], spread: bool) -> "Network":
        """The network without the steps that these taps do not need."""
        needed = set(taps)
        for step in reversed(self.steps):
            if step.name in needed:
                needed.update(step.inputs)
        steps = [step for step in self.steps if step.name in needed]
        weights = {name: array for name, array in self.weights.items() if _step_of(name) in needed}
        return replace(self, steps=steps, weights=weights, taps=list(taps), spread=spread)

    def after(self, cut: str) -> "Network":
        """The steps that follow `cut`, as a network whose input is that step's output."""
        before = {step.name for step in self.tapped([cut], spread=False).steps}
        steps = [
            replace(step, inputs=[INPUT if name == cut else name for name in step.inputs])
            for step in self.tapped(self.taps, self.spread).steps
            if step.name not in before
        ]
        return replace(self, steps=steps).tapped(self.taps, self.spread)

    def runner(self, bfloat16_from: int | None = None, packed: bool = False) -> Runner:
        """In float32, or in bfloat16 from that weighted step on.

        `packed` keeps all weights in one variable: a SavedModel loads it ten times as fast.
        """
        state = self._packed() if packed else self._variables(bfloat16_from)

        def maps(pixels: tf.Tensor) -> list[tf.Tensor]:
            weights = self._unpacked(state) if packed else state
            return tapped_outputs(self, weights, normalised(pixels, self.mean, self.std))

        return Runner(state, maps)

    def _variables(self, bfloat16_from: int | None) -> Any:
        owners = set(map(_step_of, self.weights))
        weighted = [step.name for step in self.steps if step.name in owners]
        halved = set() if bfloat16_from is None else set(weighted[bfloat16_from:])
        return {
            name: tf.Variable(
                tf.cast(array, tf.bfloat16) if _step_of(name) in halved else array, trainable=False
            )
            for name, array in self.weights.items()
        }

    def _packed(self) -> Any:
        padded = [
            np.pad(array.ravel(), (0, -array.size % _ALIGNMENT)) for array in self.weights.values()
        ]
        return tf.Variable(np.concatenate(padded), trainable=False)

    def _unpacked(self, vector: tf.Tensor) -> Weights:
        sizes = [array.size + -array.size % _ALIGNMENT for array in self.weights.values()]
        return {
            name: tf.reshape(part[: array.size] if array.size % _ALIGNMENT else part, array.shape)
            for (name, array), part in zip(
                self.weights.items(), tf.split(vector, sizes), strict=True
            )
        }

    def save(self, folder: str) -> None:
        wiring = vars(self) | {
            "steps": [vars(step) for step in self.steps],
            "weights": list(self.weights),
        }
        storage.write_json(f"{folder}/network.json", wiring)
        storage.write(f"{folder}/network.safetensors", safetensors.numpy.save(self.weights))

    @classmethod
    def load(cls, folder: str) -> "Network":
        wiring = storage.read_json(f"{folder}/network.json")
        stored = safetensors.numpy.load(storage.read_bytes(f"{folder}/network.safetensors"))
        weights = {name: stored[name] for name in wiring["weights"]}
        return cls(
            **wiring | {"steps": [Step(**step) for step in wiring["steps"]], "weights": weights}
        )


def normalised(pixels: tf.Tensor, mean: Sequence[float], std: Sequence[float]) -> tf.Tensor:
    return (
        tf.cast(pixels, tf.float32) * [1 / 255 / one for one in std] - np.divide(mean, std).tolist()
    )


def tapped_outputs(network: Network, weights: Weights, inputs: tf.Tensor) -> list[tf.Tensor]:
    """Float32 (images, rows, columns, width) for each tap. A step computes in its weights' type."""
    outputs = {INPUT: inputs}
    for step in network.steps:
        own = [outputs[name] for name in step.inputs]
        if step.operation == "add" and step.inputs[0] in (INPUT, *network.taps):
            own[1] = _hidden_from_onednn(own[1])
        outputs[step.name] = _apply(step, own, weights)
    return [tf.cast(outputs[name], tf.float32) for name in network.taps]


def pool(maps: Sequence[tf.Tensor], spread: bool) -> tf.Tensor:
    """(images, features): each map's means and then, if asked, its standard deviations."""
    pooled = []
    for one in maps:
        pooled.append(tf.reduce_mean(one, axis=[1, 2]))
        if spread:
            squares = tf.math.squared_difference(one, pooled[-1][:, None, None])
            pooled.append(tf.sqrt(tf.reduce_mean(squares, axis=[1, 2]) + _LEAST_VARIANCE))
    return tf.concat(pooled, axis=1)


def _hidden_from_onednn(branch: tf.Tensor) -> tf.Tensor:
    """oneDNN fuses a convolution with the addition after it. If another op still reads the
    shortcut, that kernel copies it in a way that mixes up concurrent calls."""
    return tf.maximum(branch, branch.dtype.min)


def _step_of(weight: str) -> str:
    return weight.rpartition("/")[0]


def _apply(step: Step, inputs: list[tf.Tensor], weights: Weights) -> tf.Tensor:
    first, options = inputs[0], step.options
    match step.operation:
        case "convolution" | "depthwise":
            convolve = tf.nn.conv2d if step.operation == "convolution" else tf.nn.depthwise_conv2d
            strides = [1, options["stride"], options["stride"], 1]
            kernel = weights[f"{step.name}/kernel"]
            output = convolve(tf.cast(first, kernel.dtype), kernel, strides, options["padding"])
            bias = weights.get(f"{step.name}/bias")
            return output if bias is None else tf.nn.bias_add(output, bias)
        case "relu":
            return tf.nn.relu(first)
        case "relu6":
            return tf.nn.relu6(first)
        case "max_pool":
            return tf.nn.max_pool2d(first, options["size"], options["stride"], options["padding"])
        case "average_pool":
            return tf.nn.avg_pool2d(first, options["size"], options["stride"], options["padding"])
        case "pad":
            return tf.pad(first, [[0, 0], *options["padding"], [0, 0]])
        case "add":
            return tf.cast(first, inputs[1].dtype) + inputs[1]
        case "concatenate":
            return tf.concat(inputs, axis=-1)
        case "resize":
            return tf.image.resize(first, options["shape"])
    return TRANSFORMER_STEPS[step.operation](
        first, lambda name: weights[f"{step.name}/{name}"], **options
    )
