"""The pushed versions in an output folder, and what each says about itself."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from histovote import storage
from histovote.errors import InputError
from histovote.ingest.dataset import POOLED, Column, Protocol

MODEL_NAME = "histovote"
FORMAT = 1
EXTRA_ASSETS = "assets.extra"


@dataclass
class ModelInfo:
    id: str
    """Differs for every export."""
    kind: Literal["images", "table"]
    protocol: Protocol
    classes: list[str]
    positive: str | None
    members: list[str]
    """The order of the `votes` output."""
    selected: dict[str, dict[str, Any]]
    """For each group, its ensemble's `name`, `members`, `combiner` and `decision`."""
    columns: list[Column]
    trained_on: list[str]
    """Hashes of the training patients, which tell whether a later test of this model is fair."""

    def serves(self, magnification: str) -> bool:
        return magnification in self.selected or POOLED in self.selected

    def save(self, model: str) -> None:
        storage.write_json(
            f"{model}/{EXTRA_ASSETS}/histovote.json", {"format": FORMAT, **asdict(self)}
        )

    @classmethod
    def load(cls, model: str) -> "ModelInfo":
        saved = storage.read_json(f"{model}/{EXTRA_ASSETS}/histovote.json")
        if saved.pop("format") > FORMAT:
            raise InputError(f"{model} was made by a newer histovote. Upgrade to use it.")
        return cls(**saved | {"columns": [Column(**column) for column in saved["columns"]]})


def pushed_versions(out: str) -> list[int]:
    """Oldest first."""
    return sorted(int(name) for name in storage.names_in(f"{out}/serving") if name.isdecimal())


def version_folder(out: str, version: int) -> str:
    return f"{out}/serving/{version}"


def latest_version(out: str) -> int:
    if versions := pushed_versions(out):
        return versions[-1]
    if storage.exists(f"{out}/results.json"):
        raise InputError(f"{out} has no pushed model: the gate refused it. See {out}/report.html.")
    raise InputError(f"{out} has no pushed model. Name the --out folder of a finished run.")


def push(model: str, card: str, out: str, keep: int) -> int:
    """Make the model the latest version, unless it is that already, and drop the oldest ones."""
    versions = pushed_versions(out)
    if (
        versions
        and ModelInfo.load(version_folder(out, versions[-1])).id == ModelInfo.load(model).id
    ):
        return versions[-1]
    version, staging = max(versions, default=0) + 1, f"{out}/serving/.staging"
    storage.remove(staging)
    storage.copy_folder(model, staging)
    storage.write(f"{staging}/{EXTRA_ASSETS}/MODEL_CARD.md", card)
    storage.rename(staging, version_folder(out, version))
    for old in [*versions, version][:-keep]:
        storage.rename(version_folder(out, old), staging)
        storage.remove(staging)
    return version
