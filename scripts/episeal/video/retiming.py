"""Copying packets into an MP4 file with new timestamps, which leaves every frame as it was."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from episeal.model.findings import ProofError
from episeal.video.containers import AVI, demuxer_of
from episeal.video.cut import create_mp4
from episeal.video.packets import Packets, open_video

CODECS = ("h264", "hevc", "av1", "vp9", "mpeg4")
UNSPECIFIED = 2


def is_copyable(packets: Packets) -> bool:
    """Whether lerobot would show these packets rightly from an MP4 file."""
    stream = packets.stream
    if stream.is_rotated or stream.codec not in CODECS or not stream.pix_fmt.startswith(("yuv4", "yuvj4")):
        return False
    if stream.codec == "mpeg4":  # some encoders pack a B-frame into the packet before it
        return packets.is_in_order
    return demuxer_of(packets.path) != AVI  # it frames the other codecs' packets in another way


def retime_spans(packets: Packets, spans: list[range], fps: float, path: Path) -> None:
    """Join spans from `Packets.copyable_span` into a file that shows frame n at n / fps."""
    shown = np.concatenate([packets.position[span.start : span.stop] for span in spans])
    _write(packets, np.sort(shown), _frame_numbers(shown), fps, path)
    _prove(packets, shown, Packets.scan(path, packets.name))


def _frame_numbers(shown: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the frame that each packet becomes, in decoding order."""
    return np.argsort(shown)


def _colours(packets: Packets) -> tuple[int, bool]:
    return packets.appearance["colorspace"], packets.appearance["color_range"] == ColorRange.JPEG


def _write(packets: Packets, positions: NDArray[np.intp], frames: NDArray[np.intp], fps: float, path: Path) -> None:
    period = 1 / Fraction(fps).limit_denominator(1001)
    delay = int((np.arange(len(frames)) - frames).max())  # no packet may be decoded after it is shown
    has_colours = _colours(packets) != (UNSPECIFIED, False)
    with open_video(packets.path, packets.name) as source, create_mp4(path, with_colours=has_colours) as output:
        copy = output.add_stream_from_template(source.streams.video[0], opaque=True)
        copy.time_base = period
        for number, content in enumerate(packets.read(positions)):
            packet = av.Packet(len(content))
            packet.update(content)
            packet.stream = copy
            packet.time_base = period
            packet.pts = int(frames[number])
            packet.dts = number - delay
            packet.duration = 1
            packet.is_keyframe = bool(packets.is_key[positions[number]])
            output.mux(packet)


def _prove(source: Packets, shown: NDArray[np.intp], written: Packets) -> None:
    """Check what the digest of a clip's packets leaves open. That digest, and the times, are checked for every clip."""
    decoded = np.sort(shown)
    holds = {
        "packets": np.array_equal(written.size, source.size[decoded]),
        "order of frames": np.array_equal(written.position, decoded.searchsorted(shown)),
        "colours": _colours(written) == _colours(source),
    }
    for what, is_same in holds.items():
        if not is_same:
            raise ProofError(f"The retimed copy of {source.name} differs from it in its {what} (proof.pictures)")
