"""Reads a decoded frame's Y, U and V planes for the proof, without the converter that feeds the encoder.

The colours follow from the definitions of BT.601 and BT.709. They are worked out only for averages over blocks.
"""

import av
import numpy as np
from av.video.reformatter import ColorRange
from PIL import Image

from episeal.model.codes import Code
from episeal.model.findings import BadInputError

Matrix = tuple[float, ...]
"""For each resulting channel, three weights and an offset, as Pillow takes them."""

BT601, BT709 = (0.299, 0.587, 0.114), (0.2126, 0.7152, 0.0722)  # the shares of red, green and blue in luma
BLACK, LUMA_LEVELS, GREY, CHROMA_LEVELS = 16, 219, 128, 224
FORMATS = ("yuv420p", "yuv444p")
TAGS_OF_BT601 = (2, 5, 6)  # unspecified, BT.470 BG and SMPTE 170M


def _to_rgb(shares: tuple[float, float, float], *, full_range: bool = False) -> Matrix:
    luma = np.array(shares)
    blue_difference = (np.array([0, 0, 1]) - luma) / (2 - 2 * luma[2])
    red_difference = (np.array([1, 0, 0]) - luma) / (2 - 2 * luma[0])
    levels = np.array([255, 255, 255] if full_range else [LUMA_LEVELS, CHROMA_LEVELS, CHROMA_LEVELS])
    to_yuv = np.stack([luma, blue_difference, red_difference]) * levels[:, None] / 255
    weights = np.linalg.inv(to_yuv)
    offsets = -weights @ [0 if full_range else BLACK, GREY, GREY]
    return tuple(np.column_stack([weights, offsets]).round(6).ravel().tolist())


TO_LUMA = (*(share * LUMA_LEVELS / 255 for share in BT601), BLACK)
TO_RGB = _to_rgb(BT601)
OTHER_READINGS = {"when read as BT.709": _to_rgb(BT709), "when read as full range": _to_rgb(BT601, full_range=True)}


def planes_of(frame: av.VideoFrame) -> list[Image.Image]:
    """Return the three planes, without copying them. Raise if a player would not show them as `TO_RGB` does."""
    if frame.format.name not in FORMATS:
        raise BadInputError(Code.VIDEO_DIFFERS, f"the frames were written as {frame.format.name}")
    if frame.colorspace not in TAGS_OF_BT601 or frame.color_range == ColorRange.JPEG:
        raise BadInputError(Code.VIDEO_DIFFERS, "the frames are tagged with other colours than their source was given")
    return [
        Image.frombuffer("L", (plane.width, plane.height), plane, "raw", "L", plane.line_size, 1)  # type: ignore[arg-type]
        for plane in frame.planes
    ]


def averaged(planes: list[Image.Image], side: int) -> Image.Image:
    """Return the means of Y, U and V over blocks with an even side, as the channels of one image."""
    width, height = planes[0].size

    def means(plane: Image.Image) -> Image.Image:
        if (2 * plane.width, 2 * plane.height) == (width, height):
            return plane.reduce(side // 2)
        # Halved planes of an odd size do not line up with the blocks.
        return plane.resize((width, height), Image.Resampling.BILINEAR).reduce(side)

    return Image.merge("RGB", [planes[0].reduce(side), means(planes[1]), means(planes[2])])
