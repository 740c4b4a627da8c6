"""Cameras that were recorded as H.264, H.265, AV1 or VP9, one packet a message."""

import bisect
from collections import Counter
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from episeal.formats.bags.containers import Channel
from episeal.formats.bags.decoding import fields_of
from episeal.formats.bags.images import content_of, encoding_of
from episeal.formats.bags.spool import Spool
from episeal.formats.bags.taps import Samples, Tap
from episeal.formats.footage import camera_feature
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, counted
from episeal.model.layout import Feature
from episeal.recipe.mapping import Stream
from episeal.video.bitstreams import H264Numbers, is_keyframe, is_only_parameters
from episeal.video.decode import open_decoder, pixels

# By a word in the message's format, which may be the name of an encoder.
CODECS = {"264": "h264", "265": "hevc", "hevc": "hevc", "av1": "av1", "vp9": "vp9"}
GAP_MARGIN = 0.75  # periods
FEWEST_NUMBERS = 16


def codec_of(message: Any) -> str | None:
    encoding = encoding_of(fields_of(message) or {})
    return next((codec for word, codec in CODECS.items() if word in encoding), None)


class PacketTap(Tap):
    """Makes a camera from video packets.

    Packets that cannot be decoded correctly are not samples: those before the first keyframe, and those after a loss.
    """

    is_camera = True

    def __init__(self, name: str, mapping: Stream, codec: str, spool: Spool, findings: Findings) -> None:
        super().__init__(name, mapping)
        self._codec, self._spool, self._findings = codec, spool, findings
        self._keys, self._spoiled = list[int](), list[bool]()
        self._h264 = H264Numbers()
        self._ahead: dict[int, bytes] = {}  # parameter sets, by the position of the packet that follows them
        self._has_numbers = False
        self._in_doubt = set[int]()  # the messages from a suspect gap to the next keyframe

    def take(self, number: int, message: Any, channel: Channel) -> None:
        fields = fields_of(message) or {}
        packet = content_of(fields)
        is_key = is_keyframe(self._codec, packet)
        follows_loss = self._h264.follows_loss(packet) if self._codec == "h264" else None
        if is_only_parameters(self._codec, packet):
            self._ahead[len(self._numbers)] = self._ahead.get(len(self._numbers), b"") + packet
            return
        self._has_numbers |= follows_loss is not None
        self._keys += [len(self._numbers)] * is_key
        self._spoiled.append(not is_key and (bool(follows_loss) or not self._spoiled or self._spoiled[-1]))
        super().take(number, message, channel)

    def samples(self) -> list[Samples]:
        (whole,), is_sound = super().samples(), ~np.array(self._spoiled)
        if not self._keys:
            raise BadInputError(Code.VIDEO_DECODE, f"{self.topic} has no keyframe, so none of it can be decoded")
        if lost := sum(self._spoiled[self._keys[0] :]):
            self._findings.add(
                Code.BAG_PACKETS, f"{counted(lost, 'image')} of {self.topic} follow a lost packet, and are not used"
            )
        gaps = np.diff(whole.stamps if whole.stamps.all() else np.array(self._spool.received)[whole.numbers])
        if self._codec != "hevc" and len(gaps):  # H.265's decoder reports a loss
            # Frame numbers reveal any loss, except that of a whole cycle of them.
            round_of_numbers = (
                min(np.diff(self._keys).min(initial=FEWEST_NUMBERS), FEWEST_NUMBERS) if self._has_numbers else 1
            )
            is_long = gaps > (round_of_numbers + GAP_MARGIN) * np.median(gaps)
            ends = [*self._keys, len(self._numbers)]
            for suspect in np.setdiff1d(np.flatnonzero(is_long & is_sound[1:]) + 1, self._keys).tolist():
                self._in_doubt.update(self._numbers[suspect : ends[bisect.bisect(ends, suspect)]])
        return [Samples("", whole.numbers[is_sound], whole.stamps[is_sound])]

    def check(self, numbers: NDArray[np.int64], episode: int) -> None:
        if count := len(self._in_doubt.intersection(numbers.tolist())):
            message = f"{counted(count, 'image')} of {self.topic} follow a gap where packets may be lost"
            self._findings.add(Code.BAG_PACKET_GAP, message, episode=episode)

    def _frames(self, first: int) -> Iterator[av.VideoFrame]:
        """Yields frames from the keyframe at or before that packet. A frame's `pts` is its message's number."""
        decoder = open_decoder("libdav1d" if self._codec == "av1" else self._codec, None)
        start = self._keys[bisect.bisect_right(self._keys, first) - 1]
        earlier = self._ahead.get(max((place for place in self._ahead if place <= start), default=start), b"")
        for position in range(start, len(self._numbers)):
            if not self._spoiled[position]:
                content = earlier if position == start else self._ahead.get(position, b"")
                content += content_of(fields_of(self._spool[self._numbers[position]]) or {})
                packet = av.Packet(len(content))
                packet.update(content)
                packet.pts = self._numbers[position]
                yield from decoder.decode(packet)
        yield from decoder.decode(None)

    def images(self, numbers: list[int]) -> Iterator[NDArray[Any]]:
        """Yields the images of those messages, in display order. A number may repeat."""
        uses, done, cause = Counter(numbers), 0, "the decoder gave no image for it"
        try:
            for frame in self._frames(bisect.bisect_left(self._numbers, min(numbers))):
                if frame.pts == numbers[done] and not frame.is_corrupt:
                    yield from [pixels(frame)] * uses[numbers[done]]
                    if (done := done + uses[numbers[done]]) == len(numbers):
                        return
        except av.FFmpegError as error:
            cause = f"{error.strerror}; a packet before it may be lost"
        raise BadInputError(Code.VIDEO_DECODE, f"the image of row {done} on {self.topic} does not decode ({cause})")

    def feature(self, messages: list[Any]) -> Feature:
        return camera_feature(*next(self.images([self._numbers[self._keys[0]]])).shape[:2])
