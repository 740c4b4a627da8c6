"""Whether a video file holds anything but its frames: sound, other tracks, tags, or boxes that FFmpeg ignores."""

import re
from typing import IO

from episeal.video.boxes import boxes_in, whole
from episeal.video.packets import Packets, open_video

# What FFmpeg writes unasked. It says nothing of the recording.
PLAIN_TAGS = {
    "major_brand": r".{0,4}",
    "minor_version": r"\d+",
    "compatible_brands": r"[\w ]*",
    "encoder": r"Lav[fc][\d.]*( \w+)?",
    "language": r"\w{3}",
    "handler_name": r"VideoHandler",
    "vendor_id": r"(\[0\])+|FFMP",
}
PLAIN_BOXES = {
    b"": {b"ftyp", b"moov", b"mdat"},
    b"moov": {b"mvhd", b"trak", b"udta"},
    b"trak": {b"tkhd", b"edts", b"mdia"},
    b"udta": {b"meta"},
    b"meta": {b"hdlr", b"ilst"},
    b"ilst": {b"\xa9too"},
}


def _has_other_boxes(file: IO[bytes], parent: bytes, span: range, packet_bytes: int) -> bool:
    end = span.start
    for kind, content in boxes_in(file, span):
        end = content.stop
        inside = content[4:] if kind == b"meta" else content  # this box starts with a version
        if content and kind not in PLAIN_BOXES[parent]:
            return True
        if kind == b"mdat" and len(content) != packet_bytes:
            return True
        if kind in PLAIN_BOXES and _has_other_boxes(file, kind, inside, packet_bytes):
            return True
    return end != span.stop


def has_extras(packets: Packets) -> bool:
    with open_video(packets.path, packets.name) as container:
        tags = [*container.metadata.items(), *container.streams.video[0].metadata.items()]
        if len(container.streams) > 1:
            return True
    if not all(key in PLAIN_TAGS and re.fullmatch(PLAIN_TAGS[key], text) for key, text in tags):
        return True
    with packets.path.open("rb") as file:
        return _has_other_boxes(file, b"", whole(file), int(packets.size.sum()))
