"""The Trainer's entry point for one member on images."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote import storage
from histovote.ingest.dataset import POOLED, power
from histovote.trainer.cross_validation import TrainingImages
from histovote.trainer.extraction import Images
from histovote.trainer.heads import CURVES
from histovote.trainer.image_member import MemberTraining, median_milliseconds
from histovote.trainer.members import describe_member, save_member
from histovote.trainer.replicas import choose_replicas
from histovote.transform.preprocessing import parse_pixels, pixels_key, prepare

_TEXT = tf.io.FixedLenFeature([], tf.string)


def run_fn(fn_args: Any) -> None:
    config = fn_args.custom_config
    # A multi-worker strategy must exist before any other TensorFlow op.
    replicas = choose_replicas(config["strategy"], config["tpu"])
    training, files = (
        MemberTraining(config, replicas),
        sorted(tf.io.gfile.glob(fn_args.train_files)),
    )
    member, frozen, folder = training.member, training.frozen, fn_args.serving_model_dir
    results = training.train(_read_index(files), lambda: _read_pixels(files, member.shape))
    if not replicas.is_chief:
        return
    frozen.extractor.save(folder)
    if frozen.tail:
        frozen.tail.save(f"{folder}/tail")
    for index, result in enumerate(results.values()):
        storage.write_arrays(
            f"{folder}/head_{index}.npz", {f"{n:03}": array for n, array in enumerate(result.head)}
        )
    curves = {
        group: result.curves for group, result in results.items() if result.curves is not None
    }
    save_member(
        folder,
        member.name,
        _measured_work(training) if config["timed"] else {training.key: frozen.cost},
        {group: result.out_of_fold for group, result in results.items()},
        head=member.head,
        shape=member.shape,
        extractor=training.key,
        weights={"source": frozen.source, "sha256": frozen.digest},
        precision="float32" if training.bfloat16_from is None else "bfloat16",
        strategy=type(replicas.strategy).__name__,
        curves={
            group: dict(zip(CURVES, own.T.astype(float).round(4).tolist(), strict=True))
            for group, own in curves.items()
        },
    )
    _write_for_tensorboard(fn_args.model_run_dir, curves)


def load_head(folder: str, group: str) -> list[NDArray[Any]]:
    index = describe_member(folder)["groups"].index(group)
    return list(storage.read_arrays(f"{folder}/head_{index}.npz").values())


def index_images(rows: Iterable[tuple[str, str, int, str, list[str]]]) -> TrainingImages:
    """From each image's digest, label, fold, patient and groups, in whatever order they come."""
    digests, labels, folds, patients, groups = zip(*sorted(rows), strict=True)
    names = sorted(
        {name for own in groups for name in own}, key=lambda name: (name == POOLED, power(name))
    )
    return TrainingImages(
        list(digests),
        np.unique(labels, return_inverse=True)[1],
        np.array(folds),
        np.array([patient or digest for patient, digest in zip(patients, digests, strict=True)]),
        {name: np.flatnonzero([name in own for own in groups]) for name in names},
    )


def _measured_work(training: MemberTraining) -> dict[str, float]:
    picture = tf.io.encode_png(
        tf.cast(tf.random.stateless_uniform([460, 700, 3], [0, 0], 100, 140), tf.uint8)
    )
    preparing = median_milliseconds(
        lambda one: prepare(one, [training.member.shape], training.config["clahe"]), picture
    )
    return {"preprocessing": preparing, training.key: training.milliseconds()}


def _read(files: Sequence[str], features: dict[str, Any]) -> tf.data.Dataset:
    options = tf.data.Options()
    # The end of a long pass would otherwise wait for the tuner's thread, asleep for up to a minute.
    options.autotune.enabled = False
    records = tf.data.TFRecordDataset(files, "GZIP").with_options(options)
    return records.map(lambda record: tf.io.parse_single_example(record, features))


def _read_index(files: Sequence[str]) -> TrainingImages:
    features = dict.fromkeys(["digest", "label", "patient", "groups"], _TEXT) | {
        "fold": tf.io.FixedLenFeature([], tf.int64)
    }
    return index_images(
        (
            one["digest"].decode(),
            one["label"].decode(),
            int(one["fold"]),
            one["patient"].decode(),
            json.loads(one["groups"]),
        )
        for one in _read(files, features).as_numpy_iterator()
    )


def _read_pixels(files: Sequence[str], shape: Sequence[int]) -> Images:
    examples = _read(files, {"digest": _TEXT, pixels_key(shape): _TEXT})
    images = examples.map(lambda one: (one["digest"], parse_pixels(one[pixels_key(shape)], shape)))
    return ((digest.decode(), pixels) for digest, pixels in images.prefetch(16).as_numpy_iterator())


def _write_for_tensorboard(folder: str, curves: dict[str, NDArray[np.float32]]) -> None:
    tf.io.gfile.makedirs(folder)
    # tf.summary would take seconds for this many points.
    with tf.io.TFRecordWriter(f"{folder}/events.out.tfevents.histovote") as writer:
        for group, points in curves.items():
            for epoch, point in enumerate(points, start=1):
                event = tf.compat.v1.Event(step=epoch)
                for name, value in zip(CURVES, point, strict=True):
                    event.summary.value.add(tag=f"{group}/{name}", simple_value=value)
                writer.write(event.SerializeToString())
