"""Arrays that hold images: as pixels, as one JPEG or PNG file per row, or as flat rows of pixels."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.arrays.tree import Array
from episeal.formats.naming import SMALLEST_SIDE
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.columns import image_column
from episeal.model.findings import BadInputError
from episeal.video.images import JPEG_SIGNATURE, PNG_SIGNATURE, is_deep, lossless, read_picture

SMALLEST_FLOAT_SIDE = 16
SMALLEST_FLAT_SIDE = 32
USUAL_PROPORTIONS = ((3, 4), (9, 16), (1, 1), (30, 53))

Size = tuple[int, int]
"""The height and width of flat rows, which only the recipe can give."""


def _content(row: Any) -> bytes:
    return row if isinstance(row, bytes) else row.tobytes() if isinstance(row, np.ndarray | np.void) else b""


def _is_file(content: bytes) -> bool:
    return content.startswith((JPEG_SIGNATURE, PNG_SIGNATURE))


def has_flat_rows(array: Array) -> bool:
    """Returns whether each row is one string of bytes, which may be a file or pixels."""
    if len(array.shape) == 2:
        return array.dtype in (np.uint8, np.uint16) and array.shape[0] > 0
    return len(array.shape) == 1 and array.dtype.kind in "OSV" and array.shape[0] > 0


def _first_row(array: Array) -> Any:
    return array.read(range(1))[0]


def _is_channel_first(shape: tuple[int, ...]) -> bool:
    return shape[0] == 3 and shape[2] > 4


def holds_pictures(array: Array) -> bool:
    if has_flat_rows(array):
        try:
            return _is_file(_content(_first_row(array)))
        except BadInputError:  # it still needs a name, so that the recipe can drop it
            return array.dtype.itemsize > 0 and array.dtype != np.uint16
    if len(array.shape) != 4 or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
        return False
    shape = array.shape[1:]
    sides, channels = (shape[1:], 3) if _is_channel_first(shape) else (shape[:2], shape[2])
    if array.dtype == np.uint8:
        return channels in (3, 4) and min(sides) >= SMALLEST_SIDE
    return channels == 3 and min(sides) >= SMALLEST_FLOAT_SIDE


def likely_sizes(row: Any, *, is_depth: bool) -> list[list[int]]:
    """Returns the sizes with usual proportions that a flat row of pixels could have."""
    is_wide = isinstance(row, np.ndarray) and row.dtype == np.uint16
    if isinstance(row, np.ndarray) and not (is_wide or row.dtype == np.uint8):
        return []
    length, sizes = len(_content(row)), []
    for pixel_bytes in (2,) if is_wide else (2, 1) if is_depth else (3,):
        for height, width in USUAL_PROPORTIONS:
            scale = math.isqrt(length // (pixel_bytes * height * width))
            if scale**2 * pixel_bytes * height * width == length and scale * height >= SMALLEST_FLAT_SIDE:
                sizes.append([scale * height, scale * width])
    return sizes


def _unflattened(row: Any, size: Size | None) -> NDArray[Any]:
    """Reshapes a flat row. Two bytes per pixel mean 16-bit depth, one means grey, and three mean colour."""
    content = _content(row)
    if size is None:
        raise BadInputError(
            Code.VIDEO_DECODE,
            f"its {len(content):,} bytes are not a JPEG or PNG file. If they are raw pixels, give the feature a `size`",
        )
    pixel_bytes, rest = divmod(len(content), math.prod(size))
    is_wide = isinstance(row, np.ndarray) and row.dtype.itemsize > 1
    if rest or not 1 <= pixel_bytes <= 3 or (is_wide and (row.dtype, pixel_bytes) != (np.uint16, 2)):
        raise BadInputError(Code.VIDEO_SIZE, f"its {len(content):,} bytes are not an image of `size` {list(size)}")
    if pixel_bytes == 2:
        return np.frombuffer(content, "<u2").reshape(size)
    pixels = np.frombuffer(content, np.uint8).reshape(*size, pixel_bytes)
    return pixels.repeat(3, axis=2) if pixel_bytes == 1 else pixels


def _rows(array: Array, rows: range) -> Iterator[Any]:
    for block in array.blocks(rows):
        # NumPy strips the zeros from the end of a fixed-length string, and black pixels are zeros.
        yield from block.view(f"V{block.itemsize}") if block.dtype.kind == "S" else block


def _is_bare(row: Any, size: Size | None) -> bool:
    """Returns whether a row is raw pixels. They may start like a JPEG file by chance, but then lack its end marker."""
    content = _content(row)
    return not _is_file(content) or bool(size and content.startswith(JPEG_SIGNATURE) and b"\xff\xd9" not in content)


def holds_deep_pictures(array: Array, flat_size: Size | None) -> bool:
    if not has_flat_rows(array):
        return False
    row = next(_rows(array, range(1)))
    return _unflattened(row, flat_size).ndim == 2 if _is_bare(row, flat_size) else is_deep(_content(row))


def read_pictures(
    array: Array, rows: range, flat_size: Size | None, size: list[int] | None = None
) -> Iterator[NDArray[Any]]:
    """Yields images with channels last and their stored values. All must have `size`, if it is given."""
    is_flat = len(array.shape) != 4
    if (
        not is_flat
        and max(array.shape[1] * array.shape[2], array.shape[2] * array.shape[3]) > limits.PICTURE_PIXELS.value
    ):
        raise BadInputError(Code.FILE_LIMIT, f"the images of `{array.name}` are too large")
    for number, row in enumerate(_rows(array, rows)):
        try:
            if not is_flat:
                picture = np.moveaxis(row, 0, -1) if _is_channel_first(row.shape) else row
            else:
                picture = _unflattened(row, flat_size) if _is_bare(row, flat_size) else read_picture(_content(row))
        except BadInputError as bad:
            raise BadInputError(bad.code, f"image {number} of `{array.name}`: {bad.message}") from bad
        if size and list(picture.shape[:2]) != size:
            message = f"image {number} of `{array.name}` is {list(picture.shape[:2])}, not {size}"
            raise BadInputError(Code.VIDEO_SIZE, message)
        yield picture


def read_files(array: Array, rows: range, flat_size: Size | None) -> pa.Array:
    """Returns 16-bit images as a column of PNG files. Existing files are kept as they are, without their padding."""
    contents = []
    for number, row in enumerate(_rows(array, rows)):
        is_bare = _is_bare(row, flat_size)
        contents.append(lossless(_unflattened(row, flat_size), depth=False) if is_bare else _content(row).rstrip(b"\0"))
        if not is_deep(contents[-1]):
            raise BadInputError(Code.ROWS_VALUE, f"image {number} of `{array.name}` has 8 bits, but the first has 16")
    return image_column(contents)
