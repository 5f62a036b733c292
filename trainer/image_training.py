"""The Trainer's entry point for one backbone."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from histovote import storage
from histovote.fingerprints import fingerprint, source_fingerprint
from histovote.ingest.dataset import power
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.cross_validation import GroupResult, TrainingImages, cross_validate
from histovote.trainer.extraction import Images, extract_features
from histovote.trainer.feature_cache import FeatureCache, Features
from histovote.trainer.freezing import load_network
from histovote.trainer.heads import CURVES, Head, HeadOptions
from histovote.trainer.members import describe_member, save_member
from histovote.trainer.replicas import choose_replicas
from histovote.trainer.weights import find_weights, weights_digest
from histovote.transform.preprocessing import parse_pixels, pixels_key

_TEXT = tf.io.FixedLenFeature([], tf.string)


def run_fn(fn_args: Any) -> None:
    config = fn_args.custom_config
    # A multi-worker strategy must exist before any other TensorFlow op.
    replicas = choose_replicas(config["strategy"], config["tpu"])
    backbone = BACKBONES[config["backbone"]]
    weights_file = find_weights(backbone, config["weights"])
    digest = weights_digest(weights_file)
    network = load_network(backbone, weights_file)
    halved = config["precision"] == "auto" and replicas.has_bfloat16
    key = fingerprint(digest, halved, source_fingerprint("transform", "trainer"))
    # Workers that saw different caches would ask each other for different work.
    cached = config["cache"] and not replicas.spans_workers
    cache = FeatureCache(f"{config['cache']}/features/{backbone.name}-{key}" if cached else None)
    files = sorted(tf.io.gfile.glob(fn_args.train_files))

    def features_of(wanted: Collection[tuple[str, int]]) -> Features:
        return extract_features(
            network,
            wanted,
            lambda: _read_pixels(files, backbone.size),
            replicas,
            cache,
            backbone.float32_layers if halved else None,
        )

    options = HeadOptions(**config["head"])
    results = cross_validate(_read_index(files), features_of, options, config["seed"], replicas)
    if not replicas.is_chief:
        return
    folder = fn_args.serving_model_dir
    network.save(folder)
    for index, result in enumerate(results.values()):
        storage.write_arrays(f"{folder}/head_{index}.npz", result.head._asdict())
    save_member(
        folder,
        backbone.name,
        backbone.cost,
        {group: result.out_of_fold for group, result in results.items()},
        weights={"source": backbone.source, "sha256": digest},
        precision="bfloat16" if halved else "float32",
        strategy=type(replicas.strategy).__name__,
        curves={
            group: dict(zip(CURVES, result.curves.T.astype(float).round(4).tolist(), strict=True))
            for group, result in results.items()
        },
    )
    _write_for_tensorboard(fn_args.model_run_dir, results)


def load_head(folder: str, group: str) -> Head:
    index = describe_member(folder)["groups"].index(group)
    return Head(**storage.read_arrays(f"{folder}/head_{index}.npz"))


def _read(files: Sequence[str], features: dict[str, Any]) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(files, "GZIP")
    return records.map(lambda record: tf.io.parse_single_example(record, features))


def _read_index(files: Sequence[str]) -> TrainingImages:
    features = {
        "digest": _TEXT,
        "label": _TEXT,
        "groups": _TEXT,
        "fold": tf.io.FixedLenFeature([], tf.int64),
    }
    # Sorting makes the result independent of how Beam ordered the examples.
    rows = sorted(
        (one["digest"].decode(), one["label"].decode(), int(one["fold"]), json.loads(one["groups"]))
        for one in _read(files, features).as_numpy_iterator()
    )
    digests, labels, folds, groups = zip(*rows, strict=True)
    names = sorted(
        {name for own in groups for name in own}, key=lambda name: (name == "all", power(name))
    )
    positions = {name: np.flatnonzero([name in own for own in groups]) for name in names}
    return TrainingImages(
        list(digests), np.unique(labels, return_inverse=True)[1], np.array(folds), positions
    )


def _read_pixels(files: Sequence[str], size: int) -> Images:
    examples = _read(files, {"digest": _TEXT, pixels_key(size): _TEXT})
    images = examples.map(lambda one: (one["digest"], parse_pixels(one[pixels_key(size)], size)))
    return ((digest.decode(), pixels) for digest, pixels in images.prefetch(16).as_numpy_iterator())


def _write_for_tensorboard(folder: str, results: dict[str, GroupResult]) -> None:
    tf.io.gfile.makedirs(folder)
    # tf.summary would take seconds for this many points.
    with tf.io.TFRecordWriter(f"{folder}/events.out.tfevents.histovote") as writer:
        for group, result in results.items():
            for epoch, point in enumerate(result.curves, start=1):
                event = tf.compat.v1.Event(step=epoch)
                for name, value in zip(CURVES, point, strict=True):
                    event.summary.value.add(tag=f"{group}/{name}", simple_value=value)
                writer.write(event.SerializeToString())
