"""The Trainer's entry point for one member on a table."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote import storage
from histovote.ingest.dataset import POOLED
from histovote.trainer.encoding import Encoding
from histovote.trainer.member_specs import TableMember
from histovote.trainer.members import describe_member, save_member
from histovote.trainer.table_member import Rows, cross_validate_member

COLUMN_PREFIX = "column/"
"""Keeps a table's own columns apart from the label, fold and patient in an Example."""


def run_fn(fn_args: Any) -> None:
    member, seed = TableMember(**fn_args.custom_config["member"]), fn_args.custom_config["seed"]
    final = _read_rows(fn_args.train_files)
    study = final if fn_args.eval_files == fn_args.train_files else _read_rows(fn_args.eval_files)
    out_of_fold, fitted = cross_validate_member(member, study, final, seed)
    folder, arrays = fn_args.serving_model_dir, fitted.model.arrays()
    storage.write_arrays(f"{folder}/model.npz", arrays)
    work = {member.name: sum(array.size for array in arrays.values())}
    save_member(
        folder,
        member.name,
        work,
        {POOLED: out_of_fold},
        kind=fitted.model.kind,
        encoding=asdict(fitted.encoding),
    )


def load_model(folder: str) -> tuple[str, Encoding, dict[str, NDArray[Any]]]:
    """Its kind, its encoding and its arrays."""
    description = describe_member(folder)
    return (
        description["kind"],
        Encoding(**description["encoding"]),
        storage.read_arrays(f"{folder}/model.npz"),
    )


def _read_rows(patterns: Sequence[str]) -> Rows:
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(patterns), "GZIP").batch(1_000_000)
    serialised = records.get_single_element()
    first = tf.train.Example.FromString(serialised[0].numpy()).features.feature
    types = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}
    features = {
        key: tf.io.FixedLenFeature([], types[first[key].WhichOneof("kind")]) for key in first
    }
    columns = {
        key: _as_array(tensor) for key, tensor in tf.io.parse_example(serialised, features).items()
    }
    # Sorting makes the result independent of the order of the file, and of Beam's.
    order = np.lexsort([columns["fold"], columns["digest"]])
    columns = {key: column[order] for key, column in columns.items()}
    return Rows(
        {
            key.removeprefix(COLUMN_PREFIX): columns[key]
            for key in columns
            if key.startswith(COLUMN_PREFIX)
        },
        np.unique(columns["label"], return_inverse=True)[1],
        columns["fold"],
        np.where(columns["patient"] == "", columns["digest"], columns["patient"]),
        bool(columns["oversampled"][0]),
    )


def _as_array(tensor: tf.Tensor) -> NDArray[Any]:
    return (
        np.array([cell.decode() for cell in tensor.numpy()])
        if tensor.dtype == tf.string
        else tensor.numpy()
    )
