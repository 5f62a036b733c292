"""Ensembler: the candidate ensembles of each group, from out-of-fold probabilities."""

import json

import numpy as np
from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types.component_spec import ChannelParameter

from histovote.components.artifacts import MEMBER_INPUTS, Candidates, DatasetPlan, member_folders
from histovote.components.base import Artifacts, Component, Properties, required
from histovote.ensemble.candidates import Contest, build_candidates
from histovote.trainer.members import describe_member, load_member


class EnsemblerSpec(types.ComponentSpec):
    # JSON, for `Contest.from_options`.
    PARAMETERS = {"contest": required(str)}
    INPUTS = {"plan": ChannelParameter(type=DatasetPlan), **MEMBER_INPUTS}
    OUTPUTS = {"candidates": ChannelParameter(type=Candidates)}


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        dataset, folders = inputs["plan"][0].dataset(), member_folders(inputs)
        contest = Contest.from_options(json.loads(properties["contest"]), dataset.positive_index)
        groups = {}
        for group in dataset.groups:
            members = [load_member(folder, group) for folder in folders.values()]
            labels = members[0].out_of_fold.labels
            groups[group] = {
                "candidates": [vars(one) for one in build_candidates(members, contest)],
                "commonest_class_accuracy": float(np.bincount(labels).max() / len(labels)),
            }
        descriptions = {name: describe_member(folder) for name, folder in folders.items()}
        outputs["candidates"][0].write_json(
            {"method": contest.method, "members": descriptions, "groups": groups}
        )


class Ensembler(Component):
    SPEC_CLASS = EnsemblerSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
