"""Write the selected ensembles as one SavedModel that needs nothing but TensorFlow."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from histovote.ensemble.candidates import Candidate
from histovote.fingerprints import fingerprint
from histovote.ingest.dataset import HELD_OUT, POOLED, Dataset
from histovote.serving.table_model import TableModel
from histovote.serving.versions import ModelInfo
from histovote.trainer.table_training import COLUMN_PREFIX


def export_model(
    folder: str,
    dataset: Dataset,
    selected: Mapping[str, Candidate],
    member_folders: Mapping[str, str],
    transform_graph: str | None,
) -> None:
    used = {name for candidate in selected.values() for name in candidate.members}
    members = {name: member for name, member in member_folders.items() if name in used}
    if transform_graph is None:
        model, prefix = (
            TableModel(members, selected[POOLED], len(dataset.classes), dataset.columns),
            COLUMN_PREFIX,
        )
    else:
        from histovote.serving.image_model import ImageModel

        model, prefix = ImageModel(members, selected, len(dataset.classes), transform_graph), ""
    # A TPU cannot reach local paths. Nothing is trained further, so no gradients are traced.
    options = tf.saved_model.SaveOptions(
        experimental_io_device="/job:localhost", experimental_custom_gradients=False
    )
    tf.saved_model.save(model, folder, _signatures(model.run, dataset.classes, prefix), options)
    ensembles = {
        group: {"name": one.name, "members": one.members, "combiner": one.combiner}
        for group, one in selected.items()
    }
    ModelInfo(
        uuid.uuid4().hex,
        dataset.kind,
        dataset.protocol,
        dataset.classes,
        dataset.positive,
        list(members),
        ensembles,
        dataset.columns,
        sorted(unit_hashes(dataset, held_out=False)),
    ).save(folder)


def unit_hashes(dataset: Dataset, *, held_out: bool) -> set[str]:
    """Hashes of the patients and pictures on one side of the split."""
    return {
        fingerprint(name)
        for record, unit in zip(dataset.records, dataset.units(), strict=True)
        if (record.fold == HELD_OUT) == held_out
        for name in (unit, record.patient.casefold())
        if name
    }


def _signatures(run: Any, classes: list[str], feature_prefix: str) -> dict[str, Callable[..., Any]]:
    inputs = list(run.input_signature)

    def explain(*vectors: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = run(*vectors)
        return {
            "prediction": tf.gather(classes, tf.argmax(outputs["probabilities"], axis=1)),
            **outputs,
        }

    def serve(*vectors: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = explain(*vectors)
        return {name: outputs[name] for name in ("prediction", "probabilities")}

    def evaluate(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        features = {
            feature_prefix + spec.name: tf.io.FixedLenFeature([], spec.dtype) for spec in inputs
        }
        parsed = tf.io.parse_example(examples, features)
        return {"probabilities": run(*(parsed[name] for name in features))["probabilities"]}

    return {
        "serving_default": tf.function(serve, input_signature=inputs, autograph=False),
        "explain": tf.function(explain, input_signature=inputs, autograph=False),
        "evaluate": tf.function(
            evaluate,
            input_signature=[tf.TensorSpec([None], tf.string, "examples")],
            autograph=False,
        ),
    }
