"""Images that are stored one by one, as PNG, JPEG or TIFF."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage.failures import raise_if_machine_failure

FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")
PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG", b"\xff\xd8\xff"
PNG_BIT_DEPTH = 24  # the position of that byte
DEEP_MODES = ("I", "F")  # `convert("RGB")` would clip these at 255
TURNED = range(2, 9)  # the EXIF orientations other than upright
Image.MAX_IMAGE_PIXELS = limits.PICTURE_PIXELS.value
warnings.simplefilter("error", Image.DecompressionBombWarning)


@contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise BadInputError(Code.FILE_LIMIT, f"an image has over {limits.PICTURE_PIXELS.value:,} pixels") from error
    except UnidentifiedImageError as error:
        raise BadInputError(Code.VIDEO_DECODE, f"the image's format is not one of {', '.join(FORMATS)}") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise_if_machine_failure(error)
        raise BadInputError(Code.VIDEO_DECODE, str(error)) from error


def _as_rgb(image: Image.Image) -> Image.Image:
    return image if image.mode.startswith(DEEP_MODES) or image.mode == "RGB" else image.convert("RGB")


def read_picture(content: bytes, *, rgb: bool = True) -> NDArray[Any]:
    """Decode an image. With `rgb`, an 8-bit image becomes RGB without alpha. Deeper images keep their values."""
    with _opened(content) as image:
        return np.asarray(_as_rgb(image) if rgb else image)


def read_shown_picture(content: bytes) -> NDArray[Any]:
    """Decode an image file as a viewer shows it: turned as its EXIF tag says, and with nothing that alpha hides."""
    with _opened(content) as image:
        if image.getexif().get(ExifTags.Base.Orientation, 1) in TURNED:
            if is_deep(content):  # such a file is stored as it is, and only some readers would turn it
                message = "it has over 8 bits a channel, and an EXIF rotation"
                raise BadInputError(Code.ROWS_VALUE, message, remedy="Save the images upright, without the tag.")
            ImageOps.exif_transpose(image, in_place=True)
        if not image.has_transparency_data or image.mode.startswith(DEEP_MODES):
            return np.asarray(_as_rgb(image))
        picture = np.asarray(image.convert("RGBA"))
    if picture[..., 3].min() < 255:
        message = "it has transparent pixels, which a video cannot hold"
        raise BadInputError(Code.ROWS_VALUE, message, remedy="Save the images without alpha.")
    return np.ascontiguousarray(picture[..., :3])


def is_deep_png(content: bytes) -> bool:
    return content.startswith(PNG_SIGNATURE) and content[PNG_BIT_DEPTH : PNG_BIT_DEPTH + 1] == b"\x10"


def is_deep(content: bytes) -> bool:
    """Whether an image has over 8 bits a channel. Pillow would read a colour PNG of that kind as its top 8 bits."""
    if content.startswith(PNG_SIGNATURE):
        return is_deep_png(content)
    return not content.startswith(JPEG_SIGNATURE) and read_picture(content).ndim == 2


def lossless(picture: NDArray[Any], *, depth: bool) -> bytes:
    """Encode an image as lerobot embeds it: TIFF for depth, and PNG otherwise."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "TIFF" if depth else "PNG")
    return buffer.getvalue()


def sample_picture(column: pa.ChunkedArray) -> tuple[list[int], bool] | None:
    """Return an image column's shape and whether it has over 8 bits, from its first or else its last image."""
    for cell in (column[0].as_py(), column[-1].as_py()):
        if isinstance(cell, dict) and isinstance(content := cell.get("bytes"), bytes):
            try:
                return list(np.atleast_3d(read_picture(content, rgb=False)).shape), is_deep(content)
            except BadInputError:
                continue
    return None


def thumbnail(picture: NDArray[Any], side: int) -> Image.Image:
    """Return a small RGB copy. Depth is shown in grey, from its nearest value to its furthest."""
    if picture.ndim == 2:
        depth = np.nan_to_num(picture.astype(np.float64), posinf=0, neginf=0)
        picture = (255 * (depth - depth.min()) / (np.ptp(depth) or 1)).astype(np.uint8)
    image = Image.fromarray(picture)
    return image.reduce(-(-max(image.size) // side)).convert("RGB")


def as_jpeg(image: Image.Image, quality: int = 70, **options: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, **options)
    return buffer.getvalue()
