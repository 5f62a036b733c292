"""Train a small member, and save the result: python distributed.py STRATEGY FILE."""

import sys

import numpy as np
import tensorflow as tf

from histovote.trainer.cross_validation import TrainingImages
from histovote.trainer.image_member import MemberTraining
from histovote.trainer.replicas import choose_replicas

CONFIG = {
    "member": {
        "name": "MOBN",
        "backbone": "MOBN",
        "head": "dense",
        "features": "middle",
        "shape": [224, 224],
    },
    "head": {
        "epochs": 5,
        "batch_size": 8,
        "hidden_units": 16,
        "dropout": 0.5,
        "l2": 1e-4,
        "learning_rate": 1e-3,
        "decay": 0.9,
    },
    "weights": None,
    "cache": None,
    "precision": "float32",
    "clahe": True,
    "balance": "views",
    "seed": 0,
}


def train(replicas):
    """21 images, so that the last batch is padded and a replica goes without."""
    pixels = {
        f"{index:04}": np.random.default_rng(index).integers(
            0, 100 + 7 * index, (224, 224, 3), np.uint8
        )
        for index in range(21)
    }
    images = TrainingImages(
        list(pixels),
        np.arange(21) // 12,
        np.arange(21) % 3,
        np.array(list(pixels)),
        {"all": np.arange(21)},
    )
    result = MemberTraining(CONFIG, replicas).train(images, pixels.items)["all"]
    return np.concatenate(
        [array.ravel() for array in [result.out_of_fold.probabilities, *result.head]]
    )


if __name__ == "__main__":
    if sys.argv[1] == "mirrored":
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 3
        )
    chosen = choose_replicas(sys.argv[1])
    np.savez(sys.argv[2], result=train(chosen), replicas=chosen.strategy.num_replicas_in_sync)
