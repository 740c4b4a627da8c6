"""Cutting a file by packet copy, which leaves every frame as it was."""

import itertools
from pathlib import Path

import av
from av.container import OutputContainer

from episeal.video.packets import Packets, open_video


def create_mp4(path: Path, *, with_colours: bool = False) -> OutputContainer:
    """Open a new MP4 file that has its index at the front, and holds no version or creation time."""
    flags = "faststart+write_colr" if with_colours else "faststart"
    return av.open(str(path.absolute()), "w", format="mp4", options={"movflags": flags, "fflags": "bitexact"})


def copy_spans(packets: Packets, spans: list[range], path: Path) -> None:
    """Join spans from `Packets.copyable_span`, in ascending order, into a file that starts at time 0."""
    with open_video(packets.path, packets.name) as source, create_mp4(path) as output:
        video = source.streams.video[0]
        copy = output.add_stream_from_template(video, opaque=True)
        copy.time_base = packets.time_base
        written = 0  # in units of the time base
        for span in spans:
            positions = packets.position[span.start : span.stop]
            first, first_offset = int(packets.pts[positions[0]]), int(packets.offset[positions.min()])
            source.seek(first, stream=video, backward=True)
            from_start = (packet for packet in source.demux(video) if (packet.pos or 0) >= first_offset)
            shift = written - first
            for packet in itertools.islice(from_start, len(span)):
                assert packet.pts is not None and packet.dts is not None  # noqa: PT018
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                written = max(written, packet.pts + (packet.duration or 0))
                output.mux(packet)
