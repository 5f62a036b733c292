"""Turn a `keras.applications` architecture and a weights file into a `Network`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from histovote.trainer.backbones import Backbone
from histovote.trainer.dinov2 import dinov2_steps
from histovote.trainer.network import INPUT, Network, Step
from histovote.trainer.timm_ports import PORTS, Port
from histovote.trainer.weights import is_feature_kernel

Weights = dict[str, NDArray[np.float32]]


def load_network(backbone: Backbone, weights_file: Path, shape: Sequence[int]) -> Network:
    """The whole network, tapped at its last block, for images of that many rows and columns."""
    taps = []
    if backbone.architecture == "DINOv2":
        steps, weights = dinov2_steps(weights_file, shape)
        taps = ["class_token", "patches"]
    elif backbone.in_keras_format:
        model = _architecture(backbone)
        model.load_weights(weights_file)
        steps, weights = _steps(model), _keras_weights(model)
    else:
        # Only the wiring is needed, and drawing random weights would take seconds.
        with keras.StatelessScope(initialize_variables=False):
            model = _architecture(backbone)
        port = PORTS[backbone.architecture]
        steps = port.adjust(_steps(model))
        weights = _timm_weights(steps, port, weights_file)
    _fold_residual_scales(steps, weights)
    contiguous = {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}
    return Network(
        list(backbone.mean), list(backbone.std), steps, contiguous, taps or [steps[-1].name]
    )


def _architecture(backbone: Backbone) -> keras.Model:
    build = getattr(keras.applications, backbone.architecture)
    return build(include_top=False, weights=None, input_shape=(backbone.size, backbone.size, 3))


def _steps(model: keras.Model) -> list[Step]:
    steps: list[Step] = []
    made_by = {id(model.inputs[0]): INPUT}
    for layer in model.layers[1:]:
        inputs = [made_by[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
        for step in _translate(layer):
            step.inputs, inputs = inputs, [step.name]
            steps.append(step)
        made_by[id(layer.output)] = inputs[0]
    return steps


def _translate(layer: keras.Layer) -> Iterator[Step]:
    """The chain of steps that stands for a layer. Batch normalisation has none: it is folded."""

    def step(operation: str, suffix: str = "", **options: object) -> Step:
        return Step(layer.name + suffix, operation, [], options)

    kind = type(layer).__name__
    window = {}
    if hasattr(layer, "strides"):
        window = {"stride": layer.strides[0], "padding": layer.padding.upper()}
    match kind:
        case "Conv2D":
            yield step("convolution", **window)
        case "DepthwiseConv2D":
            yield step("depthwise", **window)
        case "SeparableConv2D":
            yield step("depthwise", "_depthwise", **window)
            yield step("convolution", stride=1, padding="VALID")
        case "MaxPooling2D":
            yield step("max_pool", size=layer.pool_size[0], **window)
        case "AveragePooling2D":
            yield step("average_pool", size=layer.pool_size[0], **window)
        case "ZeroPadding2D":
            yield step("pad", padding=[list(side) for side in layer.padding])
        case "ReLU":
            yield step("relu6" if layer.max_value == 6 else "relu")
        case "Add":
            yield step("add")
        case "CustomScaleLayer":
            yield step("add", scale=layer.scale)
        case "Concatenate":
            yield step("concatenate")
        case "Activation" | "BatchNormalization":
            pass
        case _:
            raise ValueError(f"layer {layer.name} is a {kind}, which cannot be frozen")
    if getattr(layer, "activation", None) is keras.activations.relu:
        yield step("relu", "_relu")


def _keras_weights(model: keras.Model) -> Weights:
    weights: Weights = {}
    made_by = {id(layer.output): layer.name for layer in model.layers}
    for layer in model.layers:
        values = layer.get_weights()
        if isinstance(layer, keras.layers.SeparableConv2D):
            weights[f"{layer.name}_depthwise/kernel"] = values.pop(0)
        if isinstance(layer, keras.layers.BatchNormalization):
            _fold_batch_norm(weights, made_by[id(layer.input)], values, layer.epsilon)
        else:
            names = [f"{layer.name}/kernel", f"{layer.name}/bias"]
            weights.update(zip(names, values, strict=False))
    return weights


def _timm_weights(steps: list[Step], port: Port, weights_file: Path) -> Weights:
    convolutions = [step for step in steps if step.operation in ("convolution", "depthwise")]
    weights: Weights = {}
    with safe_open(weights_file, "np") as file:
        stored = set(file.keys())
        kernels = [
            name.removesuffix(".weight")
            for name in stored
            if is_feature_kernel(name, file.get_slice(name).get_shape())
        ]
        timm_names = port.match([step.name for step in convolutions], kernels)
        for step in convolutions:
            name = timm_names[step.name]
            axes = (2, 3, 0, 1) if step.operation == "depthwise" else (2, 3, 1, 0)
            weights[f"{step.name}/kernel"] = file.get_tensor(f"{name}.weight").transpose(axes)
            # timm gives a convolution either a bias or a batch normalisation.
            if f"{name}.bias" in stored:
                weights[f"{step.name}/bias"] = file.get_tensor(f"{name}.bias")
            else:
                parts = ["weight", "bias", "running_mean", "running_var"]
                values = [file.get_tensor(f"{port.batch_norm(name)}.{part}") for part in parts]
                _fold_batch_norm(weights, step.name, values, port.epsilon)
    return weights


def _fold_batch_norm(
    weights: Weights, convolution: str, values: list[NDArray[np.float32]], epsilon: float
) -> None:
    gain, shift, mean, variance = (value.astype(np.float32) for value in values)
    scale = gain / np.sqrt(variance + epsilon)
    kernel = weights[f"{convolution}/kernel"]
    # A depthwise kernel has its output channels on the third axis.
    weights[f"{convolution}/kernel"] = kernel * (scale[:, None] if kernel.shape[3] == 1 else scale)
    weights[f"{convolution}/bias"] = shift + (weights.get(f"{convolution}/bias", 0) - mean) * scale


def _fold_residual_scales(steps: list[Step], weights: Weights) -> None:
    for step in steps:
        if "scale" in step.options:
            scale, branch = step.options.pop("scale"), step.inputs[1]
            for name in (f"{branch}/kernel", f"{branch}/bias"):
                weights[name] = weights[name] * scale
