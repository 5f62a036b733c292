"""From the settings: the members to train, what each Trainer is told, and how they compete."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from histovote import storage
from histovote.ensemble.decision import DecisionOptions
from histovote.errors import InputError
from histovote.pipeline.settings import ImageSettings, Settings, TableSettings
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.kernels import KERNELS
from histovote.trainer.member_specs import MOST_MEMBERS, ImageMember, TableMember

if TYPE_CHECKING:
    from histovote.trainer.weights import Available

_FOR_EVERY_TRAINER = {
    "weights",
    "seed",
    "strategy",
    "tpu",
    "precision",
    "clahe",
    "balance",
    "finetune",
}


def available_weights(settings: ImageSettings) -> "Available":
    """Check all weights before any work starts, and make their paths in `settings` absolute."""
    from histovote.trainer.weights import check_weights, weights_digest

    settings.weights = settings.weights and storage.absolute(settings.weights)
    available = check_weights(
        settings.wanted_backbones, settings.weights, all_needed=settings.backbones is not None
    )
    for name, extractor in settings.extractors.items():
        extractor.path = storage.absolute(extractor.path)
        available.digests[name] = weights_digest(extractor.path)
    image_trainer_configs(settings, available.digests, None)
    return available


def image_trainer_configs(
    settings: ImageSettings, digests: Mapping[str, str], cache: str | None
) -> list[dict[str, Any]]:
    """One for each head on each backbone in `digests`."""
    members = [
        _image_member(settings, backbone, head)
        for backbone in digests
        for head in dict.fromkeys(settings.heads)
        if head != "finetune" or backbone in BACKBONES
    ]
    if not 2 <= len(members) <= MOST_MEMBERS:
        raise InputError(
            f"an ensemble needs 2 to {MOST_MEMBERS} members, and these backbones and heads "
            f"make {len(members)}."
        )
    shared = settings.model_dump(include=_FOR_EVERY_TRAINER) | {
        "cache": cache,
        "head": {"epochs": settings.epochs, **settings.head.model_dump()},
        "timed": settings.max_latency_ms is not None,
    }
    # The digest makes TFX train again when the weights change.
    return [
        shared | {"member": asdict(member), "digest": digests[member.backbone]}
        for member in members
    ]


def image_shapes(settings: ImageSettings) -> list[tuple[int, ...]]:
    """Those of every backbone, so that adding one does not run Transform again."""
    members = [
        _image_member(settings, name, head)
        for name in [*BACKBONES, *settings.extractors]
        for head in settings.heads
    ]
    return sorted({tuple(member.shape) for member in members})


def table_trainer_configs(settings: TableSettings) -> list[dict[str, Any]]:
    members = [
        *(TableMember(kernel, kernel) for kernel in KERNELS),
        *(
            TableMember(f"{kernel}-{tuner.upper()}", kernel, tuner)
            for tuner in settings.tuners
            for kernel in KERNELS
        ),
        *(TableMember(family.upper(), family) for family in settings.families),
    ]
    return [{"member": asdict(member), "seed": settings.seed} for member in dict.fromkeys(members)]


def contest_options(settings: Settings) -> dict[str, Any]:
    method = "voting" if isinstance(settings, ImageSettings) else "stacking"
    options = settings.model_dump(include={"seed", "member_orders", "combiners"})
    return options | {"method": method, "decision": asdict(settings.options(DecisionOptions))}


def _image_member(settings: ImageSettings, backbone: str, head: str) -> ImageMember:
    name = backbone if head == "dense" else f"{backbone}-{head.upper()}"
    if own := settings.extractors.get(backbone):
        return ImageMember(name, backbone, head, "last", [own.size] * 2, own.model_dump())
    if settings.features == "middle" and head != "finetune":
        return ImageMember(name, backbone, head, "middle", settings.image_size)
    return ImageMember(name, backbone, head, "last", [BACKBONES[backbone].size] * 2)
