"""Exporter: one SavedModel that holds the selected ensemble of each group."""

from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from histovote.components.artifacts import (
    MEMBER_INPUTS,
    DatasetPlan,
    Ranking,
    member_folders,
    model_folder,
)
from histovote.components.base import Artifacts, Component, Properties
from histovote.ensemble.candidates import Candidate
from histovote.serving.export import export_model


class ExporterSpec(types.ComponentSpec):
    PARAMETERS: dict[str, object] = {}
    INPUTS = {
        "plan": ChannelParameter(type=DatasetPlan),
        "ranking": ChannelParameter(type=Ranking),
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph, optional=True),
        **MEMBER_INPUTS,
    }
    OUTPUTS = {"model": ChannelParameter(type=standard_artifacts.Model)}


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        selected = {
            group: Candidate(**candidate)
            for group, ranked in inputs["ranking"][0].read_json()["groups"].items()
            for candidate in ranked["candidates"]
            if candidate["name"] == ranked["selected"]
        }
        graph = inputs["transform_graph"][0].uri if inputs.get("transform_graph") else None
        dataset = inputs["plan"][0].dataset()
        export_model(
            model_folder(outputs["model"][0]), dataset, selected, member_folders(inputs), graph
        )


class Exporter(Component):
    SPEC_CLASS = ExporterSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
