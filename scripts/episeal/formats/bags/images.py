"""Raw and compressed images, and depth."""

import base64
import re
import struct
from enum import StrEnum
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from episeal.formats.bags.containers import Channel
from episeal.formats.bags.decoding import fields_of
from episeal.formats.bags.taps import Tap
from episeal.formats.footage import camera_feature
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import CAMERA_AXES, Feature
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.mapping import Stream
from episeal.video.decode import pixels
from episeal.video.images import JPEG_SIGNATURE, PNG_SIGNATURE, is_deep, lossless, read_picture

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
CONVERTED |= {name: (name, 1) for name in ("nv12", "nv21", "nv24")}
CHROMA = {"nv12": 0.5, "nv21": 0.5, "nv24": 2}  # the size of the second plane, relative to the first
DEPTH_UNITS = {"16uc1": "mm", "32fc1": "m"}
DEPTH_HEADER = struct.Struct("<iff")


class Kind(StrEnum):
    """What an image's values mean once they are decoded. Encodings of one kind can share a feature."""

    COLOUR = "colour"
    SWAPPED = "colour with red and blue swapped"
    UNKNOWN = "colour in an unknown order"
    UNSTATED = "three or four channels with no stated meaning"
    GREY = "grey"
    DEEP_GREY = "grey of 16 bits"
    MILLIMETRES = "depth in millimetres (16UC1)"
    METRES = "depth in metres (32FC1)"


KINDS = {"mono8": Kind.GREY, "8uc1": Kind.GREY, "mono16": Kind.DEEP_GREY}
KINDS |= {"16uc1": Kind.MILLIMETRES, "32fc1": Kind.METRES, "8uc3": Kind.UNSTATED, "8uc4": Kind.UNSTATED}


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


def kind_of(fields: dict[str, Any]) -> Kind:
    encoding = encoding_of(fields)
    compression = str(fields.get("format", "")).lower().partition(";")[2]
    if encoding == "8uc3" and "format" not in fields and "timestamp" in fields:  # Foxglove defines it as BGR
        return Kind.SWAPPED
    if "compressed bgr" in compression and encoding in ("8uc3", "8uc4"):
        return Kind.COLOUR
    if encoding in KINDS or not compression or "compressed bgr" in compression:
        return KINDS.get(encoding, Kind.COLOUR)
    # image_transport then gave RGB to OpenCV, which expects BGR. Other nodes write the same words over true colours.
    is_rgb = encoding in ("rgb8", "rgba8")
    if is_rgb and "tiff" in compression:
        return Kind.SWAPPED
    return Kind.UNKNOWN if is_rgb or "compressed rgb" in compression else Kind.COLOUR


def _converted(planes: list[NDArray[Any]], width: int, encoding: str) -> NDArray[Any]:
    frame = av.VideoFrame(width, len(planes[0]), CONVERTED[encoding][0])
    for plane, rows in zip(frame.planes, planes, strict=True):
        padded = np.zeros((len(rows), plane.line_size), np.uint8)
        padded[:, : rows.shape[1]] = rows[:, : plane.line_size]
        plane.update(padded.tobytes())
    return pixels(frame)


