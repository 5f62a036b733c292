"""Where timm's networks keep each Keras layer's weights, and how the two differ."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from histovote.trainer.network import Step


@dataclass(frozen=True)
class Port:
    match: Callable[[list[str], list[str]], dict[str, str]]
    """(Keras convolutions, timm convolutions) -> timm's name for each Keras convolution."""
    batch_norm: Callable[[str], str] = lambda convolution: convolution.removesuffix("conv") + "bn"
    """timm's name for the batch normalisation that follows a convolution."""
    epsilon: float = 1e-5
    adjust: Callable[[list[Step]], list[Step]] = list


def _natural(name: str) -> list[str | int]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _in_order(keras_names: Iterable[str], timm_names: Iterable[str]) -> dict[str, str]:
    """Keras numbers layers as it creates them, which is the order in which timm declares them."""
    return dict(zip(sorted(keras_names, key=_natural), timm_names, strict=True))


def _match_vgg(keras_names: list[str], timm_names: list[str]) -> dict[str, str]:
    return _in_order(keras_names, sorted(timm_names, key=_natural))


def _match_resnet(keras_names: list[str], _: list[str]) -> dict[str, str]:
    def timm_name(name: str) -> str:
        if name == "conv1_conv":
            return "conv1"
        stage, block, position = map(int, re.findall(r"\d+", name))
        layer = f"conv{position}" if position else "downsample.0"
        return f"layer{stage - 1}.{block - 1}.{layer}"

    return {name: timm_name(name) for name in keras_names}


def _resnet_batch_norm(convolution: str) -> str:
    return convolution.replace("conv", "bn").replace("downsample.0", "downsample.1")


def _stride_in_the_middle(steps: list[Step]) -> list[Step]:
    """timm's ResNet strides in a block's 3x3 convolution, and Keras's in the 1x1 before it."""
    by_name = {step.name: step for step in steps}
    for stage in (3, 4, 5):
        by_name[f"conv{stage}_block1_1_conv"].options["stride"] = 1
        middle = by_name[f"conv{stage}_block1_2_conv"]
        middle.options.update(stride=2, padding="VALID")
        steps = _padded_before(middle, steps)
    return steps


def _match_mobilenet(keras_names: list[str], timm_names: list[str]) -> dict[str, str]:
    def position(name: str) -> tuple[list[str | int], int]:
        block, layer = name.rsplit(".", 1)
        expands = layer == "conv_pw" and block != "blocks.0.0"
        return _natural(block), 0 if expands else 1 if layer == "conv_dw" else 2

    blocks = sorted((name for name in timm_names if name.startswith("blocks")), key=position)
    return dict(zip(keras_names, ["conv_stem", *blocks, "conv_head"], strict=True))


def _mobilenet_batch_norm(convolution: str) -> str:
    block, _, layer = convolution.rpartition(".")
    if not block:
        return {"conv_stem": "bn1", "conv_head": "bn2"}[layer]
    order = ["conv_dw", "conv_pw"] if block == "blocks.0.0" else ["conv_pw", "conv_dw", "conv_pwl"]
    return f"{block}.bn{order.index(layer) + 1}"


def _pad_both_sides(steps: list[Step]) -> list[Step]:
    """Before a stride, timm's MobileNet pads all four sides, and Keras's only two."""
    for step in steps:
        if step.operation == "pad":
            step.options["padding"] = [[1, 1], [1, 1]]
    steps[0].options["padding"] = "VALID"
    return _padded_before(steps[0], steps)


def _match_inception(keras_names: list[str], timm_names: list[str]) -> dict[str, str]:
    # The 5x5 branch is declared before the 3x3 one; the rest are in alphabetical order.
    return _in_order(keras_names, sorted(timm_names, key=lambda name: name.replace("5x5", "2x2")))


def _average_over_padding(steps: list[Step]) -> list[Step]:
    """timm's InceptionV3 counts the padding in an average, and Keras's does not."""
    for pool in [step for step in steps if step.operation == "average_pool"]:
        pool.options["padding"] = "VALID"
        steps = _padded_before(pool, steps)
    return steps


def _match_inception_resnet(keras_names: list[str], timm_names: list[str]) -> dict[str, str]:
    named = {"conv_7b": "conv2d_7b.conv", "block8_10_conv": "block8.conv2d"}
    repeats = [("block35", "repeat", 10), ("block17", "repeat_1", 20), ("block8", "repeat_2", 9)]
    for keras_block, timm_block, count in repeats:
        for index in range(count):
            named[f"{keras_block}_{index + 1}_conv"] = f"{timm_block}.{index}.conv2d"
    stages = ["mixed_5b", "repeat", "mixed_6a", "repeat_1", "mixed_7a", "repeat_2", "block8"]

    def position(name: str) -> tuple[int, list[str | int]]:
        stage = name.split(".")[0]
        return stages.index(stage) if stage in stages else -1, _natural(name)

    unnamed = sorted(set(timm_names) - set(named.values()), key=position)
    return named | _in_order(set(keras_names) - set(named), unnamed)


def _padded_before(step: Step, steps: list[Step]) -> list[Step]:
    padding = Step(f"{step.name}_pad", "pad", step.inputs, {"padding": [[1, 1], [1, 1]]})
    step.inputs = [padding.name]
    position = steps.index(step)
    return [*steps[:position], padding, *steps[position:]]


PORTS = {
    "VGG16": Port(_match_vgg),
    "VGG19": Port(_match_vgg),
    "ResNet50": Port(_match_resnet, _resnet_batch_norm, adjust=_stride_in_the_middle),
    "MobileNetV2": Port(_match_mobilenet, _mobilenet_batch_norm, adjust=_pad_both_sides),
    "InceptionV3": Port(_match_inception, epsilon=1e-3, adjust=_average_over_padding),
    "InceptionResNetV2": Port(_match_inception_resnet, epsilon=1e-3),
}
