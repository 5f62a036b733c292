"""Baseline: hand the Evaluator the model being served, where comparing with it is fair.

TFX would use a Resolver, which Kubeflow rejects.
"""

from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from histovote import storage
from histovote.components.artifacts import DatasetPlan, model_folder
from histovote.components.base import Artifacts, Component, Properties, optional, required
from histovote.ingest.dataset import HELD_OUT, Dataset
from histovote.serving.export import unit_hashes
from histovote.serving.versions import ModelInfo, pushed_versions, version_folder


class BaselineSpec(types.ComponentSpec):
    # The fingerprint makes each new run look again, and a resumed run keep its answer.
    PARAMETERS = {"out": required(str), "fingerprint": optional(str)}
    INPUTS = {
        "plan": ChannelParameter(type=DatasetPlan),
        "model": ChannelParameter(type=standard_artifacts.Model),
    }
    OUTPUTS = {"baseline": ChannelParameter(type=standard_artifacts.Model)}


def is_comparable(served: ModelInfo, dataset: Dataset) -> bool:
    """Whether it can answer all held-out examples, and was trained on none of their patients."""
    own = {column.key: column.levels for column in dataset.columns}
    return (
        (served.kind, served.classes) == (dataset.kind, dataset.classes)
        and all(served.serves(one.magnification) for one in dataset.records if one.fold == HELD_OUT)
        and all(
            one.key in own
            and (own[one.key] is None) == (one.levels is None)
            and set(own[one.key] or ()) <= set(one.levels or ())
            for one in served.columns
        )
        and unit_hashes(dataset, held_out=True).isdisjoint(served.trained_on)
    )


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        [baseline], out = outputs["baseline"], properties["out"]
        compared = None
        for version in pushed_versions(out)[-1:]:
            served = ModelInfo.load(version_folder(out, version))
            is_new = served.id != ModelInfo.load(model_folder(inputs["model"][0])).id
            if is_new and is_comparable(served, inputs["plan"][0].dataset()):
                storage.copy_folder(version_folder(out, version), model_folder(baseline))
                compared = version
        storage.write_json(f"{baseline.uri}/baseline.json", {"version": compared})


class Baseline(Component):
    SPEC_CLASS = BaselineSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