def _planar(content: bytes, height: int, width: int, step: int, encoding: str) -> NDArray[Any]:
    """Converts a plane of brightness that is followed by a plane of U and V in pairs."""
    is_halved = CHROMA[encoding] < 1
    if is_halved and (height % 2 or width % 2):
        raise BadInputError(Code.VIDEO_SIZE, f"an image of {encoding} needs even sides, and is {width}x{height}")
    luma, chroma = np.split(np.frombuffer(content, np.uint8), [height * step])
    chroma = chroma.reshape(-1, step)[:, :width] if is_halved else chroma.reshape(height, -1)[:, : 2 * width]
    return _converted([luma.reshape(height, step)[:, :width], chroma], width, encoding)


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
    if encoding == "nv24" and step >= 2 * width and len(content) * 2 == height * step * 3:
        step //= 2  # some drivers give the step of the second plane
    size = height * step * (1 + CHROMA.get(encoding, 0))
    if not (0 < height * width <= limits.PICTURE_PIXELS.value and step >= used and len(content) == size):
        message = f"an image of {width}x{height} {encoding} with rows of {step:,} bytes has {len(content):,} bytes"
        raise BadInputError(Code.VIDEO_SIZE, message)
    if encoding in CHROMA:
        return _planar(content, height, width, step, encoding)
    rows = np.frombuffer(content, np.uint8).reshape(height, step)[:, :used]
    if encoding in CONVERTED:
        return _converted([rows], width, encoding)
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
    if encoding in DEPTH_UNITS and (image.ndim == 3 or (image.dtype.kind == "f") != (encoding == "32fc1")):
        stored = "JPEG of 8" if content.startswith(JPEG_SIGNATURE) else f"images of {8 * image.itemsize}"
        message = f"the depth was stored as {stored} bits ({str(fields['format']).strip()!r}), so its values are lost"
        raise BadInputError(Code.BAG_MESSAGE, message)
    if encoding == "mono16" and image.ndim == 3:  # image_transport has kept the upper 8 bits
        return image[:, :, 0].astype(np.uint16) << 8
    # A Bayer image is compressed as grey, so its colours still need demosaicing.
    is_mosaic = encoding.startswith("bayer") and encoding in CONVERTED and "bgr8" not in str(fields["format"])
    return _converted([image[:, :, 0]], image.shape[1], encoding) if is_mosaic else image


class ImageTap(Tap):
    is_camera = True
    _unit: str | None = None

    def __init__(self, name: str, mapping: Stream, findings: Findings) -> None:
        super().__init__(name, mapping)
        self.kind = Kind.COLOUR
        self._findings = findings
        self._kinds = list[Kind]()

    def take(self, number: int, message: Any, channel: Channel) -> None:
        super().take(number, message, channel)
        self._kinds.append(kind_of(fields_of(message) or {}))

    def check(self, numbers: NDArray[np.int64], episode: int) -> None:
        for place in np.searchsorted(self._numbers, numbers).tolist():
            if (other := self._kinds[place]) != self.kind:
                raise self._unusable(f"its images change from {self.kind} to {other}", "Record it in one encoding")

    def _unusable(self, cause: str, cure: str) -> BadInputError:
        remedy = f"{cure}, or leave it out with {recipe_line('drop_features', [self.name])}."
        return BadInputError(Code.BAG_MESSAGE, f"`{self.name}` ({self.topic}): {cause}", remedy=remedy)

    def feature(self, messages: list[Any]) -> Feature:
        fields = fields_of(messages[0]) or {}
        self.kind = kind_of(fields)
        self._unit = DEPTH_UNITS.get(encoding_of(fields))
        try:
            image = image_of(messages[0])
        except BadInputError as bad:
            if bad.code is not Code.BAG_MESSAGE or not self._unit:
                raise
            raise self._unusable(bad.message, "Record depth raw, or as `compressedDepth` with PNG") from bad
        if self.kind is Kind.DEEP_GREY and "format" in fields and not is_deep(content_of(fields)):
            self._findings.add(Code.BAG_LOW_BITS, f"the lower 8 bits of the images on {self.topic} are gone")
        if image.ndim == 3:
            return camera_feature(*image.shape[:2])
        depth = {"info": {"is_depth_map": True, "depth_unit": self._unit}} if self._unit else {}
        return Feature.model_validate({"dtype": "image", "shape": [*image.shape, 1], "names": CAMERA_AXES} | depth)

    def row(self, messages: list[Any]) -> NDArray[Any]:
        """Returns the bytes of an embedded image. ROS marks invalid depth with NaN or infinity, and lerobot with 0."""
        image = image_of(messages[0])
        if not np.isfinite(image).all():
            self._findings.add(Code.DEPTH_INVALID, f"the NaN and infinite values on {self.topic} became 0")
            image = np.nan_to_num(image, posinf=0, neginf=0)
        return np.frombuffer(lossless(image, depth=self._unit is not None), np.uint8)
