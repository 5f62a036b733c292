import numpy as np
import pytest
import tensorflow as tf

from histovote.trainer.balancing import view_of
from histovote.trainer.extraction import extract_features
from histovote.trainer.feature_cache import FeatureCache
from histovote.trainer.network import INPUT, Network, Step, features
from histovote.trainer.replicas import choose_replicas

RANDOM = np.random.default_rng(0)
NETWORK = Network(
    16,
    [0.5] * 3,
    [0.5] * 3,
    [
        Step("c", "convolution", [INPUT], {"stride": 2, "padding": "VALID"}),
        Step("r", "relu", ["c"]),
    ],
    {"c/kernel": RANDOM.normal(size=(3, 3, 3, 5)).astype(np.float32)},
)
IMAGES = {f"image {index}": RANDOM.integers(0, 256, (16, 16, 3), np.uint8) for index in range(11)}
WANTED = [(digest, view) for digest in IMAGES for view in (0, 5)]


def extract(folder, wanted=WANTED, images=IMAGES):
    return extract_features(
        NETWORK, wanted, images.items, choose_replicas("cpu"), FeatureCache(str(folder)), None
    )


def test_batches_and_their_padding_leave_no_trace(tmp_path):
    found = extract(tmp_path)
    assert sorted(found) == sorted(WANTED)
    for (digest, view), row in found.items():
        [expected] = features(
            NETWORK, NETWORK.variables(), tf.constant(view_of(IMAGES[digest], view)[None])
        ).numpy()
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
    [shard] = tmp_path.iterdir()
    shard.write_bytes(damage(shard.read_bytes()))
    second = extract(tmp_path)
    assert all(np.array_equal(second[key], first[key]) for key in WANTED)
    assert not shard.exists()
