"""Ranker: cluster each group's candidates, order the best cluster, and select one."""

import math

from tfx import types
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types.component_spec import ChannelParameter

from histovote.components.artifacts import Candidates, Ranking
from histovote.components.base import Artifacts, Component, Properties, optional, required
from histovote.ensemble.candidates import BORDA_METRICS, Candidate
from histovote.ensemble.ranking import rank_candidates, select_within


class RankerSpec(types.ComponentSpec):
    PARAMETERS = {
        "design": required(str),
        "alpha": required(float),
        "max_latency_ms": optional(float),
    }
    INPUTS = {"candidates": ChannelParameter(type=Candidates)}
    OUTPUTS = {"ranking": ChannelParameter(type=Ranking)}


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        contest = inputs["candidates"][0].read_json()
        rules = BORDA_METRICS[contest["method"]], properties["design"], properties["alpha"]
        for group in contest["groups"].values():
            candidates = [Candidate(**candidate) for candidate in group["candidates"]]
            group["standings"] = list(map(vars, rank_candidates(candidates, *rules)))
            group["selected"] = select_within(
                candidates, properties.get("max_latency_ms") or math.inf, *rules
            ).name
        outputs["ranking"][0].write_json(contest)


class Ranker(Component):
    SPEC_CLASS = RankerSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
