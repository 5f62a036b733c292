"""ExampleGen for images and for tables: split the data, and write it as TFRecords."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import apache_beam as beam
import tensorflow as tf
from tfx import types
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from histovote import storage
from histovote.components.artifacts import DatasetPlan
from histovote.components.base import Artifacts, BeamComponent, Properties, optional, required
from histovote.ingest.columns import TableOptions
from histovote.ingest.dataset import HELD_OUT, Dataset, Record
from histovote.ingest.images import ImageOptions, plan_images
from histovote.ingest.oversampling import Values
from histovote.ingest.pictures import servable_bytes
from histovote.ingest.splits_file import earlier_sides
from histovote.ingest.splitting import SplitOptions
from histovote.ingest.tables import plan_table, published_study
from histovote.output_folder import mark
from histovote.trainer.table_training import COLUMN_PREFIX

Features = dict[str, Any]
STUDY = "study"
"""The split that the published protocol cross-validates on a table: all of its rows."""

_SHARED_PARAMETERS = {
    "data": required(str),
    "out": required(str),
    "protocol": required(str),
    "folds": required(int),
    "test_share": required(float),
    "seed": required(int),
    "positive": optional(str),
    # Of the data and of histovote's code: TFX's cache sees neither.
    "fingerprint": optional(str),
}
_OUTPUTS = {
    "examples": ChannelParameter(type=standard_artifacts.Examples),
    "plan": ChannelParameter(type=DatasetPlan),
}


class ImageExampleGenSpec(types.ComponentSpec):
    PARAMETERS = _SHARED_PARAMETERS | {
        "patient_pattern": optional(str),
        "target": optional(str),
        "pooled": optional(int),
    }
    INPUTS: dict[str, ChannelParameter] = {}
    OUTPUTS = _OUTPUTS


class TableExampleGenSpec(types.ComponentSpec):
    # The last three are JSON lists of column names.
    PARAMETERS = _SHARED_PARAMETERS | {
        name: optional(str) for name in ("label", "id", "drop", "keep", "nominal")
    }
    INPUTS: dict[str, ChannelParameter] = {}
    OUTPUTS = _OUTPUTS


class _Executor(BaseBeamExecutor):
    def write(
        self,
        outputs: Artifacts,
        dataset: Dataset,
        splits: Mapping[str, Sequence[Features]],
        serialise: Callable[[Features], bytes],
    ) -> None:
        outputs["plan"][0].write_json(dataset.to_json())
        [examples] = outputs["examples"]
        examples.split_names = artifact_utils.encode_split_names(list(splits))
        with self._make_beam_pipeline() as pipeline:
            for name, rows in splits.items():
                prefix = f"{artifact_utils.get_split_uri([examples], name)}/data_tfrecord"
                _ = (
                    pipeline
                    | f"List[{name}]" >> beam.Create(rows)
                    | f"Serialise[{name}]" >> beam.Map(serialise)
                    | f"Write[{name}]" >> beam.io.WriteToTFRecord(prefix, file_name_suffix=".gz")
                )


class ImageExecutor(_Executor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        splitting, out = _split_options(properties), properties["out"]
        mark(out)
        options = ImageOptions(
            properties.get("patient_pattern"),
            properties.get("positive"),
            properties.get("target", "label"),
            bool(properties.get("pooled")),
        )
        dataset, root = plan_images(
            properties["data"], options, splitting, f"{out}/cache", earlier_sides(out, splitting)
        )
        rows = [
            row
            | {
                "file": os.path.join(root, record.path),
                "magnification": record.magnification,
                "subtype": record.subtype,
                "group": dataset.group_serving(record.magnification),
                "groups": json.dumps(dataset.groups_trained_on(record.magnification)),
            }
            for record, row in zip(
                dataset.records, _describe(dataset.records, dataset.classes), strict=True
            )
        ]
        self.write(outputs, dataset, _by_split(rows), _serialise_with_image)


class TableExecutor(_Executor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        splitting = _split_options(properties)
        mark(properties["out"])
        lists = {
            name: json.loads(properties.get(name, "[]")) for name in ("drop", "keep", "nominal")
        }
        options = TableOptions(
            properties.get("label"),
            properties.get("id"),
            positive=properties.get("positive"),
            **lists,
        )
        table = plan_table(
            properties["data"], options, splitting, earlier_sides(properties["out"], splitting)
        )
        dataset = table.dataset
        splits = _by_split(
            _table_rows(dataset.records, table.values, dataset.classes, table.oversampled)
        )
        if splitting.protocol == "paper":
            splits[STUDY] = _table_rows(
                *published_study(table, splitting), dataset.classes, oversampled=False
            )
        self.write(outputs, dataset, splits, serialise)


class ImageExampleGen(BeamComponent):
    SPEC_CLASS = ImageExampleGenSpec
    EXECUTOR_SPEC = BeamExecutorSpec(ImageExecutor)


class TableExampleGen(BeamComponent):
    SPEC_CLASS = TableExampleGenSpec
    EXECUTOR_SPEC = BeamExecutorSpec(TableExecutor)


def serialise(features: Features) -> bytes:
    example = tf.train.Example()
    for name, value in features.items():
        feature = example.features.feature[name]
        if isinstance(value, str | bytes):
            feature.bytes_list.value.append(
                value.encode(errors="replace") if isinstance(value, str) else value
            )
        else:
            (feature.float_list if isinstance(value, float) else feature.int64_list).value.append(
                value
            )
    return example.SerializeToString()


def _serialise_with_image(row: Features) -> bytes:
    features = dict(row)
    image = servable_bytes(storage.read_bytes(features.pop("file")), already_checked=True)
    return serialise(features | {"image": image})


def _split_options(properties: Properties) -> SplitOptions:
    return SplitOptions(**{field.name: properties[field.name] for field in fields(SplitOptions)})


def _describe(records: Sequence[Record], classes: list[str]) -> list[Features]:
    return [
        {
            "index": index,
            "path": record.path,
            "digest": record.digest,
            "label": record.label,
            "class_index": classes.index(record.label),
            "patient": record.patient,
            "fold": record.fold,
        }
        for index, record in enumerate(records)
    ]


def _table_rows(
    records: Sequence[Record], values: Values, classes: list[str], oversampled: bool
) -> list[Features]:
    names = [COLUMN_PREFIX + key for key in values]
    cells = zip(*(column.tolist() for column in values.values()), strict=True)
    return [
        row | dict(zip(names, own, strict=True)) | {"oversampled": int(oversampled)}
        for row, own in zip(_describe(records, classes), cells, strict=True)
    ]


def _by_split(rows: list[Features]) -> dict[str, list[Features]]:
    return {
        "train": [row for row in rows if row["fold"] != HELD_OUT],
        "eval": [row for row in rows if row["fold"] == HELD_OUT],
    }
