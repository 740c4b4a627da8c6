"""Arrays that hold pictures: as pixels, or as one JPEG or PNG file a row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.tree import Array
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.recipe.source import Mapping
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


def read_pictures(
    array: Array, rows: range, mapping: Mapping, size: list[int] | None = None
) -> Iterator[NDArray[np.uint8]]:
    """RGB pictures, as the mapping asks for them. All must have `size`, if it is given."""
    compressed = len(array.shape) != 4
    if (
        not compressed
        and max(array.shape[1] * array.shape[2], array.shape[2] * array.shape[3]) > limits.PICTURE_PIXELS.value
    ):
        raise BadInputError(Code.FILE_LIMIT, f"the pictures of `{array.name}` are too large")
    stored = (row for block in array.blocks(rows) for row in block)
    for number, row in enumerate(stored):
        try:
            picture = _decoded(_content(row)) if compressed else _pixels(row, mapping)
        except BadInputError as bad:
            raise BadInputError(
                bad.code, f"picture {number} of `{array.name}`: {bad.message}", remedy=bad.remedy
            ) from bad
        if size and list(picture.shape) != size:
            raise BadInputError(
                Code.VIDEO_SIZE, f"picture {number} of `{array.name}` is {list(picture.shape)}, not {size}"
            )
        yield oriented(picture, mapping)


def oriented(picture: NDArray[np.uint8], mapping: Mapping) -> NDArray[np.uint8]:
    axes = {"vertical": (0,), "horizontal": (1,), "both": (0, 1)}.get(mapping.flip or "", ())
    return np.ascontiguousarray(np.flip(picture, axes + ((2,) if mapping.channel_order == "bgr" else ())))


def _decoded(content: bytes) -> NDArray[np.uint8]:
    picture = read_picture(content, rgb=False)
    if picture.dtype != np.uint8:
        remedy = "Depth cannot be encoded as colour. Leave it out with `drop_features`."
        raise BadInputError(Code.FEATURE_CONFLICT, f"it holds {picture.dtype} values", remedy=remedy)
    return picture if picture.shape[2:] == (3,) else read_picture(content)


def _pixels(row: NDArray[Any], mapping: Mapping) -> NDArray[np.uint8]:
    picture = np.moveaxis(row, 0, -1) if _is_channel_first(row.shape) else row
    picture = picture[..., slice(*mapping.parts[0].slice or (None,))]
    if picture.shape[2] != 3:
        remedy = "Choose the colours in the source's `features`, as in {from: [{array: ..., slice: [0, 3]}]}."
        raise BadInputError(Code.SOURCE_SETTING, f"it has {picture.shape[2]} channels", remedy=remedy)
    if picture.dtype == np.uint8:
        return picture
    levels = np.rint(picture * (mapping.scale or 1))
    if not (levels.min() >= 0 and levels.max() <= 255) or (
        mapping.scale is None and not np.array_equal(levels, picture)
    ):
        remedy = "Give its `scale` in the source's `features`: 255 for values from 0 to 1, or 1 to round them."
        raise BadInputError(
            Code.SOURCE_SETTING,
            f"its values, {picture.min():.3g} to {picture.max():.3g}, are not levels from 0 to 255",
            remedy=remedy,
        )
    return np.asarray(levels, np.uint8)
