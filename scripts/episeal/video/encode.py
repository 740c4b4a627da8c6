"""Encoding a stream of frames, to the same bytes on any number of cores."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, UserError
from episeal.recipe.encoding import Encoding
from episeal.video.cut import create_mp4
from episeal.video.decode import DEPTH_FORMAT
from episeal.video.priority import priority_kept

ENCODERS = {"av1": "libsvtav1", "h264": "libx264", "hevc": "libx265"}
# x264's bytes depend on its number of threads, so each encoder gets one and clips run side by side.
X265_ALONE = "log-level=error:pools=none:frame-threads=1:info=0:open-gop=0"
X264_REPEATABLE = "cpu-independent=1"  # with AVX-512, small frames otherwise give other bytes each time


class NvencRefusedError(UserError):
    """NVENC refused a session. GeForce cards allow only a few at a time."""


class _ToYuv:
    """Converts a clip's RGB images. They pass through one frame, as new memory for each costs more than converting."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._rgb = av.VideoFrame()

    def converted(self, picture: NDArray[Any], pixel_format: str | None) -> av.VideoFrame:
        height, width = picture.shape[:2]
        if (self._rgb.height, self._rgb.width) != (height, width):
            self._rgb = av.VideoFrame(width, height, "rgb24")
        plane = self._rgb.planes[0]
        pixels = np.ndarray((height, width, 3), np.uint8, memoryview(plane), strides=(plane.line_size, 3, 1))
        np.copyto(pixels, picture, casting="no")
        return self._reformatter.reformat(self._rgb, format=pixel_format, threads=1)


def encoder_name(encoding: Encoding, *, depth: bool, on_gpu: bool) -> str:
    return ENCODERS["hevc"] if depth else f"{encoding.codec}_nvenc" if on_gpu else ENCODERS[encoding.codec]


def _options(encoding: Encoding, *, depth: bool, on_gpu: bool) -> dict[str, str]:
    if on_gpu:
        # NVENC has no CRF; `cq` without a bit rate is the closest. B-frames would not fit between close keyframes.
        return {"g": str(encoding.keyframe_interval), "bf": "0", "rc": "vbr", "cq": str(encoding.crf), "b": "0"}
    options = {"g": str(encoding.keyframe_interval), "crf": str(encoding.crf), "preset": str(encoding.speed)}
    options["threads"] = "1"
    if encoding.codec == "av1":
        # Without its screen-content tools, SVT-AV1 4.1 from preset 11 up can repeat a block of the frame
        # before where something small has changed. They cost up to a tenth of its time.
        options["svtav1-params"] = "lp=1:scm=1"
    elif encoding.codec == "h264":
        options["x264-params"] = X264_REPEATABLE
    elif encoding.codec == "hevc":
        options["x265-params"] = X265_ALONE + (":lossless=1" if depth else "")
    return options


def encode(
    pictures: Iterable[NDArray[Any]],
    path: Path,
    fps: float,
    encoding: Encoding,
    *,
    depth: bool = False,
    on_gpu: bool = False,
) -> None:
    """Write RGB frames, or a depth camera's 12-bit codes, which stay lossless."""
    if depth:
        encoding = Encoding(codec="hevc", keyframe_interval=encoding.keyframe_interval)
    rate = Fraction(fps).limit_denominator(1001)
    converter = _ToYuv()
    with create_mp4(path) as output:
        name = encoder_name(encoding, depth=depth, on_gpu=on_gpu)
        video = output.add_stream(name, rate=rate, options=_options(encoding, depth=depth, on_gpu=on_gpu))
        assert isinstance(video, av.VideoStream)
        for number, picture in enumerate(pictures):
            if number == 0:
                _open(video, picture, fps, encoding, depth=depth, on_gpu=on_gpu)
            if depth:
                frame = av.VideoFrame.from_ndarray(picture, format=DEPTH_FORMAT)
            else:
                frame = converter.converted(picture, video.pix_fmt)
            frame.pts, frame.time_base = number, 1 / rate
            output.mux(video.encode(frame))
        output.mux(video.encode(None))


def _open(
    video: av.VideoStream, first: NDArray[Any], fps: float, encoding: Encoding, *, depth: bool, on_gpu: bool
) -> None:
    video.height, video.width = first.shape[:2]
    # H.264 and HEVC can halve the colour planes only of even sizes.
    needs_full_colour = encoding.codec != "av1" and (video.height % 2 or video.width % 2)
    video.pix_fmt = DEPTH_FORMAT if depth else "yuv444p" if needs_full_colour else "yuv420p"
    try:
        with priority_kept():
            cast("OutputContainer", video.container).start_encoding()
    except av.FFmpegError as error:
        if on_gpu:  # the card's trouble, and not the source's
            remedy = "Use fewer cores, or set `hardware: {encoder: auto}`."
            raise NvencRefusedError(f"NVENC did not start ({error.strerror}). {remedy}") from error
        if isinstance(error, OSError | MemoryError):
            raise
        message = f"{encoding.codec} cannot encode frames of {video.width}x{video.height} at {fps:g} fps"
        remedy = f"Try `encoding: {{codec: {'h264' if encoding.codec == 'av1' else 'av1'}}}`."
        raise BadInputError(Code.VIDEO_ENCODER, message, remedy=remedy) from error
