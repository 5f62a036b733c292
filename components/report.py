"""Report: the page, the results and the splits, whether or not the model was pushed."""

import json
from importlib.metadata import version
from platform import python_version

import tensorflow as tf
from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from histovote import storage
from histovote.components.artifacts import RunReport
from histovote.components.base import Artifacts, Component, Properties, optional, required
from histovote.components.evaluator import read_evaluation
from histovote.components.pusher import FINDINGS
from histovote.ingest.splits_file import splits_csv
from histovote.report.page import Exhibit, choose_exhibits, report_files
from histovote.report.results import Evaluation, build_results
from histovote.transform.preprocessing import decode, equalise, normalise

_PACKAGES = ("histovote", "tfx", "tensorflow", "keras", "scikit-learn", "numpy")


class ReportSpec(types.ComponentSpec):
    # `provenance` is copied into results.json: the settings, and the backbones that were missing.
    PARAMETERS = {"out": required(str), "provenance": optional(str)}
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "pushed_model": ChannelParameter(type=standard_artifacts.PushedModel),
        **FINDINGS,
    }
    OUTPUTS = {"report": ChannelParameter(type=RunReport)}


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        dataset, ranking = inputs["plan"][0].dataset(), inputs["ranking"][0].read_json()
        evaluation = read_evaluation(inputs["evaluation"][0], dataset)
        results = build_results(dataset, ranking, evaluation) | {
            "version": storage.read_json(f"{inputs['pushed_model'][0].uri}/pushed.json")["version"],
            "evaluation": inputs["evaluation"][0].uri,
            "versions": {"python": python_version()} | {name: version(name) for name in _PACKAGES},
            "settings": {},
            "missing_backbones": {},
            **json.loads(properties.get("provenance", "{}")),
            "seconds": {},
        }
        exhibits = (
            _exhibits(inputs, evaluation, dataset.classes) if dataset.kind == "images" else {}
        )
        curves = {
            name: member["curves"]
            for name, member in ranking["members"].items()
            if "curves" in member
        }
        files = report_files(results, evaluation, curves, exhibits) | {
            "splits.csv": splits_csv(dataset)
        }
        for folder in (outputs["report"][0].uri, properties["out"]):
            for stale in ("tables", "figures"):
                storage.remove(f"{folder}/report/{stale}")
            for name, content in files.items():
                storage.write(f"{folder}/{name}", content)
            # Last, because its presence says that the run finished.
            storage.write_json(f"{folder}/results.json", results)


class Report(Component):
    SPEC_CLASS = ReportSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)


def _exhibits(inputs: Artifacts, evaluation: Evaluation, classes: list[str]) -> dict[str, Exhibit]:
    """The held-out pictures that the page shows, by digest."""
    wanted = choose_exhibits(evaluation, classes)
    files = tf.io.gfile.glob(f"{artifact_utils.get_split_uri(inputs['examples'], 'eval')}/*")
    exhibits = {}
    for record in tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        if (digest := features["digest"].bytes_list.value[0].decode()) in wanted:
            pixels = decode(features["image"].bytes_list.value[0])
            exhibits[digest] = Exhibit(
                pixels.numpy(), tf.cast(equalise(normalise(pixels)), tf.uint8).numpy()
            )
    return exhibits
