"""Write the selected ensembles as one SavedModel that needs nothing but TensorFlow."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from histovote.ensemble.candidates import Candidate
from histovote.ensemble.decision import UNCERTAIN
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
        group: {
            "name": one.name,
            "members": one.members,
            "combiner": one.combiner,
            "decision": one.decision,
        }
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
    """`run` takes whether to explain, and then a vector for each input."""
    inputs = list(run.input_signature[1:])

    def signature(explain: bool, *extras: str) -> Callable[..., Any]:
        def answer(*vectors: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = run(explain, *vectors)
            prediction = tf.where(
                outputs["sure"] > 0, tf.gather(classes, outputs["call"]), UNCERTAIN
            )
            return {"prediction": prediction} | {
                key: outputs[key] for key in ("probabilities", *extras) if key in outputs
            }

        return tf.function(answer, input_signature=inputs, autograph=False)

    def evaluate(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        features = {
            feature_prefix + spec.name: tf.io.FixedLenFeature([], spec.dtype) for spec in inputs
        }
        parsed = tf.io.parse_example(examples, features)
        outputs = run(False, *(parsed[name] for name in features))
        return {key: outputs[key] for key in ("probabilities", "call", "sure")}

    return {
        "serving_default": signature(False),
        "votes": signature(False, "votes"),
        "explain": signature(True, "votes", "heat_map"),
        "evaluate": tf.function(
            evaluate,
            input_signature=[tf.TensorSpec([None], tf.string, "examples")],
            autograph=False,
        ),
    }
