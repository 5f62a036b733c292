"""Ensembler: the candidate ensembles of each group, from out-of-fold probabilities."""

import numpy as np
from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types.component_spec import ChannelParameter

from histovote.components.artifacts import MEMBER_INPUTS, Candidates, DatasetPlan, member_folders
from histovote.components.base import Artifacts, Component, Properties, required
from histovote.ensemble.candidates import build_candidates
from histovote.ensemble.metrics import Average
from histovote.trainer.members import describe_member, load_member


class EnsemblerSpec(types.ComponentSpec):
    PARAMETERS = {"method": required(str), "seed": required(int)}
    INPUTS = {"plan": ChannelParameter(type=DatasetPlan), **MEMBER_INPUTS}
    OUTPUTS = {"candidates": ChannelParameter(type=Candidates)}


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        dataset, folders, method = (
            inputs["plan"][0].dataset(),
            member_folders(inputs),
            properties["method"],
        )
        # Each paper has its own way to average precision and recall.
        average: Average = "weighted"
        if method == "voting":
            average = (
                "macro" if dataset.positive is None else dataset.classes.index(dataset.positive)
            )
        groups = {}
        for group in dataset.groups:
            members = [load_member(folder, group) for folder in folders.values()]
            labels = members[0].out_of_fold.labels
            groups[group] = {
                "candidates": [
                    vars(one)
                    for one in build_candidates(members, method, average, properties["seed"])
                ],
                "commonest_class_accuracy": float(np.bincount(labels).max() / len(labels)),
            }
        descriptions = {name: describe_member(folder) for name, folder in folders.items()}
        outputs["candidates"][0].write_json(
            {"method": method, "members": descriptions, "groups": groups}
        )


class Ensembler(Component):
    SPEC_CLASS = EnsemblerSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
