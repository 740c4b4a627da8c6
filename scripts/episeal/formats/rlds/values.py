"""Decodes one key of a record, in each of TFDS's encodings."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.rlds.example import Example, Values
from episeal.formats.rlds.features import Leaf
from episeal.formats.rlds.folder import FEATURES
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.video.images import is_deep, read_picture


def stored(example: Example, leaf: Leaf) -> Values:
    """Returns one item for each step: its numbers, or a string that is still to be decoded."""
    if leaf.kind in ("image", "text") or leaf.encoding != "none":
        return example.strings(leaf.key)
    flat = example.floats(leaf.key) if leaf.dtype.startswith("float") else _integers(example, leaf)
    if len(flat) % leaf.size:
        message = f"`{leaf.path}` has {len(flat):,} values, but {FEATURES} gives each step {leaf.size:,}"
        raise BadInputError(Code.ROWS_LENGTH, message)
    return flat.reshape(-1, *leaf.shape)


def _integers(example: Example, leaf: Leaf) -> NDArray[Any]:
    wide = example.integers(leaf.key)
    values = wide.astype(leaf.dtype)
    if leaf.dtype != "uint64" and (odd := values != wide).any():  # a uint64 is stored with the same bits
        raise BadInputError(Code.ROWS_VALUE, f"`{leaf.path}` holds {wide[odd][0]}, which does not fit {leaf.dtype}")
    return values


def row_bytes(leaf: Leaf) -> int:
    return 0 if leaf.kind == "text" else leaf.size * np.dtype(leaf.stored_dtype).itemsize


def _unpacked(leaf: Leaf, content: bytes) -> NDArray[Any]:
    expected, is_whole = row_bytes(leaf), True
    if leaf.encoding == "zlib":
        stream = zlib.decompressobj()
        try:
            content, is_whole = stream.decompress(content, expected + 1), stream.eof
        except zlib.error as error:
            raise BadInputError(Code.FILE_UNREADABLE, "it is not a zlib stream") from error
    if len(content) != expected or not is_whole:
        raise BadInputError(Code.ROWS_VALUE, f"it does not hold the {expected:,} bytes that {FEATURES} gives it")
    return np.frombuffer(content, np.dtype(leaf.dtype).newbyteorder("<")).reshape(leaf.shape)


def _image(leaf: Leaf, content: bytes) -> NDArray[Any]:
    height, width, channels = leaf.shape
    image = np.atleast_3d(read_picture(content, rgb=leaf.dtype == "uint8" and channels == 3))
    if image.shape[:2] != (height, width):
        raise BadInputError(Code.VIDEO_SIZE, f"it is {image.shape[1]}x{image.shape[0]}, not {width}x{height}")
    if is_deep(content) != (leaf.dtype == "uint16"):
        raise BadInputError(Code.ROWS_VALUE, f"it does not hold {leaf.dtype}, as {FEATURES} says")
    if leaf.dtype == "float32" and image.shape[2] == 4:  # the four channels are the bytes of a float
        return np.ascontiguousarray(image).view("<f4")
    # Pillow gives 16-bit colour in another form. Such an image is carried as its file, and only checked here.
    if leaf.dtype == "float32" or (image.shape[2] != channels and (leaf.dtype == "uint8" or channels == 1)):
        raise BadInputError(Code.ROWS_VALUE, f"it is not an image of {leaf.dtype} {list(leaf.shape)}")
    return image


def decoded(leaf: Leaf, steps: Iterable[Any]) -> Iterator[NDArray[Any]]:
    """Yields the array of each step of a tensor or an image."""
    decode = _image if leaf.kind == "image" else _unpacked
    for number, step in enumerate(steps):
        try:
            yield decode(leaf, step) if isinstance(step, bytes) else step
        except BadInputError as bad:
            raise BadInputError(bad.code, f"step {number} of `{leaf.path}`: {bad.message}") from bad


def numbers(leaf: Leaf, steps: Values) -> NDArray[Any]:
    if not isinstance(steps, list):
        return steps
    values = np.empty((len(steps), *leaf.shape), leaf.dtype)
    for row, step in enumerate(decoded(leaf, steps)):
        values[row] = step
    return values


def texts(leaf: Leaf, steps: Values) -> list[str]:
    """Returns each step's text, from a text key or from a tensor of character codes."""
    try:
        if leaf.kind == "text":
            return [step.decode() for step in steps]
        return [_spelled(row[row != 0].tolist()) for row in numbers(leaf, steps)]
    except (ValueError, OverflowError) as error:
        raise BadInputError(Code.FEATURE_CONFLICT, f"`{leaf.path}` holds something that is not UTF-8 text") from error


def _spelled(codes: list[int]) -> str:
    """Decodes character codes. Language Table's readers treat them as UTF-8 or as code points, so both are tried."""
    try:
        return bytes(codes).decode()
    except ValueError:
        if not (text := "".join(map(chr, codes))).isprintable():  # such as a tokenizer's ids
            raise
        return text
