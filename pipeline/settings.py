"""Every setting, with its default: read from YAML, then overridden by flags."""

import difflib
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from histovote import storage
from histovote.errors import InputError
from histovote.ingest.catalogue import check_pattern
from histovote.trainer.backbones import BACKBONES

Options = TypeVar("Options")
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]


def _as_list(value: Any) -> Any:
    return (
        [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, str)
        else value
    )


Names = Annotated[list[str], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    def options(self, kind: type[Options]) -> Options:
        """The dataclass through which a lower layer takes its share of the settings."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})  # type: ignore[arg-type]


class Gate(Section):
    above_chance: bool = True
    min_accuracy: Share = 0.0
    min_balanced_accuracy: Share = 0.0
    max_drop: Share = 0.05


class Head(Section):
    batch_size: Count = 32
    hidden_units: Count = 256
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    l2: Annotated[float, Field(ge=0)] = 1e-4
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4
    decay: Annotated[float, Field(gt=0, le=1)] = 0.99


class Settings(Section):
    """What both pipelines share."""

    protocol: Literal["patient", "paper"] = "patient"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    positive: str | None = None
    design: Literal["blocked", "one-way"] = "blocked"
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    gate: Gate = Gate()
    keep_versions: Count = 5
    runner: Literal["beam", "local"] = "beam"
    beam_args: list[str] = []


class ImageSettings(Settings):
    backbones: Names | None = None
    weights: str | None = None
    patient_pattern: str | None = None
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 200
    head: Head = Head()
    strategy: Literal["auto", "tpu", "mirrored", "multi_worker", "cpu"] = "auto"
    tpu: str | None = None
    precision: Literal["auto", "float32"] = "auto"

    @field_validator("backbones")
    @classmethod
    def _known_backbones(cls, names: list[str] | None) -> list[str] | None:
        if names is None:
            return None
        chosen = {name.upper() for name in names}
        if unknown := chosen - BACKBONES.keys():
            raise ValueError(f"{', '.join(sorted(unknown))} is not one of {', '.join(BACKBONES)}")
        if len(chosen) < 2:
            raise ValueError("an ensemble needs at least two")
        return [name for name in BACKBONES if name in chosen]

    @field_validator("patient_pattern")
    @classmethod
    def _regular_expression(cls, pattern: str | None) -> str | None:
        check_pattern(pattern)
        return pattern


class TableSettings(Settings):
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    label: str | None = None
    id: str | None = None
    drop: Names = []
    keep: Names = []
    nominal: Names = []


Kind = TypeVar("Kind", bound=Section)


def load_settings(
    kind: type[Kind], file: storage.Location | None, overrides: Mapping[str, Any]
) -> Kind:
    """An override of None is no override."""
    values = read_yaml(file) if file else {}
    for name, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(values.get(name), dict):
            values[name] |= value
        elif value is not None:
            values[name] = value
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(_describe(error.errors()[0], kind)) from error


def read_yaml(file: storage.Location) -> dict[str, Any]:
    if not storage.exists(file) or storage.is_folder(file):
        raise InputError(f"the settings file {file} does not exist.")
    try:
        # Every value stays text until its setting gives it a type: a class may be called `no`.
        values = yaml.load(storage.read_bytes(file), _TextLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold lines such as `epochs: 200`.")
    return values


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _describe(problem: Mapping[str, Any], kind: type[Section]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = []
        for key, field in kind.model_fields.items():
            nested = type(field.default).model_fields if isinstance(field.default, Section) else {}
            known += [f"{key}.{inner}" for inner in nested] or [key]
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
        return f"there is no setting {name}. {hint}"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name} cannot be {problem['input']!r}: {reason}."
