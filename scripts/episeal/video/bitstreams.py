"""Reads from a raw video packet whether it is a keyframe, and whether an earlier packet is missing."""

import re
from collections.abc import Iterator

START_CODE = re.compile(b"\0\0\1(?=.)", re.DOTALL)
H264_SLICE, H264_KEY_SLICE, H264_PARAMETERS = 1, 5, 7
H264_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
H264_INTRA = 2
LAST_SLICE_KIND = {"h264": H264_KEY_SLICE, "hevc": 31}
HEVC_KEYS = range(16, 22)
AV1_SEQUENCE_HEADER = 1


def _units(packet: bytes) -> Iterator[bytes]:
    """Yield the first bytes of each NAL unit of an Annex B packet, without emulation prevention bytes."""
    return (packet[one.end() : one.end() + 48].replace(b"\0\0\3", b"\0\0") for one in START_CODE.finditer(packet))


def _is_intra(unit: bytes) -> bool:
    bits = _Bits(unit[1:])
    return [bits.golomb(), bits.golomb()][1] % 5 == H264_INTRA


def is_only_parameters(codec: str, packet: bytes) -> bool:
    """Whether a packet holds only parameter sets. Some senders put those in a message of their own."""
    kinds = [unit[0] & 31 if codec == "h264" else unit[0] >> 1 & 63 for unit in _units(packet)]
    return codec in LAST_SLICE_KIND and bool(kinds) and min(kinds) > LAST_SLICE_KIND[codec]


def is_keyframe(codec: str, packet: bytes) -> bool:
    if codec == "h264":
        slices = (unit for unit in _units(packet) if unit[0] & 31 in (H264_SLICE, H264_KEY_SLICE))
        kinds = {unit[0] & 31 for unit in _units(packet)}
        # Some encoders start again with parameters and an intra frame, and no IDR frame.
        return H264_KEY_SLICE in kinds or (H264_PARAMETERS in kinds and any(map(_is_intra, slices)))
    if codec == "hevc":
        return any(unit[0] >> 1 & 63 in HEVC_KEYS for unit in _units(packet))
    if codec == "av1":  # a sequence header, after the temporal delimiter if there is one
        return any(byte >> 3 & 15 == AV1_SEQUENCE_HEADER for byte in packet.removeprefix(b"\x12\0")[:1])
    return any(byte & 0b1100 == 0 for byte in packet[:1])  # VP9


class _Bits:
    def __init__(self, content: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in content)

    def take(self, count: int) -> int:
        taken, self._bits = self._bits[:count], self._bits[count:]
        return int(taken or "0", 2)

    def golomb(self) -> int:
        return self.take(2 * max(self._bits.find("1"), 0) + 1) - 1


class H264Numbers:
    """Detects lost H.264 frames from the frame numbers in slices. Decoders conceal such a loss without an error."""

    def __init__(self) -> None:
        self._width: int | None = None
        self._last = 0

    def _read_parameters(self, bits: _Bits) -> None:
        profile, _, _ = bits.take(8), bits.take(16), bits.golomb()
        has_matrices = False
        if profile in H264_HIGH_PROFILES:
            bits.take(int(bits.golomb() == 3))
            _, _, _, has_matrices = bits.golomb(), bits.golomb(), bits.take(1), bool(bits.take(1))
        self._width = None if has_matrices else min(bits.golomb(), 12) + 4

    def follows_loss(self, packet: bytes) -> bool | None:
        """Whether a frame was lost before this packet, or None if the stream's parameters are not understood.

        Call it on the packets in their order.
        """
        for unit in _units(packet):
            kind, bits = unit[0] & 31, _Bits(unit[1:])
            if kind == H264_PARAMETERS:
                self._read_parameters(bits)
            elif kind in (H264_SLICE, H264_KEY_SLICE) and self._width:
                _, _, _, number = bits.golomb(), bits.golomb(), bits.golomb(), bits.take(self._width)
                is_next = kind == H264_KEY_SLICE or (number - self._last) % 2**self._width == 1
                self._last = number if unit[0] >> 5 else number - 1  # only reference frames count
                return not is_next
        return None
