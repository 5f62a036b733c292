"""Every setting, with its default: read from YAML, then overridden by flags."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from histovote import storage
from histovote.errors import InputError
from histovote.ingest.catalogue import check_pattern
from histovote.pipeline.recipes import RECIPE_BACKBONES, RECIPES
from histovote.trainer.backbones import BACKBONES

Options = TypeVar("Options")
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Side = Annotated[int, Field(ge=75, le=2_000)]


def _as_list(value: Any) -> Any:
    return (
        [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, str)
        else value
    )


def _at_least_one(value: Any) -> Any:
    if not value:
        raise ValueError("it should name at least one")
    return _as_list(value)


Names = Annotated[list[str], BeforeValidator(_as_list)]
Several = BeforeValidator(_at_least_one)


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
    """As published."""

    batch_size: Count = 32
    hidden_units: Annotated[int, Field(ge=0)] = 256
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    l2: Annotated[float, Field(ge=0)] = 1e-4
    learning_rate: Positive = 1e-4
    decay: Annotated[float, Field(gt=0, le=1)] = 0.999
    standardise: bool = False


class FineTune(Section):
    epochs: Count = 3
    learning_rate: Positive = 1e-5


class Extractor(Section):
    path: str
    size: Side = 224
    mean: Annotated[list[float], Field(min_length=3, max_length=3)] = [0, 0, 0]
    std: Annotated[list[Positive], Field(min_length=3, max_length=3)] = [1, 1, 1]
    cost: Positive = 5


class Resources(Section):
    cpu: Positive = 4
    memory_gb: Positive = 8
    gpus: Annotated[int, Field(ge=0)] = 0
    tpus: Annotated[int, Field(ge=0)] = 0
    node_selector: dict[str, str] = {}


class Deployment(Section):
    """For the `tfx` command. `histovote run` and `tabular` ignore it."""

    pipeline: Literal["images", "table"] = "images"
    name: Annotated[str, Field(pattern="^[a-z0-9][a-z0-9-]{0,127}$")] = "histovote"
    data: str | None = None
    out: str | None = None
    root: str | None = None
    cache: str | None = None
    image: str = "histovote:local"
    volume: str | None = None
    mount: str = "/data"
    trainers: dict[str, Resources] = {}


class Settings(Section):
    """What both pipelines share."""

    protocol: Literal["patient", "paper"] = "patient"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    positive: str | None = None
    design: Literal["blocked", "one-way"] = "blocked"
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    calibrate: bool = False
    target_sensitivity: Annotated[float, Field(gt=0, le=1)] | None = None
    answer_accuracy: Annotated[float, Field(gt=0, le=1)] | None = None
    gate: Gate = Gate()
    keep_versions: Count = 5
    runner: Literal["beam", "local"] = "beam"
    beam_args: list[str] = []
    deployment: Deployment = Deployment()


class ImageSettings(Settings):
    """The defaults here are the paper's. `RECIPES` has what another recipe changes."""

    recipe: Literal["default", "paper"]
    target: Literal["label", "subtype"] = "label"
    patient_pattern: str | None = None
    backbones: Names | None = None
    extractors: dict[Annotated[str, Field(pattern="^[A-Za-z][A-Za-z0-9]{0,19}$")], Extractor] = {}
    weights: str | None = None
    clahe: bool = True
    features: Literal["last", "middle"] = "last"
    image_size: Annotated[list[Side], Field(min_length=2, max_length=2)] = [460, 700]
    pooled: bool = False
    balance: Literal["views", "weights"] = "views"
    heads: Annotated[
        list[Literal["dense", "finetune", "SVM-L", "SVM-NP", "SVM-RBF", "SVM-PUK"]], Several
    ] = ["dense"]
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 200
    head: Head = Head()
    finetune: FineTune = FineTune()
    member_orders: Annotated[list[Literal["accuracy", "diversity", "both"]], Several] = ["accuracy"]
    combiners: Annotated[list[Literal["hard", "soft", "weights", "stack"]], Several] = [
        "hard",
        "soft",
    ]
    max_latency_ms: Positive | None = None
    strategy: Literal["auto", "tpu", "mirrored", "multi_worker", "cpu"] = "auto"
    tpu: str | None = None
    precision: Literal["auto", "float32"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _from_the_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        recipe = given.get("recipe", "paper" if given.get("protocol") == "paper" else "default")
        return merged({"recipe": recipe, **RECIPES.get(str(recipe), {})}, given)

    @field_validator("backbones")
    @classmethod
    def _known_backbones(cls, names: list[str] | None) -> list[str] | None:
        if names is None:
            return None
        chosen = {name.upper() for name in names}
        if unknown := chosen - BACKBONES.keys():
            raise ValueError(f"{', '.join(sorted(unknown))} is not one of {', '.join(BACKBONES)}")
        return [name for name in BACKBONES if name in chosen]

    @field_validator("extractors")
    @classmethod
    def _new_names(cls, extractors: dict[str, Extractor]) -> dict[str, Extractor]:
        if len({name.upper() for name in [*extractors, *BACKBONES]}) < len(extractors) + len(
            BACKBONES
        ):
            raise ValueError("each needs a name that no other extractor or backbone has")
        return extractors

    @field_validator("patient_pattern")
    @classmethod
    def _regular_expression(cls, pattern: str | None) -> str | None:
        check_pattern(pattern)
        return pattern

    @property
    def wanted_backbones(self) -> Sequence[str]:
        return RECIPE_BACKBONES[self.recipe] if self.backbones is None else self.backbones


class TableSettings(Settings):
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    label: str | None = None
    id: str | None = None
    drop: Names = []
    keep: Names = []
    nominal: Names = []
    tuners: Annotated[list[Literal["grid", "swarm", "genetic"]], BeforeValidator(_as_list)] = []
    families: Annotated[list[Literal["logistic", "forest"]], BeforeValidator(_as_list)] = []


Kind = TypeVar("Kind", bound=Section)


def load_settings(
    kind: type[Kind], file: storage.Location | None, overrides: Mapping[str, Any]
) -> Kind:
    """An override of None is no override."""
    given = {name: value for name, value in overrides.items() if value is not None}
    values = merged(read_yaml(file) if file else {}, given)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(_describe(error.errors()[0], kind)) from error


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """A section in both keeps the keys that only the lower one has."""
    both = {
        name
        for name in below
        if isinstance(below[name], Mapping) and isinstance(above.get(name), Mapping)
    }
    return {**below, **above} | {name: {**below[name], **above[name]} for name in both}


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
    yaml_implicit_resolvers = {  # noqa: RUF012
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
