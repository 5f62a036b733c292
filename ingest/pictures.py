"""Check an image file, and put it in a form that the served model decodes."""

import base64
import hashlib
import io
import warnings

import numpy as np
from PIL import Image

from histovote import storage
from histovote.errors import InputError

EXTENSIONS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
SLIDE_EXTENSIONS = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".bif", ".czi", ".isyntax")
MOST_PIXELS = 40_000_000
MOST_BYTES = 400_000_000
SHORTEST_SIDE = 16
TILE_IT = "Cut a whole-slide image into tiles first"


class UnreadableImageError(InputError):
    """The message is the reason alone: the caller knows the file's name."""


class OversizedImageError(UnreadableImageError):
    pass


def read_image(location: storage.Location) -> bytes:
    if storage.size(location) > MOST_BYTES:
        raise OversizedImageError(f"it is larger than {MOST_BYTES // 10**6} MB. {TILE_IT}")
    return storage.read_bytes(location)


def servable_bytes(encoded: bytes, *, already_checked: bool = False) -> bytes:
    """The picture as RGB PNG or JPEG: the bytes themselves if they already are that."""
    picture = Image.open(io.BytesIO(encoded)) if already_checked else _decode(encoded)
    if picture.format in ("PNG", "JPEG", "MPO") and picture.mode == "RGB":
        return encoded
    return png_bytes(_as_rgb(picture))


def pixel_digest(encoded: bytes) -> str:
    """Equal for equal pixels, whatever the file format."""
    picture = _as_rgb(_decode(encoded))
    digest = hashlib.sha256(repr(picture.size).encode())
    digest.update(picture.tobytes())
    return digest.hexdigest()[:32]


def png_bytes(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def jpeg_data_url(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return data_url("image/jpeg", buffer.getvalue())


def _decode(encoded: bytes) -> Image.Image:
    if not encoded:
        raise UnreadableImageError("the file is empty")
    too_large = OversizedImageError(f"it has more than {MOST_PIXELS:,} pixels. {TILE_IT}")
    try:
        picture = Image.open(io.BytesIO(encoded), formats=["PNG", "JPEG", "TIFF", "BMP"])
        if picture.width * picture.height > MOST_PIXELS:
            raise too_large
        if picture.format == "PNG":
            # Pillow decodes a PNG with a bad checksum or no end, which TensorFlow refuses.
            Image.open(io.BytesIO(encoded)).verify()
        picture.load()
    except OversizedImageError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImageError("it is not a PNG, JPEG, TIFF or BMP image") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UnreadableImageError(f"the image is damaged ({error})") from error
    if min(picture.size) < SHORTEST_SIDE:
        raise UnreadableImageError(f"it is less than {SHORTEST_SIDE} pixels wide or high")
    return picture


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode == "RGB":
        return picture
    if picture.mode.startswith(("I", "F")):
        picture = _as_eight_bits(np.asarray(picture))
    if picture.has_transparency_data:
        # Where a slide has no tissue, it is white.
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return picture.convert("RGB")


def _as_eight_bits(grey: np.ndarray) -> Image.Image:
    """Keep the top eight of the bits in use: Pillow itself would clip at 255."""
    if grey.dtype.kind == "f" and grey.max() <= 1:
        grey = np.rint(grey * 255)
    levels = np.nan_to_num(grey).clip(min=0).astype(np.int64)
    return Image.fromarray((levels >> max(int(levels.max()).bit_length() - 8, 0)).astype(np.uint8))


# `MOST_PIXELS` is the stricter limit, and has its own message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
