"""Encoding a stream of pictures, to the same bytes on any number of cores."""

import os
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from numpy.typing import NDArray

from episeal.model.encoding import Encoding
from episeal.video.cut import create_mp4
from episeal.video.decode import DEPTH_FORMAT

ENCODERS = {"av1": "libsvtav1", "h264": "libx264", "hevc": "libx265"}
# x264's bytes depend on its number of threads, so each encoder gets one and clips run side by side.
X265_ALONE = "log-level=error:pools=none:frame-threads=1:info=0:open-gop=0"

os.environ.setdefault("SVT_LOG", "1")  # errors only, in place of a banner for every clip


def _options(encoding: Encoding, *, depth: bool) -> dict[str, str]:
    is_av1 = encoding.codec == "av1"
    default_quality, default_preset = (30, 12) if is_av1 else (23, "fast")
    options = {
        "g": str(encoding.keyframe_interval),
        "crf": str(default_quality if encoding.quality is None else encoding.quality),
        "preset": str(default_preset if encoding.preset is None else encoding.preset),
        "threads": "1",
    }
    if is_av1:
        # Without its screen-content tools, SVT-AV1 4.1 from preset 11 up can repeat a block of the picture
        # before where something small has changed. They cost no time on real footage.
        options["svtav1-params"] = "lp=1:scm=1"
    elif encoding.codec == "hevc":
        options["x265-params"] = X265_ALONE + (":lossless=1" if depth else "")
    return options


def encode(
    pictures: Iterable[NDArray[Any]], path: Path, fps: float, encoding: Encoding, *, depth: bool = False
) -> None:
    """Writes RGB pictures, or a depth camera's 12-bit codes, which stay lossless."""
    if depth:
        encoding = Encoding(codec="hevc", keyframe_interval=encoding.keyframe_interval)
    rate = Fraction(fps).limit_denominator(1001)
    with create_mp4(path) as output:
        video = output.add_stream(ENCODERS[encoding.codec], rate=rate, options=_options(encoding, depth=depth))
        assert isinstance(video, av.VideoStream)
        video.pix_fmt = DEPTH_FORMAT if depth else "yuv420p"
        for number, picture in enumerate(pictures):
            if number == 0:
                video.height, video.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, format=DEPTH_FORMAT if depth else "rgb24")
            frame = frame.reformat(format=video.pix_fmt, threads=1)
            frame.pts, frame.time_base = number, 1 / rate
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
