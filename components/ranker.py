"""Ranker: cluster each group's candidates, order the best cluster, and select one."""

from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types.component_spec import ChannelParameter

from histovote.components.artifacts import Candidates, Ranking
from histovote.components.base import Artifacts, Component, Properties, required
from histovote.ensemble.candidates import BORDA_METRICS, Candidate
from histovote.ensemble.ranking import select, standings


class RankerSpec(types.ComponentSpec):
    PARAMETERS = {"design": required(str), "alpha": required(float)}
    INPUTS = {"candidates": ChannelParameter(type=Candidates)}
    OUTPUTS = {"ranking": ChannelParameter(type=Ranking)}


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        contest = inputs["candidates"][0].read_json()
        metrics = BORDA_METRICS[contest["method"]]
        for group in contest["groups"].values():
            candidates = [Candidate(**candidate) for candidate in group["candidates"]]
            scores = [
                [candidate.fold_scores[metric] for metric in metrics] for candidate in candidates
            ]
            ranked = standings(scores, properties["design"], properties["alpha"])
            group["standings"] = [vars(standing) for standing in ranked]
            group["selected"] = select(candidates, ranked).name
        outputs["ranking"][0].write_json(contest)


class Ranker(Component):
    SPEC_CLASS = RankerSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
