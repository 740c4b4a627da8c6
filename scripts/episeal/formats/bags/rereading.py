"""Decodes a bag's messages by their timestamps, for the proof. The reader makes its rows by another route."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from episeal.formats.bags.images import image_of
from episeal.formats.bags.timed_taps import TimedTap
from episeal.formats.bags.video_packets import PacketTap


class Rereader(NamedTuple):
    taps: dict[str, TimedTap]

    def row(self, feature: str, times: list[int]) -> NDArray[Any]:
        timed = self.taps[feature]
        return timed.tap.row([timed.named(time, stream)[1] for stream, time in enumerate(times)])

    def images(self, camera: str, times: list[int]) -> Iterator[NDArray[Any]]:
        timed = self.taps[camera]
        if isinstance(timed.tap, PacketTap):
            return timed.tap.images([timed.named(time)[0] for time in times])
        return (image_of(timed.named(time)[1]) for time in times)
