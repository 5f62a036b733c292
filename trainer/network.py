"""A frozen backbone as plain data, and the TensorFlow ops that run it.

Plain data is quick to save and load, and the same steps run in bfloat16 for feature
extraction and in float32 inside the served model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
import tensorflow as tf
from numpy.typing import NDArray

from histovote import storage

INPUT = "input"


@dataclass
class Step:
    name: str
    operation: str
    inputs: list[str]
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Network:
    size: int
    mean: list[float]
    std: list[float]
    steps: list[Step]
    weights: dict[str, NDArray[np.float32]]
    """`<step>/kernel` and `<step>/bias`, with batch normalisation folded in."""

    def variables(self, bfloat16_from: int | None = None) -> dict[str, tf.Variable]:
        """The weights in float32, or in bfloat16 from that convolution on."""
        convolutions = [step.name for step in self.steps if f"{step.name}/kernel" in self.weights]
        halved = set() if bfloat16_from is None else set(convolutions[bfloat16_from:])
        return {
            name: tf.Variable(
                tf.cast(array, tf.bfloat16) if name.rpartition("/")[0] in halved else array,
                trainable=False,
            )
            for name, array in self.weights.items()
        }

    def save(self, folder: str) -> None:
        wiring = vars(self) | {"steps": [vars(step) for step in self.steps], "weights": None}
        storage.write_json(f"{folder}/network.json", wiring)
        storage.write(f"{folder}/network.safetensors", safetensors.numpy.save(self.weights))

    @classmethod
    def load(cls, folder: str) -> "Network":
        wiring = storage.read_json(f"{folder}/network.json")
        weights = safetensors.numpy.load(storage.read_bytes(f"{folder}/network.safetensors"))
        return cls(
            **wiring | {"steps": [Step(**step) for step in wiring["steps"]], "weights": weights}
        )


def feature_map(network: Network, weights: Mapping[str, tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
    """The last block's output: uint8 (images, size, size, 3) -> (images, rows, columns, width).

    Each convolution computes in the type of its weights. The result is float32.
    """
    outputs = {INPUT: (tf.cast(pixels, tf.float32) / 255 - network.mean) / network.std}
    for step in network.steps:
        outputs[step.name] = _apply(step, [outputs[name] for name in step.inputs], weights)
    return tf.cast(outputs[network.steps[-1].name], tf.float32)


def features(network: Network, weights: Mapping[str, tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
    """The global average of the last block: (images, size, size, 3) -> (images, width)."""
    return tf.reduce_mean(feature_map(network, weights, pixels), axis=[1, 2])


def _apply(step: Step, inputs: list[tf.Tensor], weights: Mapping[str, tf.Tensor]) -> tf.Tensor:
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
    raise ValueError(f"step {step.name} has the unknown operation {step.operation!r}")
