"""Arrays that hold pictures: as pixels, or as one JPEG or PNG file a row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.tree import Array
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.video.images import read_picture

SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
SMALLEST_SIDE = 8  # below it, (rows, a, b, 3) is more likely a grid of points
SMALLEST_FLOAT_SIDE = 16


def _content(row: Any) -> bytes:
    return row if isinstance(row, bytes) else row.tobytes() if isinstance(row, np.ndarray | np.void) else b""


def is_compressed(array: Array) -> bool:
    could_be = (array.dtype == np.uint8 and len(array.shape) == 2) or (
        array.dtype.kind in "OSV" and len(array.shape) == 1
    )
    return could_be and array.shape[0] > 0 and _content(array.read(range(1))[0]).startswith(SIGNATURES)


def _is_channel_first(shape: tuple[int, ...]) -> bool:
    return shape[0] == 3 and shape[2] > 4


def holds_pictures(array: Array) -> bool:
    if len(array.shape) != 4 or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
        return is_compressed(array)
    shape = array.shape[1:]
    sides, channels = (shape[1:], 3) if _is_channel_first(shape) else (shape[:2], shape[2])
    if array.dtype == np.uint8:
        return channels in (3, 4) and min(sides) >= SMALLEST_SIDE
    return channels == 3 and min(sides) >= SMALLEST_FLOAT_SIDE


def read_pictures(array: Array, rows: range, size: list[int] | None = None) -> Iterator[NDArray[Any]]:
    """Pictures with their channels last, and with the values that are stored. All must have `size`, if it is given."""
    compressed = len(array.shape) != 4
    if (
        not compressed
        and max(array.shape[1] * array.shape[2], array.shape[2] * array.shape[3]) > limits.PICTURE_PIXELS.value
    ):
        raise BadInputError(Code.FILE_LIMIT, f"the pictures of `{array.name}` are too large")
    stored = (row for block in array.blocks(rows) for row in block)
    for number, row in enumerate(stored):
        if compressed:
            try:
                picture = read_picture(_content(row))
            except BadInputError as bad:
                raise BadInputError(bad.code, f"picture {number} of `{array.name}`: {bad.message}") from bad
        else:
            picture = np.moveaxis(row, 0, -1) if _is_channel_first(row.shape) else row
        if size and list(picture.shape[:2]) != size:
            message = f"picture {number} of `{array.name}` is {list(picture.shape[:2])}, not {size}"
            raise BadInputError(Code.VIDEO_SIZE, message)
        yield picture
