import cv2
import numpy as np
import pytest
from PIL import Image

from histovote.ingest.pictures import UnreadableImageError, pixel_digest, servable_bytes
from histovote.transform.preprocessing import decode
from tests.support import encoded, noise

COLOUR = noise(0).quantize(200).convert("RGB")
GREY = noise(1).convert("L")


def sixteen_bits(picture, extension):
    pixels = np.asarray(picture).astype(np.uint16) * 257
    return cv2.imencode(extension, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


FORMS = {
    "tiff": (COLOUR, encoded(COLOUR, "TIFF", compression="tiff_lzw")),
    "bmp": (COLOUR, encoded(COLOUR, "BMP")),
    "palette": (COLOUR, encoded(noise(0).quantize(200))),
    "rgba": (COLOUR, encoded(COLOUR.convert("RGBA"))),
    "cmyk": (COLOUR, encoded(COLOUR.convert("CMYK"), "TIFF")),
    "16-bit png": (COLOUR, sixteen_bits(COLOUR, ".png")),
    "16-bit tiff": (COLOUR, sixteen_bits(COLOUR, ".tif")),
    "grey": (GREY, encoded(GREY)),
    "grey with alpha": (GREY, encoded(GREY.convert("LA"))),
    "16-bit grey png": (GREY, sixteen_bits(GREY, ".png")),
    "16-bit grey tiff": (GREY, sixteen_bits(GREY, ".tif")),
    "transparent": (Image.new("RGB", (20, 20), "white"), encoded(Image.new("RGBA", (20, 20)))),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_lossless_form_reaches_the_model_as_the_same_pixels(form):
    picture, content = FORMS[form]
    assert np.array_equal(decode(servable_bytes(content)), picture.convert("RGB"))
    assert servable_bytes(content, already_checked=True) == servable_bytes(content)
    assert pixel_digest(content) == pixel_digest(encoded(picture.convert("RGB")))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"some notes", "not a PNG"),
        (encoded(COLOUR, "GIF"), "not a PNG"),
        (encoded(COLOUR)[:-20], "damaged"),
        (encoded(noise(0, (99, 99)), "JPEG")[:-900], "damaged"),
        (encoded(noise(0, (15, 99))), "less than 16 pixels"),
    ],
    ids=range(6),
)
def test_an_unusable_file_gets_its_reason(content, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        servable_bytes(content)
