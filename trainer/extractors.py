"""The frozen part of a member, as its specification describes it."""

from dataclasses import dataclass

from histovote import storage
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.freezing import load_network
from histovote.trainer.member_specs import ImageMember
from histovote.trainer.network import Network
from histovote.trainer.own_extractor import OwnExtractor
from histovote.trainer.weights import find_weights, weights_digest

Extractor = Network | OwnExtractor


@dataclass
class Frozen:
    extractor: Extractor
    source: str
    digest: str
    cost: float
    """Billions of multiply-adds per image, roughly."""
    float32_layers: int | None
    """None if it cannot run in bfloat16."""
    tail: Network | None = None
    """The blocks after it, which are to be fine-tuned."""


def freeze(member: ImageMember, weights_folder: str | None) -> Frozen:
    if own := member.own:
        return Frozen(
            OwnExtractor.read(own), own["path"], weights_digest(own["path"]), own["cost"], None
        )
    backbone = BACKBONES[member.backbone]
    file = find_weights(backbone, weights_folder)
    network, tail, cost = load_network(backbone, file, member.shape), None, backbone.cost
    if member.head == "finetune":
        network, tail = (
            network.tapped([backbone.frozen_until], spread=False),
            network.after(backbone.frozen_until),
        )
    elif member.features == "middle":
        network = network.tapped(backbone.middle, spread=True)
        cost *= member.shape[0] * member.shape[1] / backbone.size**2
    return Frozen(
        network, backbone.source, weights_digest(file), cost, backbone.float32_layers, tail
    )


def load_extractor(folder: str) -> Extractor:
    return (OwnExtractor if storage.exists(f"{folder}/extractor.json") else Network).load(folder)
