"""Cameras that a raw source stores as video files."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.episode import PictureStream, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import CAMERA_AXES, TIME_TOLERANCE, Feature
from episeal.video.decode import decode, pictures_at
from episeal.video.packets import Packets, scan
from episeal.video.retiming import is_copyable

MP4_SUFFIXES = (".mp4", ".m4v")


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


def require_colour_video(packets: Packets) -> None:
    """Refuse a video without frames, and one whose values would not survive as 8-bit colour."""
    pixel_format = packets.stream.pix_fmt
    if not packets.frames or pixel_format == "unknown":
        raise BadInputError(Code.VIDEO_DECODE, "the video has no frame that decodes", packets.name)
    form = av.VideoFormat(pixel_format)
    most_bits = 8 if pixel_format.startswith(("gray", "ya")) else 10
    if form.has_palette or max(component.bits for component in form.components) > most_bits:
        message = f"its frames are {pixel_format}, and would lose their values as 8-bit colour"
        remedy = "Save them as a series of PNG files, which may have 16 bits."
        raise BadInputError(Code.FEATURE_CONFLICT, message, packets.name, remedy)


def require_true_order(packets: Packets) -> None:
    """A bare stream that was put into a container may have B-frames, but times in the order of its packets."""
    if packets.may_reorder and packets.is_in_order:
        try:
            deque(decode(packets, range(packets.frames)), maxlen=0)
        except BadInputError as bad:
            message = f"its times do not give the order of its B-frames, or it is damaged: {bad.message}"
            raise BadInputError(Code.VIDEO_TIMES, message, packets.name) from bad


def footage(
    packets: Packets, frames: list[int], fps: float, *, may_pass: bool, may_retime: bool = False
) -> Window | PictureStream:
    """Returns a camera's video as a window of the file itself, or else as a stream of frames to encode.

    The file is used if every frame is kept, needs no rotation, and is where lerobot will look for it. With
    `may_retime`, its times and its container do not matter, as long as lerobot can decode its packets.
    """
    path, name, every = packets.path, packets.name, range(packets.frames)
    if may_pass and not packets.stream.is_rotated and frames == list(every):
        is_on_grid = np.abs(packets.times(every) - np.array(every) / fps).max() <= TIME_TOLERANCE
        if may_retime and is_copyable(packets):
            is_ready = is_on_grid and path.suffix.lower() in MP4_SUFFIXES
            return Window(path, 0, fills_file=True, needs_retiming=not is_ready)
        if is_on_grid and not may_retime:
            return Window(path, 0, fills_file=True)
    return video_stream(path, name, frames)._replace(selection=frames, file=name)


def video_stream(path: Path, name: str, frames: list[int], *, depth: bool = False) -> PictureStream:
    def read() -> Iterator[NDArray[Any]]:
        # Scanned again, so that an episode that waits for the encoder holds no memory.
        return pictures_at(Packets.scan(path, name), frames, depth=depth)

    return PictureStream(read, seek=lambda row: next(pictures_at(scan(path, name), [frames[row]], depth=depth)))
