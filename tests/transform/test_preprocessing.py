import cv2
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from histovote.transform.clahe import clahe
from histovote.transform.preprocessing import decode, equalise, normalise, prepare
from tests.support import encoded, noise


def assert_matches_opencv(channel):
    difference = np.abs(
        clahe(tf.constant(channel, tf.int32)).numpy() - cv2.createCLAHE(2.0, (8, 8)).apply(channel)
    )
    assert difference.max() <= 1
    assert difference.mean() < 0.05


def test_clahe_matches_opencv_on_real_images(shared):
    files = list((shared / "data/breakhis-originals").rglob("*.png"))
    assert len(files) == 33
    for file in files:
        assert_matches_opencv(np.array(Image.open(file).convert("L")))


@pytest.mark.parametrize("shape", [(64, 64), (50, 50), (64, 67), (101, 80), (16, 16), (17, 300)])
def test_clahe_matches_opencv_whether_or_not_the_tiles_divide(shape):
    assert_matches_opencv(
        np.random.default_rng(0).normal(130, 25, shape).clip(0, 255).astype(np.uint8)
    )


def test_the_whole_chain_matches_opencv(shared):
    file = min((shared / "data/breakhis-originals").rglob("*.png"))
    stretched = cv2.normalize(np.array(Image.open(file)), None, 0, 255, cv2.NORM_MINMAX)
    planes = cv2.cvtColor(stretched, cv2.COLOR_RGB2YCrCb)
    planes[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(planes[..., 0])
    expected = cv2.resize(
        cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB), (224, 224), interpolation=cv2.INTER_AREA
    )
    [pixels] = prepare(file.read_bytes(), [(224, 224)])
    # OpenCV rounds to whole levels after each of its five steps.
    assert np.abs(pixels.numpy().astype(int) - expected).mean() < 1.5


def test_normalisation_stretches_to_the_full_range():
    assert normalise(tf.constant([[[50, 100, 150]]], tf.uint8)).numpy().ravel() == pytest.approx(
        [0, 127.5, 255]
    )


def test_a_blank_image_stays_finite():
    assert np.isfinite(equalise(normalise(tf.fill([32, 32, 3], tf.constant(200, tf.uint8))))).all()


def test_a_jpeg_has_the_pixels_that_other_programs_see(tmp_path):
    noise(0, (64, 48)).save(tmp_path / "a.jpg")
    assert np.array_equal(decode((tmp_path / "a.jpg").read_bytes()), Image.open(tmp_path / "a.jpg"))


def test_a_small_image_is_enlarged():
    assert [one.shape for one in prepare(encoded(noise(0)), [(224, 224), (299, 299)])] == [
        (224, 224, 3),
        (299, 299, 3),
    ]
