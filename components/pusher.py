"""Pusher: ship a blessed model and its card. A version appears whole, or not at all."""

from tfx import types
from tfx.components.pusher import executor as stock
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from histovote import storage
from histovote.components.artifacts import DatasetPlan, Ranking, model_folder
from histovote.components.base import Artifacts, Component, Properties, optional, required
from histovote.components.evaluator import read_evaluation
from histovote.report.model_card import model_card
from histovote.report.results import build_results
from histovote.serving.versions import push, version_folder

FINDINGS = {
    "plan": ChannelParameter(type=DatasetPlan),
    "ranking": ChannelParameter(type=Ranking),
    "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
}
"""The inputs that say what a run found."""


class PusherSpec(types.ComponentSpec):
    # A new run_id keeps TFX from taking the push from its cache: the folder may have changed.
    PARAMETERS = {"out": required(str), "keep_versions": required(int), "run_id": optional(str)}
    INPUTS = {
        "model": ChannelParameter(type=standard_artifacts.Model),
        "model_blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
        **FINDINGS,
    }
    OUTPUTS = {"pushed_model": ChannelParameter(type=standard_artifacts.PushedModel)}


class Executor(stock.Executor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        [pushed], out, version = outputs["pushed_model"], properties["out"], None
        if storage.exists(f"{inputs['model_blessing'][0].uri}/BLESSED"):
            dataset = inputs["plan"][0].dataset()
            results = build_results(
                dataset,
                inputs["ranking"][0].read_json(),
                read_evaluation(inputs["evaluation"][0], dataset),
            )
            version = push(
                model_folder(inputs["model"][0]),
                model_card(results),
                out,
                properties["keep_versions"],
            )
            self._MarkPushed(pushed, version_folder(out, version), str(version))
        else:
            self._MarkNotPushed(pushed)
        storage.write_json(f"{pushed.uri}/pushed.json", {"version": version})


class Pusher(Component):
    SPEC_CLASS = PusherSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
