"""Cameras that a raw source stores as video files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.episode import PictureStream, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import CAMERA_AXES, TIME_TOLERANCE, Feature
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets, scan


def camera_feature(height: int, width: int, channels: int = 3) -> Feature:
    return Feature(dtype="video", shape=[height, width, channels], names=CAMERA_AXES)


def scan_footage(path: Path, name: str, feature: Feature) -> Packets:
    packets = scan(path, name)
    stream, (height, width, _) = packets.stream, feature.shape
    if packets.truncated:
        raise BadInputError(Code.VIDEO_TRUNCATED, f"the file is truncated after {packets.frames} frames", name)
    if stream.shown_size != (height, width):
        raise BadInputError(
            Code.VIDEO_SIZE, "the video is {1}x{0}, not {3}x{2}".format(*stream.shown_size, height, width), name
        )
    return packets


def footage(packets: Packets, frames: list[int], fps: float, *, may_pass: bool) -> Window | PictureStream:
    """Returns a camera's video as a window of the file itself, or else as a stream of frames to encode.

    The file is used if every frame is kept, needs no rotation, and is where lerobot will look for it.
    """
    path, name, every = packets.path, packets.name, range(packets.frames)
    if (
        may_pass
        and not packets.stream.is_rotated
        and frames == list(every)
        and np.abs(packets.times(every) - np.array(every) / fps).max() <= TIME_TOLERANCE
    ):
        return Window(path, 0, fills_file=True)

    def read() -> Iterator[NDArray[Any]]:
        # Scanned again, so that an episode that waits for the encoder holds no memory.
        return pictures_at(Packets.scan(path, name), frames)

    return PictureStream(read, frames, name)
