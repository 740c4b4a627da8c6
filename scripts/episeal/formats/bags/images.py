"""Raw and compressed images, and depth."""

import base64
import re
import struct
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from episeal.formats.bags.decoding import fields_of
from episeal.formats.bags.taps import Tap
from episeal.formats.footage import camera_feature
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import CAMERA_AXES, Feature
from episeal.video.decode import pixels
from episeal.video.images import PNG_SIGNATURE, is_deep, lossless, read_picture

# For each encoding: its type, how many values a pixel has, and which of them are red, green and blue.
PLAIN: dict[str, tuple[str, int, list[int] | int]] = {
    **dict.fromkeys(("rgb8", "8uc3"), ("u1", 3, [0, 1, 2])),
    **dict.fromkeys(("rgba8", "8uc4"), ("u1", 4, [0, 1, 2])),
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, [0, 0, 0])),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", 1, 0)),
    "bgr8": ("u1", 3, [2, 1, 0]),
    "bgra8": ("u1", 4, [2, 1, 0]),
    "32fc1": ("f4", 1, 0),
}
# FFmpeg's name, and the bytes of a pixel.
CONVERTED = {f"bayer_{order}8": (f"bayer_{order}8", 1) for order in ("rggb", "bggr", "gbrg", "grbg")}
CONVERTED |= dict.fromkeys(("yuv422", "uyvy"), ("uyvy422", 2)) | dict.fromkeys(("yuv422_yuy2", "yuyv"), ("yuyv422", 2))
DEPTH_UNITS = {"16uc1": "mm", "32fc1": "m"}
DEPTH_HEADER = struct.Struct("<iff")


def holds_image(message: Any) -> bool:
    fields = fields_of(message) or {}
    return "data" in fields and ("format" in fields or {"encoding", "width", "height"} <= fields.keys())


def content_of(fields: dict[str, Any]) -> bytes:
    data: Any = fields.get("data")
    try:
        return (
            base64.b64decode(data)
            if isinstance(data, str)
            else data.tobytes()
            if isinstance(data, np.ndarray)
            else bytes(data)
        )
    except (ValueError, TypeError) as error:
        raise BadInputError(Code.VIDEO_DECODE, "an image's `data` is not a byte array") from error


def encoding_of(fields: dict[str, Any]) -> str:
    """Returns an image's encoding. For a compressed image, that is the encoding before compression, if stated."""
    return re.split(r"[;\s]", str(fields.get("encoding") or fields.get("format") or "").strip().lower())[0]


def _converted(rows: NDArray[Any], width: int, encoding: str) -> NDArray[Any]:
    frame = av.VideoFrame(width, len(rows), CONVERTED[encoding][0])
    padded = np.zeros((len(rows), frame.planes[0].line_size), np.uint8)
    padded[:, : rows.shape[1]] = rows
    frame.planes[0].update(padded.tobytes())
    return pixels(frame)


def _raw(fields: dict[str, Any], content: bytes) -> NDArray[Any]:
    encoding, height, width = encoding_of(fields), fields.get("height"), fields.get("width")
    if not (isinstance(height, int) and isinstance(width, int) and isinstance(fields.get("step") or 0, int)):
        raise BadInputError(Code.BAG_MESSAGE, "an image's `height`, `width` or `step` is not an integer")
    if encoding not in PLAIN | CONVERTED:
        raise BadInputError(Code.BAG_MESSAGE, f"images of the encoding {encoding!r} cannot be read")
    kind, count, channels = PLAIN.get(encoding) or ("u1", CONVERTED[encoding][1], 0)
    dtype = np.dtype(kind).newbyteorder(">" if fields.get("is_bigendian") else "<")
    used = width * count * dtype.itemsize
    step = int(fields.get("step") or used)
    if not (0 < height * width <= limits.PICTURE_PIXELS.value and step >= used and len(content) == height * step):
        message = f"an image of {width}x{height} {encoding} with rows of {step:,} bytes has {len(content):,} bytes"
        raise BadInputError(Code.VIDEO_SIZE, message)
    rows = np.frombuffer(content, np.uint8).reshape(height, step)[:, :used]
    if encoding in CONVERTED:
        return _converted(rows, width, encoding)
    values = np.ascontiguousarray(rows).view(dtype).reshape(height, width, count)
    return np.ascontiguousarray(values if channels == [0, 1, 2] and count == 3 else values[:, :, channels], kind)


def _compressed_depth(fields: dict[str, Any], content: bytes) -> NDArray[Any]:
    if not content[DEPTH_HEADER.size :].startswith(PNG_SIGNATURE):
        raise BadInputError(Code.BAG_MESSAGE, f"depth as {fields['format']!r} cannot be read. Only PNG is supported")
    values = read_picture(content[DEPTH_HEADER.size :], rgb=False)
    if encoding_of(fields) != "32fc1":
        return values
    _, scale, offset = DEPTH_HEADER.unpack_from(content)
    with np.errstate(divide="ignore"):
        return np.where(values > 0, scale / (values.astype(np.float32) - offset), 0).astype(np.float32)


def image_of(message: Any) -> NDArray[Any]:
    """Decodes an image to RGB, or to one value per pixel if it has over 8 bits."""
    fields = fields_of(message) or {}
    content, encoding = content_of(fields), encoding_of(fields)
    if "format" not in fields:
        return _raw(fields, content)
    if "compresseddepth" in str(fields["format"]).lower() and not content.startswith(PNG_SIGNATURE):
        return _compressed_depth(fields, content)
    image = read_picture(content)
    if image.ndim == 3 and is_deep(content):
        raise BadInputError(Code.BAG_MESSAGE, "colour images of 16 bits cannot be read")
    # A Bayer image is compressed as grey, so its colours still need demosaicing.
    is_mosaic = encoding.startswith("bayer") and encoding in CONVERTED and "bgr8" not in str(fields["format"])
    return _converted(image[:, :, 0], image.shape[1], encoding) if is_mosaic else image


class ImageTap(Tap):
    is_camera = True
    has_unknown_colours = False
    _unit: str | None = None

    def feature(self, messages: list[Any]) -> Feature:
        image, encoding = image_of(messages[0]), encoding_of(fields_of(messages[0]) or {})
        self.has_unknown_colours, self._unit = encoding in ("8uc3", "8uc4"), DEPTH_UNITS.get(encoding)
        if image.ndim == 3:
            return camera_feature(*image.shape[:2])
        depth = {"info": {"is_depth_map": True, "depth_unit": self._unit}} if self._unit else {}
        return Feature.model_validate({"dtype": "image", "shape": [*image.shape, 1], "names": CAMERA_AXES} | depth)

    def row(self, messages: list[Any]) -> NDArray[Any]:
        """Returns the bytes of an embedded image. ROS marks invalid depth with NaN or infinity, and lerobot with 0."""
        image = np.nan_to_num(image_of(messages[0]), posinf=0, neginf=0)
        return np.frombuffer(lossless(image, depth=self._unit is not None), np.uint8)
