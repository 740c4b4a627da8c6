"""Reads a bag once, and hands each message to the taps that want it."""

from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from episeal.formats.bags.bag import Bag, plain_topic
from episeal.formats.bags.containers import Channel
from episeal.formats.bags.decoding import Decoder, fields_of, is_clock, tick_of
from episeal.formats.bags.fields import value_at
from episeal.formats.bags.images import ImageTap, holds_image
from episeal.formats.bags.spool import Spool
from episeal.formats.bags.taps import NumberTap, Tap
from episeal.formats.bags.video_packets import PacketTap, codec_of
from episeal.formats.reading import Reading
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.recipe.mapping import Stream
from episeal.recipe.reading import BagSettings

MARKERS, TASKS = "/episode_markers", "/task_topic"  # no feature's name has a slash
SUBTASKS = "/subtasks"
CUES = (MARKERS, TASKS, SUBTASKS)
TOPICS_LISTED = 80


class WordTap(Tap):
    """Collects markers, tasks or subtasks. Every message is kept."""

    def __init__(self, name: str, mapping: Stream) -> None:
        super().__init__(name, mapping)
        self.values: dict[int, Any] = {}

    def take(self, number: int, message: Any, channel: Channel) -> None:
        super().take(number, message, channel)
        is_empty = not any(name != "structure_needs_at_least_one_member" for name in fields_of(message) or ())
        self.values[number] = "" if is_empty else value_at(message, self.mapping.message_path or "data", self.topic)[0]


def _as_json(value: Any) -> Any:
    if (fields := fields_of(value)) is not None:
        return {name.lower(): _as_json(part) for name, part in fields.items() if name not in ("header", "timestamp")}
    if isinstance(value, list | np.ndarray):
        return list(map(_as_json, np.asarray(value).tolist()))
    return value if not isinstance(value, float) or np.isfinite(value) else None


def topics_told(bag: Bag) -> str:
    told = [f"{topic} ({said['type']}, {said['messages']:,})" for topic, said in bag.topics.items()]
    return ", ".join(told[:TOPICS_LISTED]) + (", and more" if told[TOPICS_LISTED:] else "") or "none"


class Scan:
    """One pass over a bag.

    `taps` is keyed by column, in the recipe's order. `camera_info` has the first message of each calibration topic.
    `ticks` are the times on /clock. `starts` has the spool's first number for each recording in the bag.
    """

    def __init__(self, reading: Reading[BagSettings]) -> None:
        settings, self._findings = reading.settings, reading.findings
        self.bag, self.decoder = Bag(reading.path, reading.findings, reading.scratch), Decoder(settings.message_types)
        self.spool = Spool(reading.scratch, self.decoder)
        self.camera_info: dict[str, Any] = {}
        self.ticks, self.ticks_received = array("q"), array("q")
        self.starts = [0]
        self._wants_ticks = settings.simulated_time is not False
        self._mappings: dict[str, Stream] = {
            name: part
            for feature, mapping in settings.features.items()
            for name, part in mapping.streams(feature).items()
            if part.topic and feature not in reading.dropped
        }
        if markers := settings.episode_markers:
            self._mappings[MARKERS] = Stream.model_validate({"topic": markers.topic, "field": markers.field})
        if settings.task_topic:
            self._mappings[TASKS] = Stream.model_validate({"topic": settings.task_topic})
        if subtasks := settings.subtasks:
            self._mappings[SUBTASKS] = Stream.model_validate({"topic": subtasks.topic, "field": subtasks.field})
        taps = self._read()
        if subtasks and SUBTASKS not in taps:
            if not subtasks.optional:
                cause = f"the bag has no message on {subtasks.topic}. Its topics are: {topics_told(self.bag)}"
                remedy = "Correct the `topic` of `subtasks`. If only some bags have it, add `optional: true`."
                raise AbsentPartError(cause, remedy=remedy)
            del self._mappings[SUBTASKS]
        if settings.task and TASKS not in taps:  # `task` replaces what the topic would give
            self._mappings.pop(TASKS, None)
        if absent := [name for name in self._mappings if name not in taps]:
            wanted = ", ".join(dict.fromkeys(str(self._mappings[name].topic) for name in absent))
            cause = f"the bag has no message on {wanted}. Its topics are: {topics_told(self.bag)}"
            keys = " and ".join(dict.fromkeys("a `task`" if name == TASKS else "`drop_features`" for name in absent))
            way_out = "add them to `exclude`" if MARKERS in absent else f"give them {keys} under `per_record`"
            raise AbsentPartError(cause, remedy=f"Correct the `topic`. If only some bags lack it, {way_out}.")
        self.taps = {name: taps[name] for name in self._mappings}

    def _read(self) -> dict[str, Tap]:
        wanted, taps = defaultdict(list), dict[str, Tap]()
        for name, mapping in self._mappings.items():
            for suffix in ("", "_static") if mapping.frames else ("",):
                wanted[plain_topic(f"{mapping.topic}{suffix}")].append(name)
        for message in self.bag.messages():
            channel = message.channel
            self.starts += [len(self.spool.received)] * (self.bag.recording + 1 - len(self.starts))
            if self._wants_ticks and is_clock(channel):
                self.ticks.append(tick_of(self.decoder(channel, message.content)))
                self.ticks_received.append(message.received)
            if names := wanted.get(plain_topic(channel.topic)):
                number, decoded = self.spool.add(message), self.decoder(channel, message.content)
                for name in names:
                    if name not in taps:
                        taps[name] = self._tap_for(name, decoded)
                    taps[name].take(number, decoded, channel)
            elif channel.type.endswith(("CameraInfo", "CameraCalibration")) and channel.topic not in self.camera_info:
                try:
                    self.camera_info[channel.topic] = _as_json(self.decoder(channel, message.content))
                except BadInputError as bad:  # no feature depends on it
                    self.camera_info[channel.topic] = bad.message
        self.spool.finish()
        return taps

    def _tap_for(self, name: str, first: Any) -> Tap:
        mapping = self._mappings[name]
        if name in CUES:
            return WordTap(name, mapping)
        if mapping.frames:
            from episeal.formats.bags.poses import PoseTap  # SciPy is slow to import

            return PoseTap(name, mapping)
        if not holds_image(first) or mapping.field not in (None, "data"):
            return NumberTap(name, mapping, first)
        if codec := codec_of(first):
            return PacketTap(name, mapping, codec, self.spool, self._findings)
        return ImageTap(name, mapping, self._findings)
