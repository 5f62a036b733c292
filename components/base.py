"""What all of histovote's components share."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfx import types
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.types.component_spec import ExecutionParameter

Artifacts = Mapping[str, Sequence[types.Artifact]]
Properties = Mapping[str, Any]


def optional(kind: type) -> ExecutionParameter:
    return ExecutionParameter(type=kind, optional=True)


def required(kind: type) -> ExecutionParameter:
    return ExecutionParameter(type=kind)


class Component(BaseComponent):
    """Takes its spec's inputs and parameters by name, and makes the output channels itself."""

    def __init__(self, **arguments: Any) -> None:
        outputs = {
            name: types.Channel(type=output.type)
            for name, output in self.SPEC_CLASS.OUTPUTS.items()
        }
        given = {name: value for name, value in arguments.items() if value is not None}
        super().__init__(self.SPEC_CLASS(**given, **outputs))


class BeamComponent(Component, BaseBeamComponent):
    pass
