"""Weights files drawn from a seed, for the backbones whose real ones tests cannot download."""

import numpy as np
import safetensors.numpy

_VGG19 = {0: 64, 2: 64, 5: 128, 7: 128, 10: 256, 12: 256, 14: 256, 16: 256} | dict.fromkeys(
    [19, 21, 23, 25, 28, 30, 32, 34], 512
)


def write_vgg19(folder):
    shapes, inputs = {}, 3
    for position, outputs in _VGG19.items():
        shapes |= {
            f"features.{position}.weight": (outputs, inputs, 3, 3),
            f"features.{position}.bias": (outputs,),
        }
        inputs = outputs
    random, tensors = np.random.default_rng(0), {}
    for name, shape in sorted(shapes.items()):
        scale = np.sqrt(6 / np.prod(shape[1:])) if len(shape) > 1 else 0.1
        tensors[name] = (random.uniform(-1, 1, shape) * scale).astype(np.float32)
    safetensors.numpy.save_file(tensors, folder / "VGG19.safetensors")


def write_xception(folder):
    """Returns the Keras model that the file was saved from."""
    import keras

    model = keras.applications.Xception(include_top=False, weights=None, input_shape=(224, 224, 3))
    random = np.random.default_rng(0)
    for weight in model.weights:
        shape = tuple(weight.shape)
        if len(shape) == 4:
            inputs = np.prod(shape[:2] if shape[3] == 1 else shape[:3])
            weight.assign(random.normal(0, np.sqrt(1.2 / inputs), shape))
        else:
            weight.assign(
                random.uniform(-0.2, 0.2, shape) + (weight.name in ("gamma", "moving_variance"))
            )
    model.save_weights(folder / "XCEP.weights.h5")
    return model


def reseed_like(real, target):
    """A file with the real one's names and shapes, and none of its values."""
    random, tensors = np.random.default_rng(0), {}
    with safetensors.safe_open(real, "np") as file:
        for name in sorted(file.keys()):
            shape = file.get_slice(name).get_shape()
            if len(shape) == 4 and not name.startswith("pre_logits"):
                tensors[name] = random.standard_normal(shape, np.float32) * np.float32(
                    np.prod(shape[1:]) ** -0.5
                )
            elif len(shape) == 1:
                tensors[name] = np.full(shape, name.endswith(("weight", "running_var")), np.float32)
    safetensors.numpy.save_file(tensors, target)
