"""What AVI and Matroska files need beyond MP4, as their demuxers pass over damage and give less exact packets."""

import os
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError

MP4, AVI, MATROSKA = "mp4", "avi", "matroska"  # FFmpeg's demuxers. None of them opens another file
DEMUXERS = {".avi": AVI, ".mkv": MATROSKA, ".webm": MATROSKA}
DESCRIPTIONS = {MP4: "an MP4 file", AVI: "an AVI video", MATROSKA: "a Matroska or WebM video"}
LONGEST_BLOCK_HEADER = 16
SEGMENT, CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
CONVERT = "Convert it to an MP4 file."


def demuxer_of(path: Path) -> str:
    return DEMUXERS.get(path.suffix.lower(), MP4)


def packet_table(container: InputContainer, path: Path, name: str) -> tuple[NDArray[np.int64], bool]:
    """Return the columns of `Packets` for each complete packet, and whether the file is cut short."""
    is_avi = demuxer_of(path) == AVI
    rows: list[tuple[int, ...]] = []
    with path.open("rb") as file:
        is_whole = _is_whole_riff(file) if is_avi else _is_whole_matroska(file)
        for packet in container.demux(video=0):
            if packet.size and not packet.is_corrupt:
                time = packet.dts if is_avi else packet.pts
                if time is None:
                    raise BadInputError(Code.FILE_UNREADABLE, f"frame {len(rows)} has no time", name, CONVERT)
                rows.append((time, _offset(file, packet, name), packet.size, packet.is_keyframe, True))
    table = np.array(rows, np.int64).reshape(-1, 5)
    if is_avi and is_whole and rows:
        video = container.streams.video[0]
        _refuse_empty_frames(table[:, 0], video.frames, name)
        if video.codec_context.has_b_frames:
            table[_shown_order(container, path, table, name), 0] = table[:, 0].copy()
    return table, not is_whole


def _offset(file: IO[bytes], packet: "av.Packet[Any]", name: str) -> int:
    """Matroska gives the place of a packet's block, which begins with a header."""
    start = packet.pos or 0
    header = os.pread(file.fileno(), packet.size + LONGEST_BLOCK_HEADER, start).find(bytes(packet))
    if header < 0:
        raise BadInputError(Code.FILE_UNREADABLE, "its packets are stored compressed or laced", name, CONVERT)
    return start + header


def _refuse_empty_frames(slots: NDArray[np.int64], declared: int, name: str) -> None:
    """An AVI file keeps an empty slot for a dropped frame. Some writers also leave as many after every frame."""
    step = int(np.diff(slots).min()) if len(slots) > 1 else 1
    misplaced = np.flatnonzero(slots != np.arange(len(slots)) * step)
    if misplaced.size or declared > len(slots) * step:
        first = misplaced[0] if misplaced.size else len(slots)
        message = f"frame {first} is empty, as the recorder dropped it; {len(slots)} of {declared} frames have an image"
        raise BadInputError(Code.VIDEO_LENGTH, message, name)


def _shown_order(container: InputContainer, path: Path, table: NDArray[np.int64], name: str) -> list[int]:
    """An AVI file does not say in which order B-frames are shown, so only decoding tells."""
    decoder, order = container.streams.video[0].codec_context, []
    with path.open("rb") as file:
        for position, (offset, size) in enumerate(table[:, 1:3].tolist()):
            packet = av.Packet(size)
            packet.update(os.pread(file.fileno(), size, offset))
            packet.pts = position
            order += [frame.pts or 0 for frame in decoder.decode(packet)]
    order += [frame.pts or 0 for frame in decoder.decode(None)]
    if sorted(order) != list(range(len(table))):
        raise BadInputError(Code.VIDEO_DECODE, f"its {len(table)} packets do not decode to one image each", name)
    return order


def _is_whole_riff(file: IO[bytes]) -> bool:
    """A long file has several RIFF chunks. A writer that crashed has not filled in the size of the last."""
    start, end = 0, os.fstat(file.fileno()).st_size
    while (header := os.pread(file.fileno(), 8, start)).startswith(b"RIFF"):
        size = int.from_bytes(header[4:], "little")
        if not size or start + 8 + size > end:
            return False
        start += 8 + size + size % 2
    return True


def _is_whole_matroska(file: IO[bytes]) -> bool:
    """Whether every element, down to the blocks, ends within the file. A streamed file omits the outer sizes."""
    start, end = 0, os.fstat(file.fileno()).st_size
    while start < end:
        header = os.pread(file.fileno(), 12, start).ljust(12, b"\0")
        kind = header[: 9 - header[0].bit_length()]
        width = 9 - header[len(kind)].bit_length()
        if len(kind) > 4 or width > 8:
            return False
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(header[len(kind) : len(kind) + width], "big") & unknown
        start += len(kind) + width
        if size != unknown and start + size > end:
            return False
        if kind not in (SEGMENT, CLUSTER):
            start += size
    return start == end
