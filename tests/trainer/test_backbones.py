import numpy as np
import pytest
import tensorflow as tf

from histovote.errors import InputError
from histovote.trainer import weights
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.freezing import load_network
from histovote.trainer.network import Network, features
from tests import seeded_weights

slow = pytest.mark.slow


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("MOBN", "mobilenet_v2"),
        pytest.param("VGG16", "vgg16", marks=slow),
        pytest.param("VGG19", "vgg19", marks=slow),
        pytest.param("RES50", "resnet50", marks=slow),
        pytest.param("INV3", "inception_v3", marks=slow),
        pytest.param("INRESV2", "inception_resnet_v2", marks=slow),
    ],
)
def test_features_match_timm(shared, tmp_path, name, key):
    backbone, reference = BACKBONES[name], np.load(shared / "reference/backbones.npz")
    if name == "VGG19":
        seeded_weights.write_vgg19(tmp_path)
    load_network(backbone, weights.find_weights(backbone, str(tmp_path))).save(str(tmp_path))
    network, pixels = Network.load(str(tmp_path)), tf.constant(reference[f"pixels_{backbone.size}"])
    assert relative_error(features(network, network.variables(), pixels), reference[key]) < 1e-3

    from histovote.trainer.replicas import choose_replicas

    if choose_replicas("cpu").has_bfloat16:
        fast = features(network, network.variables(backbone.float32_layers), pixels).numpy()
        cosines = (
            np.sum(fast * reference[key], axis=1)
            / np.linalg.norm(fast, axis=1)
            / np.linalg.norm(reference[key], axis=1)
        )
        assert cosines.min() > 0.998


@slow
def test_xception_loads_from_a_file_and_matches_keras(tmp_path):
    model, backbone = seeded_weights.write_xception(tmp_path), BACKBONES["XCEP"]
    network = load_network(backbone, weights.find_weights(backbone, str(tmp_path)))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8)
    expected = model(pixels / 127.5 - 1).numpy().mean(axis=(1, 2))
    assert (
        relative_error(features(network, network.variables(), tf.constant(pixels)), expected) < 1e-4
    )


def test_a_named_backbone_without_weights_is_an_error():
    with pytest.raises(InputError, match=r"XCEP .* could not be downloaded"):
        weights.check_weights(["MOBN", "XCEP"], None)


def test_default_backbones_without_weights_are_listed_while_two_remain(monkeypatch):
    monkeypatch.setattr(
        weights, "BACKBONES", {name: BACKBONES[name] for name in ("RES50", "MOBN", "XCEP")}
    )
    available = weights.check_weights(None, None)
    assert (list(available.digests), list(available.missing)) == (["RES50", "MOBN"], ["XCEP"])
    del weights.BACKBONES["RES50"]
    with pytest.raises(InputError, match="needs 2 backbones"):
        weights.check_weights(None, None)


def test_a_damaged_or_foreign_file_is_refused(tmp_path):
    mobilenet = weights.find_weights(BACKBONES["MOBN"], None).read_bytes()
    (tmp_path / "RES50.safetensors").write_bytes(mobilenet)
    (tmp_path / "MOBN.safetensors").write_bytes(mobilenet[:100_000])
    with pytest.raises(InputError, match="does not hold RES50"):
        weights.find_weights(BACKBONES["RES50"], str(tmp_path))
    with pytest.raises(InputError, match="is damaged"):
        weights.find_weights(BACKBONES["MOBN"], str(tmp_path))
