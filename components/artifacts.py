"""The artifacts that histovote's components pass on, and how to read them."""

from collections.abc import Sequence
from typing import Any

from tfx import types
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.utils import path_utils

from histovote import storage
from histovote.components.base import Artifacts
from histovote.ingest.dataset import Dataset
from histovote.trainer.member_specs import MOST_MEMBERS
from histovote.trainer.members import describe_member

MEMBER_INPUTS = {
    f"member_{number}": ChannelParameter(type=standard_artifacts.Model, optional=True)
    for number in range(1, MOST_MEMBERS + 1)
}
"""Kubeflow cannot join several channels into one input, so each member has an input of its own."""


class JsonArtifact(types.Artifact):
    def read_json(self) -> Any:
        return storage.read_json(f"{self.uri}/content.json")

    def write_json(self, content: Any) -> None:
        storage.write_json(f"{self.uri}/content.json", content)


class DatasetPlan(JsonArtifact):
    """Every example's label, patient and fold, and what was left out."""

    TYPE_NAME = "histovote.DatasetPlan"

    def dataset(self) -> Dataset:
        return Dataset.from_json(self.read_json())


class Candidates(JsonArtifact):
    """For each group, the members and ensembles with their scores in each fold."""

    TYPE_NAME = "histovote.Candidates"


class Ranking(JsonArtifact):
    """`Candidates`, with each one's standing and the selected one."""

    TYPE_NAME = "histovote.Ranking"


class RunReport(types.Artifact):
    """`report.html`, `results.json` and the files beside them."""

    TYPE_NAME = "histovote.RunReport"


def member_arguments(channels: Sequence[types.BaseChannel]) -> dict[str, types.BaseChannel]:
    return dict(zip(list(MEMBER_INPUTS)[: len(channels)], channels, strict=True))


def model_folder(model: types.Artifact) -> str:
    return path_utils.serving_model_dir(model.uri)


def member_folders(inputs: Artifacts) -> dict[str, str]:
    """Each member's folder by its name, in the order of the inputs."""
    folders = [model_folder(inputs[name][0]) for name in MEMBER_INPUTS if inputs.get(name)]
    return {describe_member(folder)["name"]: folder for folder in folders}
