"""Read DINOv2's weights, in the format of the transformers library, into steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from histovote.trainer.network import INPUT, Step

PATCH = 14
_BLOCKS = 12
# Attention grows with the square of the patches.
_MOST_PATCHES = 672
_ATTENTION_SCALE = 64**-0.5

Weights = dict[str, NDArray[np.float32]]


def dinov2_steps(weights_file: Path, shape: Sequence[int]) -> tuple[list[Step], Weights]:
    """The steps to tap are `class_token`, `patches`, and `patches1` to `patches11`."""
    stored = safetensors.numpy.load_file(weights_file)
    shrink = min(1, (_MOST_PATCHES * PATCH**2 / (shape[0] * shape[1])) ** 0.5)
    grid = [round(side * shrink / PATCH) for side in shape]
    patch, positions = (
        "embeddings.patch_embeddings.projection",
        stored["embeddings.position_embeddings"][0],
    )
    first = positions[:1] + stored["embeddings.cls_token"][0]
    weights = {
        "embed/kernel": stored[f"{patch}.weight"].transpose(2, 3, 1, 0),
        "embed/bias": stored[f"{patch}.bias"],
        "tokens/offsets": np.concatenate([first, _resampled(positions[1:], grid)]),
        "norm/gain": stored["layernorm.weight"],
        "norm/bias": stored["layernorm.bias"],
    }
    steps = [
        Step("resize", "resize", [INPUT], {"shape": [PATCH * side for side in grid]}),
        Step("embed", "convolution", ["resize"], {"stride": PATCH, "padding": "VALID"}),
        Step("tokens", "tokens", ["embed"]),
    ]
    for index in range(_BLOCKS):
        steps.append(Step(f"block{index + 1}", "transformer_block", [steps[-1].name]))
        weights |= {
            f"{steps[-1].name}/{name}": array
            for name, array in _block(stored, f"encoder.layer.{index}").items()
        }
    steps += [
        Step("norm", "layer_norm", [steps[-1].name]),
        Step("class_token", "grid", ["norm"], {"start": 0, "shape": [1, 1]}),
        Step("patches", "grid", ["norm"], {"start": 1, "shape": grid}),
    ]
    steps += [
        Step(f"patches{n}", "grid", [f"block{n}"], {"start": 1, "shape": grid})
        for n in range(1, _BLOCKS)
    ]
    return steps, weights


def _block(stored: Weights, prefix: str) -> Weights:
    """Each layer norm's gain and shift, and each scale, folded into the dense layer beside it."""
    layers: dict[str, tuple[str, str | None, Any]] = {
        "query": ("attention.attention.query", "norm1", _ATTENTION_SCALE),
        "key": ("attention.attention.key", "norm1", 1),
        "value": ("attention.attention.value", "norm1", 1),
        "mix": ("attention.output.dense", None, stored[f"{prefix}.layer_scale1.lambda1"]),
        "expand": ("mlp.fc1", "norm2", 1),
        "reduce": ("mlp.fc2", None, stored[f"{prefix}.layer_scale2.lambda1"]),
    }
    weights: Weights = {}
    for name, (source, norm, scale) in layers.items():
        kernel, bias = stored[f"{prefix}.{source}.weight"].T, stored[f"{prefix}.{source}.bias"]
        if norm:
            bias = bias + stored[f"{prefix}.{norm}.bias"] @ kernel
            kernel = stored[f"{prefix}.{norm}.weight"][:, None] * kernel
        weights |= {f"{name}_kernel": kernel * scale, f"{name}_bias": bias * scale}
    return weights


def _resampled(positions: NDArray[np.float32], grid: list[int]) -> NDArray[np.float32]:
    side = round(len(positions) ** 0.5)
    down, across = (_bicubic(side, length) for length in grid)
    square = positions.reshape(side, side, -1)
    return np.einsum("ar,bc,rcd->abd", down, across, square, optimize=True).reshape(
        grid[0] * grid[1], -1
    )


def _bicubic(old: int, new: int) -> NDArray[np.float64]:
    """(new, old) weights as PyTorch has them. TensorFlow's and Pillow's curve is another."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    sources = np.floor(centres).astype(int) + np.arange(-1, 3)
    distance = np.abs(centres - sources)
    near, far = (
        np.polyval([1.25, -2.25, 0, 1], distance),
        np.polyval([-0.75, 3.75, -6, 3], distance),
    )
    matrix = np.zeros((new, old))
    np.add.at(
        matrix,
        (np.arange(new)[:, None], sources.clip(0, old - 1)),
        np.where(distance <= 1, near, far),
    )
    return matrix
