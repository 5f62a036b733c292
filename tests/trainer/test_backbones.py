from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from histovote.errors import InputError
from histovote.trainer import weights
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.freezing import load_network
from histovote.trainer.network import Network, pool, tapped_outputs
from histovote.trainer.replicas import choose_replicas
from tests import seeded_weights

slow = pytest.mark.slow


def features(network, pixels, bfloat16_from=None):
    return pool(network.runner(bfloat16_from, packed=bfloat16_from is None)(pixels), network.spread)


def assert_can_be_cut(network, backbone, pixels):
    [frozen] = network.tapped([backbone.frozen_until], spread=False).runner()(pixels)
    tail = network.after(backbone.frozen_until)
    resumed = pool(
        tapped_outputs(
            tail, {name: tf.constant(array) for name, array in tail.weights.items()}, frozen
        ),
        spread=False,
    )
    assert relative_error(resumed, features(network, pixels)) < 1e-5
    assert len(network.tapped(backbone.middle, spread=True).runner()(pixels)) == len(
        backbone.middle
    )


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("MOBN", "mobilenet_v2"),
        ("DINO", "dinov2_small"),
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
    load_network(backbone, weights.find_weights(backbone, str(tmp_path)), [backbone.size] * 2).save(
        str(tmp_path)
    )
    network, pixels = Network.load(str(tmp_path)), tf.constant(reference[f"pixels_{backbone.size}"])
    assert relative_error(features(network, pixels), reference[key]) < 1e-3
    assert_can_be_cut(network, backbone, pixels[:1])

    if choose_replicas("cpu").has_bfloat16:
        fast = features(network, pixels, backbone.float32_layers).numpy()
        cosines = (
            np.sum(fast * reference[key], axis=1)
            / np.linalg.norm(fast, axis=1)
            / np.linalg.norm(reference[key], axis=1)
        )
        assert cosines.min() > 0.998


@slow
def test_xception_loads_from_a_file_and_matches_keras(tmp_path):
    model, backbone = seeded_weights.write_xception(tmp_path), BACKBONES["XCEP"]
    network = load_network(backbone, weights.find_weights(backbone, str(tmp_path)), [224, 224])
    pixels = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8)
    expected = model(pixels / 127.5 - 1).numpy().mean(axis=(1, 2))
    assert relative_error(features(network, tf.constant(pixels)), expected) < 1e-4
    assert_can_be_cut(network, backbone, tf.constant(pixels[:1]))


def test_a_named_backbone_without_weights_is_an_error():
    with pytest.raises(InputError, match=r"XCEP .* could not be downloaded"):
        weights.check_weights(["MOBN", "XCEP"], None, all_needed=True)


def test_default_backbones_without_weights_are_listed_while_two_remain():
    available = weights.check_weights(["RES50", "MOBN", "XCEP"], None, all_needed=False)
    assert (list(available.digests), list(available.missing)) == (["RES50", "MOBN"], ["XCEP"])
    with pytest.raises(InputError, match="needs 2 backbones"):
        weights.check_weights(["MOBN", "XCEP"], None, all_needed=False)


@slow
def test_concurrent_calls_with_tapped_shortcuts_equal_lone_ones():
    backbone = BACKBONES["RES50"]
    taps = [f"conv{stage}_block{block}_out_relu" for stage in (2, 3) for block in (1, 2, 3)]
    runner = (
        load_network(backbone, weights.find_weights(backbone, None), [48, 48])
        .tapped(taps, spread=True)
        .runner()
    )
    run = tf.function(lambda pixels: pool(runner(pixels), spread=True), autograph=False)
    images = np.random.default_rng(0).integers(0, 256, (5, 1, 48, 48, 3), np.uint8)
    alone = [run(image).numpy() for image in images]
    with ThreadPoolExecutor(4) as threads:
        assert all(
            threads.map(
                lambda index: np.array_equal(run(images[index % 5]), alone[index % 5]), range(1500)
            )
        )


def test_a_damaged_or_foreign_file_is_refused(tmp_path):
    mobilenet = weights.find_weights(BACKBONES["MOBN"], None).read_bytes()
    (tmp_path / "RES50.safetensors").write_bytes(mobilenet)
    (tmp_path / "MOBN.safetensors").write_bytes(mobilenet[:100_000])
    with pytest.raises(InputError, match="does not hold RES50"):
        weights.find_weights(BACKBONES["RES50"], str(tmp_path))
    with pytest.raises(InputError, match="is damaged"):
        weights.find_weights(BACKBONES["MOBN"], str(tmp_path))
