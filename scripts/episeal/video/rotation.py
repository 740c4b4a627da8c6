"""A video's rotation metadata. PyAV gives it only with a decoded frame, which costs more than the rest of a scan."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.stream import Rotation

MATRIX_AND_SIZE = struct.Struct(">9i2I")  # how a track header ends, in both of its versions
MOST_BOXES = 1000


def _boxes(file: IO[bytes], kind: bytes, span: range) -> Iterator[range]:
    """Yield the contents of the MP4 boxes of one kind that lie directly in that span of the file."""
    start = span.start
    for _ in range(MOST_BOXES):
        file.seek(start)
        if len(header := file.read(16)) < 16 or start + 8 > span.stop:
            return
        size, found, large_size = struct.unpack(">I4sQ", header)
        content = start + (16 if size == 1 else 8)
        start = min(start + {0: span.stop, 1: large_size}.get(size, size), span.stop)
        if start < content:
            return
        if found == kind:
            yield range(content, start)


def rotation_of(path: Path) -> Rotation:
    """Return the rotation of the first track that has a frame size."""
    with path.open("rb") as file:
        movie = next(_boxes(file, b"moov", range(os.fstat(file.fileno()).st_size)), range(0))
        for header in (one for track in _boxes(file, b"trak", movie) for one in _boxes(file, b"tkhd", track)):
            if len(header) >= MATRIX_AND_SIZE.size:
                file.seek(header.stop - MATRIX_AND_SIZE.size)
                a, b, _, c, d, *_, width, _ = MATRIX_AND_SIZE.unpack(file.read(MATRIX_AND_SIZE.size))
                if width:  # the pixel (x, y) is shown at (a x + c y, b x + d y)
                    return Rotation(True, b < 0, c < 0) if abs(b) > abs(a) else Rotation(False, d < 0, a < 0)
    return Rotation()


def as_shown(picture: NDArray[Any], rotation: Rotation) -> NDArray[Any]:
    picture = picture.swapaxes(0, 1) if rotation.transposes else picture
    return np.ascontiguousarray(picture[:: -1 if rotation.flips_rows else 1, :: -1 if rotation.flips_columns else 1])
