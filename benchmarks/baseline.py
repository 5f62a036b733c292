"""The script that one would write instead: OpenCV, keras.applications in float32, and model.fit.

It reads the splits and the groups of a histovote run, and has the same views, folds and epochs.
Its backbones have random weights: they take the same time, and need no download.
"""

import argparse
import csv
import hashlib
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import keras
import numpy as np
import tensorflow as tf

from histovote.trainer.backbones import BACKBONES
from histovote.trainer.balancing import balanced_views, view_of

SECONDS = Counter()


@contextmanager
def timed(part, factor=1.0):
    started = time.perf_counter()
    yield
    SECONDS[part] += factor * (time.perf_counter() - started)


def prepare(file):
    planes = cv2.cvtColor(
        cv2.normalize(cv2.imread(str(file)), None, 0, 255, cv2.NORM_MINMAX), cv2.COLOR_BGR2YCrCb
    )
    planes[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(planes[..., 0])
    pixels = cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)
    return {
        size: cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA) for size in (224, 299)
    }


def backbone_model(name):
    backbone = BACKBONES[name]
    build = getattr(keras.applications, backbone.architecture)
    return build(
        include_top=False,
        weights=None,
        pooling="avg",
        input_shape=(backbone.size, backbone.size, 3),
    )


def fit_head(features, labels, epochs):
    """The head, and how long each epoch after the first took."""
    width, steps_per_epoch = features.shape[1], -(-len(features) // 32)
    penalty = keras.regularizers.L2(1e-4)
    model = keras.Sequential(
        [
            keras.Input([width]),
            keras.layers.Dense(256, "relu", kernel_regularizer=penalty),
            keras.layers.Dropout(0.5),
            keras.layers.Dense(2, "softmax", kernel_regularizer=penalty),
        ]
    )
    rate = keras.optimizers.schedules.ExponentialDecay(1e-4, steps_per_epoch, 0.999, staircase=True)
    # XLA, whole epochs per call and an endless data set make `fit` about three times as fast.
    model.compile(
        keras.optimizers.Adam(rate),
        "sparse_categorical_crossentropy",
        jit_compile=True,
        steps_per_execution=steps_per_epoch,
    )
    rows, ends = tf.data.Dataset.from_tensor_slices((features, labels)), []
    model.fit(
        rows.shuffle(len(features)).repeat().batch(32, drop_remainder=True),
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        shuffle=False,
        verbose=0,
        callbacks=[
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
        ],
    )
    return model, np.diff(ends)


def extract(model, pixels, views):
    size = model.input_shape[1]
    batches = (views[start : start + 16] for start in range(0, len(views), 16))
    return np.concatenate(
        [
            model.predict_on_batch(
                np.float32([view_of(pixels[image][size], view) for image, view in batch]) / 127.5
                - 1
            )
            for batch in batches
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--images", type=int, help="time this many images of each step, and scale")
    parser.add_argument("--epochs", type=int, help="time this many epochs of each fit, and scale")
    arguments = parser.parse_args()
    results = json.loads((arguments.run / "results.json").read_text())
    rows = list(csv.DictReader((arguments.run / "splits.csv").read_text().splitlines()))
    labels, sides, powers = (
        np.array([row[key] for row in rows]) for key in ("label", "split", "magnification")
    )
    labels, digests = (
        np.unique(labels, return_inverse=True)[1],
        [hashlib.md5(row["path"].encode()).hexdigest() for row in rows],
    )
    fits = []
    for group in results["groups"]:
        own = (sides != "test") & ((powers == group) | (group == "all"))
        for fold in [*np.unique(sides[own]), "none"]:
            scored = [(image, 0) for image in np.flatnonzero(own & (sides == fold))]
            fits.append(
                (balanced_views(np.flatnonzero(own & (sides != fold)), labels, digests), scored)
            )
    views = sorted({view for training, scored in fits for view in training + scored})

    def sliced(items):
        part = items[: arguments.images]
        return part, len(items) / max(len(part), 1)

    files, factor = sliced([arguments.data / row["path"] for row in rows])
    with timed("preprocessing", factor), ThreadPoolExecutor() as threads:
        pixels = list(threads.map(prepare, files))
    pixels = [pixels[index % len(pixels)] for index in range(len(rows))]
    epochs, uncached = results["settings"]["epochs"], 0.0
    for name in results["members"]:
        # Held-out images pass only through the backbones that were selected for them.
        held_out = [
            (image, 0)
            for image in np.flatnonzero(sides == "test")
            if name in _selected(results, powers[image])
        ]
        part, factor = sliced(views + held_out)
        with timed("backbones"):
            model = backbone_model(name)
            extract(model, pixels, part[:16])
        before = SECONDS["backbones"]
        with timed("backbones", factor):
            features = extract(model, pixels, part)
        passes = epochs * sum(len(training) for training, _ in fits)
        uncached += (SECONDS["backbones"] - before) / len(views + held_out) * passes
        # Random weights give features so small that arithmetic on them would be unusually slow.
        features = np.random.default_rng(0).random((len(views), features.shape[1]), np.float32)
        row_of = {view: index for index, view in enumerate(views)}
        for training, scored in fits:
            timed_epochs = arguments.epochs or epochs
            with timed("heads"):
                head, seconds = fit_head(
                    features[[row_of[view] for view in training]],
                    labels[[image for image, _ in training]],
                    timed_epochs,
                )
                if scored:
                    head(features[[row_of[view] for view in scored]])
            SECONDS["heads"] += np.median(seconds) * (epochs - timed_epochs)
    # Taken literally, the published recipe runs the backbone in every epoch of every fold.
    print(json.dumps({**SECONDS, "literal": SECONDS.total() + uncached}))


def _selected(results, magnification):
    group = results["groups"].get(magnification) or results["groups"]["all"]
    return next(one["members"] for one in group["candidates"] if one["name"] == group["selected"])


if __name__ == "__main__":
    main()
