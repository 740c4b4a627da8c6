"""Finds overwritten packets while they are hashed.

The framing of a batch of packets is walked at once, and their bytes are searched for runs of zeros. Padding and flat
pictures can look like damage, so that only names suspects. A suspect is a fault if it holds bytes that its codec
forbids, or if it does not decode.
"""

import re
from collections import deque
from functools import partial

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.video.decode import decode
from episeal.video.packets import SPARE_BYTES, Batch, Packets

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]

MOST_UNITS = 1024  # in a packet; one with more is left to the decoder
BYTE = np.arange(256)

# What the first byte of a unit says of it.
OBU_KIND = BYTE >> 3 & 15
IS_OBU = (BYTE < 128) & np.isin(OBU_KIND, [1, 2, 3, 4, 5, 6, 7, 15])
IS_OBU_FRAME = np.isin(OBU_KIND, [3, 6])
IS_OBU_PADDING = OBU_KIND == 15
OBU_HAS_SIZE = BYTE & 2 > 0
OBU_HEADER_BYTES = 1 + (BYTE >> 2 & 1)
IS_SLICE = {"h264": (BYTE < 128) & np.isin(BYTE & 31, [1, 2, 3, 4, 5]), "hevc": BYTE < 64}
LONGEST_OBU_SIZE = 8

LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}  # in the stream's configuration record
# An encoder escapes zeros within a slice. They may only pad its end, or lead to a start code.
FORBIDDEN_IN_SLICE = re.compile(rb"\0{8}[^\0\x01]")
# The first byte of every packet, as a mask and a value.
FIRST_BYTE = {"vp9": (0xC0, 0x80), "mjpeg": (0xFF, 0xFF), "png": (0xFF, 0x89)}
# How many 8-byte words of zeros make a packet a suspect. Raw and lossless codecs are full of them.
ZERO_WORDS = {"h264": 1, "hevc": 1, "av1": 3, "vp9": 3}


def checked_digest(packets: Packets, frames: range | list[range]) -> str:
    """Return `Packets.digest`, and raise if one of the packets is damaged."""
    return packets.digest(frames, inspect=partial(_inspect, packets))


def _inspect(packets: Packets, batch: Batch) -> None:
    codec = packets.stream.codec
    zeros = _zero_words(batch) if codec in ZERO_WORDS else np.zeros(0, np.int64)
    length_size = _length_size(packets)
    if codec == "av1":
        is_suspect, zeros = _walk_obus(batch, zeros)
    elif length_size:
        is_suspect = _walk_nal_units(batch, length_size, IS_SLICE[codec])
    else:
        mask, value = FIRST_BYTE.get(codec, (0, 0))
        is_suspect = batch.content[batch.starts] & mask != value
    if len(zeros):
        is_suspect |= (
            np.bincount(batch.ends.searchsorted(zeros, "right"), minlength=len(is_suspect)) >= ZERO_WORDS[codec]
        )
    if not is_suspect.any():
        return
    suspects = np.flatnonzero(is_suspect)
    for suspect in suspects.tolist() if length_size else ():
        content = batch.content[batch.starts[suspect] : batch.ends[suspect]].tobytes()
        if _has_zeroed_slice(content, length_size, IS_SLICE[codec]):
            message = f"frame {batch.first_frame + suspect} of the file is damaged: some of its bytes are zeroed"
            raise BadInputError(Code.VIDEO_DECODE, message, packets.name)
    _decode_suspects(packets, batch.first_frame + suspects)


def _decode_suspects(packets: Packets, frames: NDArray[np.intp]) -> None:
    far_apart = np.flatnonzero(np.diff(frames) > packets.keyframe_interval) + 1
    for near in np.split(frames, far_apart):
        deque(decode(packets, range(near[0], near[-1] + 1), strict=True), maxlen=0)


def _zero_words(batch: Batch) -> Numbers:
    """Return the places of the aligned 8-byte words that are zero."""
    size = len(batch.content) - SPARE_BYTES
    words = batch.content[: size - size % 8].view(np.uint64)
    return 8 * np.flatnonzero(words == 0)


def _length_size(packets: Packets) -> int:
    """Return the size of the length before each NAL unit, or 0 if the stream has none."""
    record, place = packets.extradata or b"", LENGTH_SIZE_AT.get(packets.stream.codec)
    if place is None or len(record) <= place or record[0] != 1:
        return 0
    return (record[place] & 3) + 1


def _walk_obus(batch: Batch, zeros: Numbers) -> tuple[Flags, Numbers]:
    """Return which packets are not a chain of OBUs with a frame in it, and the zeros that are not in padding."""
    content, places, ends = batch.content, batch.starts, batch.ends
    walking = np.arange(len(places))
    has_frame, is_whole = np.zeros((2, len(places)), bool)
    for _ in range(MOST_UNITS):
        header = content.take(places).astype(np.intp)
        stops = np.where(OBU_HAS_SIZE[header], _obu_ends(content, places + OBU_HEADER_BYTES[header]), ends)
        is_valid = IS_OBU[header]
        has_frame[walking[IS_OBU_FRAME[header]]] = True
        is_whole[walking[is_valid & (stops == ends)]] = True
        if len(zeros):
            is_padding = IS_OBU_PADDING[header] & (stops <= ends)
            edges = np.column_stack([places, stops])[is_padding].ravel()
            zeros = zeros[edges.searchsorted(zeros, "right") % 2 == 0]
        goes_on = np.flatnonzero(is_valid & (stops < ends))
        if not len(goes_on):
            break
        walking, places, ends = walking[goes_on], stops[goes_on], ends[goes_on]
    return ~(has_frame & is_whole), zeros


def _obu_ends(content: NDArray[np.uint8], places: Numbers) -> Numbers:
    """Return the ends of the OBUs whose sizes are at these places. A size has seven bits in each byte."""
    byte = content.take(places).astype(np.int64)
    ends = places + 1 + (byte & 127)
    for count in range(1, LONGEST_OBU_SIZE):
        goes_on = byte >> 7
        if not np.count_nonzero(goes_on):
            break
        byte = content.take(places + count) * goes_on
        ends += goes_on + ((byte & 127) << 7 * count)
    return ends


def _walk_nal_units(batch: Batch, length_size: int, is_slice: Flags) -> Flags:
    """Return which packets are not a chain of NAL units with a slice in it."""
    content, places, ends = batch.content, batch.starts, batch.ends
    four_bytes = np.ndarray(len(content) - 3, ">u4", content, strides=1)
    walking = np.arange(len(places))
    has_slice, is_whole = np.zeros((2, len(places)), bool)
    for _ in range(MOST_UNITS):
        lengths = four_bytes[places] >> 8 * (4 - length_size)
        header = content.take(places + length_size)
        stops = places + length_size + lengths
        is_valid = (header < 128) & (lengths > 0)
        has_slice[walking[is_slice.take(header)]] = True
        is_whole[walking[is_valid & (stops == ends)]] = True
        goes_on = np.flatnonzero(is_valid & (stops < ends))
        if not len(goes_on):
            break
        walking, places, ends = walking[goes_on], stops[goes_on], ends[goes_on]
    return ~(has_slice & is_whole)


def _has_zeroed_slice(packet: bytes, length_size: int, is_slice: Flags) -> bool:
    start = length_size
    while start < len(packet):
        length = int.from_bytes(packet[start - length_size : start], "big")
        if not 0 < length <= len(packet) - start:
            break
        if is_slice[packet[start]] and FORBIDDEN_IN_SLICE.search(packet, start, start + length):
            return True
        start += length + length_size
    return False
