import numpy as np
import pytest
import tensorflow as tf

from histovote.trainer.balancing import view_of
from histovote.trainer.extraction import extract_features
from histovote.trainer.feature_cache import FeatureCache
from histovote.trainer.network import INPUT, Network, Step, pool
from histovote.trainer.replicas import choose_replicas

RANDOM = np.random.default_rng(0)
NETWORK = Network(
    [0.5] * 3,
    [0.5] * 3,
    [
        Step("c", "convolution", [INPUT], {"stride": 2, "padding": "VALID"}),
        Step("r", "relu", ["c"]),
    ],
    {"c/kernel": RANDOM.normal(size=(3, 3, 3, 5)).astype(np.float32)},
    ["r"],
)
IMAGES = {f"image {index}": RANDOM.integers(0, 256, (224, 224, 3), np.uint8) for index in range(11)}
WANTED = [(digest, view) for digest in IMAGES for view in (0, 5)]


def build():
    runner = NETWORK.runner()
    return lambda pixels: [pool(runner(pixels), spread=False)]


def extract(folder, wanted=WANTED, images=IMAGES):
    return extract_features(
        build, wanted, images.items, choose_replicas("cpu"), FeatureCache(str(folder / "key"))
    )


def test_batches_and_their_padding_leave_no_trace(tmp_path):
    found = extract(tmp_path)
    assert sorted(found) == sorted(WANTED)
    for (digest, view), row in found.items():
        [expected] = build()(tf.constant(view_of(IMAGES[digest], view)[None]))[0].numpy()
        assert row == pytest.approx(expected, abs=1e-5)


def test_only_new_images_pass_through_the_network(tmp_path):
    first = extract(tmp_path, WANTED[:-2])
    second = extract(
        tmp_path, images={digest: np.zeros_like(pixels) for digest, pixels in IMAGES.items()}
    )
    assert all(np.array_equal(second[key], first[key]) for key in first)
    assert np.array_equal(second[WANTED[-1]], second[WANTED[-2]])


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:200], lambda data: b"", lambda data: data[:-600] + bytes(40) + data[-560:]],
)
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    first = extract(tmp_path)
    [shard] = (tmp_path / "key").iterdir()
    shard.write_bytes(damage(shard.read_bytes()))
    second = extract(tmp_path)
    assert all(np.array_equal(second[key], first[key]) for key in WANTED)
    assert not shard.exists()


def test_features_that_no_run_can_use_are_deleted(tmp_path):
    FeatureCache(str(tmp_path / "older code")).add({("image 0", 0): np.zeros(5)})
    FeatureCache(str(tmp_path / "key")).add({("deleted image", 0): np.zeros(5)})
    extract(tmp_path)
    assert len(list(tmp_path.rglob("*.npz"))) == 1
