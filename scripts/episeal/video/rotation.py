"""A video's rotation metadata. PyAV gives it only with a decoded frame, which costs more than the rest of a scan."""

import struct
from pathlib import Path
from typing import Any, cast

import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from episeal.model.stream import Rotation
from episeal.video.boxes import boxes_of_kind, whole

MATRIX_AND_SIZE = struct.Struct(">9i2I")  # how a track header ends, in both of its versions


def rotation_of(path: Path) -> Rotation:
    """Return the rotation of an MP4 file's first track that has a frame size."""
    with path.open("rb") as file:
        movie = next(boxes_of_kind(file, b"moov", whole(file)), range(0))
        tracks = boxes_of_kind(file, b"trak", movie)
        for header in (header for track in tracks for header in boxes_of_kind(file, b"tkhd", track)):
            if len(header) >= MATRIX_AND_SIZE.size:
                file.seek(header.stop - MATRIX_AND_SIZE.size)
                a, b, _, c, d, *_, width, _ = MATRIX_AND_SIZE.unpack(file.read(MATRIX_AND_SIZE.size))
                if width:
                    return _of_matrix(a, b, c, d)
    return Rotation()


def rotation_of_first_frame(container: InputContainer) -> Rotation:
    frame = next(container.decode(video=0), None)
    if frame is None or (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Rotation()
    a, b, _, c, d = struct.unpack_from("=5i", cast("bytes", matrix))
    return _of_matrix(a, b, c, d)


def _of_matrix(a: int, b: int, c: int, d: int) -> Rotation:
    """The pixel (x, y) is shown at (a x + c y, b x + d y)."""
    return Rotation(True, b < 0, c < 0) if abs(b) > abs(a) else Rotation(False, d < 0, a < 0)


def as_shown(picture: NDArray[Any], rotation: Rotation) -> NDArray[Any]:
    picture = picture.swapaxes(0, 1) if rotation.transposes else picture
    return np.ascontiguousarray(picture[:: -1 if rotation.flips_rows else 1, :: -1 if rotation.flips_columns else 1])
