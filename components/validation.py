"""The stock StatisticsGen, SchemaGen and ExampleValidator, curated and able to stop a run."""

from typing import Any

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2
from tfx import components, types
from tfx.components.example_validator import executor as stock_validator
from tfx.components.schema_gen import executor as stock_schema_gen
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import artifact_utils
from tfx.utils import io_utils

from histovote import storage
from histovote.components.base import Artifacts, Properties
from histovote.errors import InputError, some_of
from histovote.trainer.table_training import COLUMN_PREFIX

_NEW_CATEGORY = anomalies_pb2.AnomalyInfo.ENUM_TYPE_UNEXPECTED_STRING_VALUES


def statistics_gen(examples: types.BaseChannel, *, has_images: bool) -> components.StatisticsGen:
    # Without this mark, TFDV would count the most frequent images as if they were words.
    image = schema_pb2.Feature(
        name="image", type=schema_pb2.BYTES, image_domain=schema_pb2.ImageDomain()
    )
    options = tfdv.StatsOptions(schema=schema_pb2.Schema(feature=[image])) if has_images else None
    return components.StatisticsGen(examples=examples, stats_options=options)


def curate(schema: schema_pb2.Schema) -> None:
    """Held-out examples have other patients, paths and folds by design: fix only the rest."""
    for feature in schema.feature:
        if feature.name == "image":
            feature.image_domain.SetInParent()
        elif feature.name != "label" and not feature.name.startswith(COLUMN_PREFIX):
            feature.ClearField("domain_info")
    used = {feature.domain for feature in schema.feature}
    for index in reversed(range(len(schema.string_domain))):
        if schema.string_domain[index].name not in used:
            del schema.string_domain[index]


def spoiling(anomalies: anomalies_pb2.Anomalies) -> list[str]:
    """Every anomaly but a category that only held-out rows have, which the encoding allows."""
    found = [
        f"{name}: {info.description}"
        for name, info in sorted(anomalies.anomaly_info.items())
        if not (
            COLUMN_PREFIX in name and {reason.type for reason in info.reason} == {_NEW_CATEGORY}
        )
    ]
    return found + [reason.description for reason in anomalies.dataset_anomaly_info.reason]


class SchemaExecutor(stock_schema_gen.Executor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        super().Do(inputs, outputs, properties)
        file = f"{outputs['schema'][0].uri}/{stock_schema_gen.DEFAULT_FILE_NAME}"
        schema = io_utils.SchemaReader().read(file)
        curate(schema)
        io_utils.write_pbtxt_file(file, schema)


class ValidatorExecutor(stock_validator.Executor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> Any:
        result = super().Do(inputs, outputs, properties)
        for split in artifact_utils.decode_split_names(outputs["anomalies"][0].split_names):
            folder = artifact_utils.get_split_uri(outputs["anomalies"], split)
            saved = storage.read_bytes(f"{folder}/{stock_validator.DEFAULT_FILE_NAME}")
            if problems := spoiling(anomalies_pb2.Anomalies.FromString(saved)):
                raise InputError(f"the {split} examples do not fit the schema. {some_of(problems)}")
        return result


class SchemaGen(components.SchemaGen):
    EXECUTOR_SPEC = ExecutorClassSpec(SchemaExecutor)


class ExampleValidator(components.ExampleValidator):
    EXECUTOR_SPEC = ExecutorClassSpec(ValidatorExecutor)
