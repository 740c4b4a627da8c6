"""Joining whole video files by packet copy, which leaves every frame as it was."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from episeal.model.layout import TIME_TOLERANCE
from episeal.model.record import digest_of
from episeal.video.cut import create_mp4
from episeal.video.packets import Packets, open_video


def join_signature(packets: Packets, fps: float) -> str | None:
    """Return a signature that is equal for files that can be joined, or None if this file cannot be joined."""
    frames, stream = range(packets.frames), packets.stream.model_copy(update={"has_audio": False})
    if packets.truncated or not packets.is_shown.all() or packets.copyable_span(frames) != frames:
        return None
    # A file moves by whole ticks of its time base, which may put its frames further off the grid.
    tick = float(packets.time_base)
    step = 1 / fps / tick
    rounding = 0 if abs(step - round(step)) < 1e-9 else tick / 2
    if np.abs(packets.times(frames) - np.array(frames) / fps).max() + rounding > TIME_TOLERANCE:
        return None
    appearance = str(list(packets.appearance.values()))
    coding = [stream.model_dump(exclude={"rate"}), (packets.extradata or b"").hex(), appearance]
    return digest_of([coding, str(packets.time_base), packets.decoding_delay])[:16]


def join_files(pieces: Iterable[tuple[Path, int]], fps: float, path: Path) -> None:
    """Join files that have the same signature. Each piece is a file and the frame at which it is to start.

    Only their video is copied, without tags.
    """
    with create_mp4(path) as output:
        copy = None
        for piece, start in pieces:
            with open_video(piece, piece.name) as source:
                video = source.streams.video[0]
                assert video.time_base
                if copy is None:
                    copy = output.add_stream_from_template(video, opaque=True)
                    copy.time_base = video.time_base
                shift = round(start / fps / video.time_base)
                for packet in source.demux(video):
                    if packet.pts is not None and packet.dts is not None and packet.size:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                        output.mux(packet)


def copy_with_audio(original: Path, path: Path) -> None:
    """Copy a file's video and sound, without its tags and other tracks."""
    with open_video(original, original.name) as source, create_mp4(path) as output:
        streams = [source.streams.video[0], *source.streams.audio]
        copies = {stream.index: output.add_stream_from_template(stream, opaque=True) for stream in streams}
        for stream in streams:
            copies[stream.index].time_base = stream.time_base
        for packet in source.demux(streams):
            if packet.pts is not None and packet.dts is not None and packet.size:
                packet.stream = copies[packet.stream.index]
                output.mux(packet)
