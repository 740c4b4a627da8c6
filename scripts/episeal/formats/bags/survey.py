"""Looks through a bag for `episeal init`: what its topics hold, and which features to propose."""

import itertools
import math
import re
from array import array
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from episeal.alignment import clocks
from episeal.alignment.simulation import simulated_clock
from episeal.formats.bags.bag import Bag, plain_topic
from episeal.formats.bags.containers import Message
from episeal.formats.bags.decoding import Decoder, fields_of, is_clock, stamp_of, tick_of
from episeal.formats.bags.fields import usual_field, values_at
from episeal.formats.bags.images import holds_image, image_of
from episeal.formats.bags.video_packets import codec_of
from episeal.model.findings import BadInputError, Findings, counted
from episeal.model.layout import ACTION, STATE
from episeal.model.timing import SECOND
from episeal.statistics.motion import GRIPPER

MESSAGES_DECODED = 3000  # of each topic. Joints are followed to the end, as a gripper may start late
COMMAND = re.compile(r"command|cmd|action|target|leader|goal|desired|trajectory", re.IGNORECASE)
TASK = re.compile(r"(task|instruction|prompt)(_description|_text)?$", re.IGNORECASE)
SIDE = re.compile(r"left|right|\d+|(?<![a-z])[lr](?![a-z])", re.IGNORECASE)
OPENING = re.compile(r"state|pos|width", re.IGNORECASE)
NO_SIGNAL = re.compile(
    r"CameraInfo|CameraCalibration|TFMessage|tfMessage|FrameTransform|Log$|Parameter|Clock$|Diagnostic"
)
NO_CAMERA_NAME = {"image", "images", "raw", "compressed", "compresseddepth", "color", "rgb", "rect", "ffmpeg", "video"}
LONGEST_HOLD = 1.0  # seconds. Whether a longer one is right is for the user to decide
WIDEST_STATE, USUAL_FPS, AGE_MARGIN = 200, 30, 1.5


@dataclass
class Topic:
    """What is known of one topic. `kind` is camera, depth, joints, numbers, text, or empty if it gives no feature."""

    name: str
    type: str = ""
    kind: str = ""
    trouble: str = ""
    forms: dict[tuple[str, ...] | int, None] = field(default_factory=dict)
    received: "array[int]" = field(default_factory=lambda: array("q"))
    stamps: list[int] = field(default_factory=list)

    def take(self, message: Message, decoder: Decoder) -> None:
        self.received.append(message.received)
        if len(self.received) <= (MESSAGES_DECODED if self.kind != "joints" else math.inf) and not self.trouble:
            try:
                self.stamps.append(stamp_of(decoded := decoder(message.channel, message.content)))
                self._note(decoded)
            except BadInputError as bad:
                self.kind, self.trouble = "", bad.message

    def _note(self, message: Any) -> None:
        if holds_image(message):
            self.kind = self.kind or ("camera" if codec_of(message) or image_of(message).ndim == 3 else "depth")
        elif isinstance((fields_of(message) or {}).get("data"), str):
            self.kind = "text"
        elif not NO_SIGNAL.search(self.type):
            values = values_at(message, usual_field(message), self.name)
            if 0 < len(values.numbers) <= WIDEST_STATE and np.isfinite(values.numbers).all():
                self.forms[values.names if values.are_joints and values.names else len(values.numbers)] = None
                self.kind = "joints" if values.are_joints else "numbers" if len(self.forms) == 1 else ""

    @property
    def joints(self) -> list[str]:
        return list(dict.fromkeys(name for form in self.forms if isinstance(form, tuple) for name in form))

    @property
    def is_gripper(self) -> bool:
        """Joints say more than the topic's name, which may be that of the hand which the whole arm moves."""
        if self.joints and all(map(GRIPPER.search, self.joints)):
            return True
        return bool(GRIPPER.search(self.name)) and (
            self.width <= 2 or not re.search(r"arm|pose|twist", self.name + self.type, re.IGNORECASE)
        )

    @property
    def width(self) -> int:
        return len(self.joints) or max((form for form in self.forms if isinstance(form, int)), default=0)

    @property
    def rate(self) -> float:
        """The message rate, not counting pauses."""
        steps = np.diff(self.received) / SECOND
        steps = steps[steps <= max(LONGEST_HOLD, 3 * np.median(steps))] if len(steps) else steps
        return float(len(steps) / steps.sum()) if steps.sum() > 0 else 0

    @property
    def delay(self) -> float | None:
        """The median delay from header timestamp to receive time, or None if the timestamps are unusable."""
        stamps, received = np.array(self.stamps, np.int64), np.array(self.received[: len(self.stamps)], np.int64)
        if not self.stamps or clocks.stamp_fault(stamps, received):
            return None
        steps_back = clocks.largest_step_back(stamps) > clocks.LARGEST_STEP_BACK
        return None if steps_back else float(np.median(received - stamps)) / SECOND

    def __str__(self) -> str:
        facts = [self.type or "no type", counted(len(self.received), "message")]
        if self.received:
            delay = self.delay
            facts += [f"{self.rate:,.1f} Hz", "no usable stamps" if delay is None else f"clock offset {delay:+,.3f} s"]
        return f"{self.name}: {', '.join(facts)}" + (f" ({self.trouble:.160})" if self.trouble else "")


class Proposal(NamedTuple):
    """A proposed source. `settings` are its keys, and `topics` has one line about each topic of the bag."""

    settings: dict[str, Any]
    topics: list[str]


def _camera_name(topic: Topic, taken: dict[str, list[Topic]]) -> str:
    words = re.findall(r"[^\W_]+", topic.name)
    names = ("_".join(word for word in words if word.lower() not in NO_CAMERA_NAME) or "camera", "_".join(words))
    is_depth = topic.kind == "depth" and "depth" not in names[0].lower()
    return next(
        (full for name in names if (full := f"observation.images.{name}{'_depth' * is_depth}") not in taken),
        topic.name.replace("/", "."),
    )


def _overlap(topics: list[Topic]) -> bool:
    return max(topic.received[0] for topic in topics) <= min(topic.received[-1] for topic in topics)


def _first_with_twins(candidates: list[Topic], chosen: list[Topic]) -> list[Topic]:
    """Returns the first topic that overlaps those `chosen`, and the same topic of the robot's other arms."""
    found: list[Topic] = []
    for topic in candidates:
        is_twin = not found or (SIDE.sub("", topic.name), topic.type) == (SIDE.sub("", found[0].name), found[0].type)
        if is_twin and _overlap([*chosen, *found, topic]):
            found.append(topic)
    return found


def _of_robot(candidates: list[Topic], chosen: list[Topic]) -> list[Topic]:
    """Returns each arm's topic, followed by its gripper's unless the arm's has that too."""
    arms = _first_with_twins([topic for topic in candidates if not topic.is_gripper], chosen)
    if any(GRIPPER.search(joint) for arm in arms for joint in arm.joints):
        return sorted(arms, key=lambda topic: topic.name)
    grippers = [
        topic
        for topic in candidates
        if topic.is_gripper and (not arms or topic.joints or COMMAND.search(topic.name) or OPENING.search(topic.name))
    ]
    found = [*arms, *_first_with_twins(grippers, [*chosen, *arms])]
    return sorted(found, key=lambda topic: (SIDE.findall(topic.name), topic.is_gripper))


def _chosen(topics: list[Topic]) -> dict[str, list[Topic]]:
    """Chooses each feature's topics, preferring joints and busy topics. Each must overlap those already chosen."""
    signals = [topic for topic in topics if topic.kind in ("joints", "numbers")]
    signals.sort(key=lambda topic: (topic.kind != "joints", -len(topic.received)))
    state = _of_robot([topic for topic in signals if not COMMAND.search(topic.name)], [])
    action = _of_robot([topic for topic in signals if COMMAND.search(topic.name) and len(topic.received) > 2], state)
    chosen = {name: own for name, own in {STATE: state, ACTION: action}.items() if own}
    for topic in sorted((one for one in topics if one.kind in ("camera", "depth")), key=lambda one: one.kind):
        if (len(topic.received) > 1 or not chosen) and _overlap([*itertools.chain(*chosen.values()), topic]):
            chosen.setdefault(_camera_name(topic, chosen), [topic])
    return chosen


def _stream(name: str, topic: Topic, clock: str, episode_gap: float) -> dict[str, Any]:
    feature: dict[str, Any] = {"topic": topic.name} | ({"names": topic.joints} if topic.joints else {})
    if topic.delay is None and clock == "header":
        feature["clock"] = "receive"
    # Only the first messages' timestamps are known, so receive times stand in for the rest.
    stamps = np.sort(topic.stamps if clock == "header" and topic.delay is not None else [])
    gaps = np.concatenate([np.diff(stamps), np.diff(topic.received[len(stamps) :])]) / SECOND
    gap = float(gaps[gaps <= episode_gap].max(initial=0) if name != ACTION else gaps.max(initial=0))
    if gap > clocks.usual_max_age(np.unique(topic.received)) and (name == ACTION or gap <= LONGEST_HOLD):
        feature["max_age"] = math.inf if name == ACTION else round(AGE_MARGIN * gap, 2)
    return feature


def _feature(name: str, topics: list[Topic], clock: str, episode_gap: float) -> dict[str, Any]:
    parts = [_stream(name, topic, clock, episode_gap) for topic in topics]
    if not parts[1:]:
        return parts[0]
    ages = [part.pop("max_age") for part in parts if "max_age" in part]
    for part, topic in zip(parts, topics, strict=True):
        if topic.width == 1 and not topic.joints:
            part["names"] = ["_".join(re.findall(r"[^\W_]+", topic.name))]
        # A gripper keeps its last command while the arm moves on.
        if name == ACTION and topic.is_gripper and not all(other.is_gripper for other in topics):
            part |= {"max_age": math.inf, "until_end": True}
    return {"from": parts} | ({"max_age": max(ages)} if ages else {})


def _episode_gap(chosen: dict[str, list[Topic]]) -> float:
    """Returns the gap that separates episodes. It is infinite unless all topics but the commands pause together."""
    regular = [topic for name, own in chosen.items() if name != ACTION for topic in own] or chosen[ACTION]
    least = max(LONGEST_HOLD, *(clocks.usual_max_age(np.unique(topic.received)) for topic in regular))
    times = np.unique(np.concatenate([topic.received for topic in regular]))
    return least if np.diff(times).max(initial=0) > least * SECOND else math.inf


def _follow_simulation(topics: list[Topic], ticks: list[tuple[int, int]]) -> None:
    """Puts the receive times on a simulator's clock, as a build will. The build also reports what prevents that."""
    times, received = np.array(ticks, np.int64).reshape(-1, 2).T
    stamped = [
        (np.array(topic.stamps), np.array(topic.received[: len(topic.stamps)])) for topic in topics if topic.kind
    ]
    with suppress(BadInputError):
        if clock := simulated_clock((times, received), stamped, is_stated=False):
            for topic in topics:
                topic.received = array("q", clock.place(np.array(topic.received, np.int64)).tolist())


def survey(path: Path) -> Proposal:
    bag, decoder = Bag(path, findings := Findings(), None), Decoder({})
    topics: dict[str, Topic] = defaultdict(lambda: Topic(""))
    ticks = []
    for message in bag.messages():
        topic = topics[name := plain_topic(message.channel.topic)]
        topic.name, topic.type = name, message.channel.type
        topic.take(message, decoder)
        if is_clock(message.channel):
            with suppress(BadInputError):
                ticks.append((tick_of(decoder(message.channel, message.content)), message.received))
    for channel in bag.channels:
        topics.setdefault(plain_topic(channel.topic), Topic(plain_topic(channel.topic), channel.type))
    listed = sorted(topics.values(), key=lambda one: one.name)
    _follow_simulation(listed, ticks)
    lines = [*map(str, listed), *(f"{one}. To release the rest, set `on_error: skip`." for one in findings)]
    if not (chosen := _chosen(listed)):
        return Proposal({}, lines)
    used = list(itertools.chain(*chosen.values()))
    delays = [one.delay or 0 for one in used]
    has_stamps = any(one.delay is not None for one in used)
    clock = "header" if has_stamps and max(delays) - min(delays) <= clocks.LARGEST_OFFSET else "receive"
    rates = [one.rate for one in used if one.kind == "camera"] or [min(USUAL_FPS, max(one.rate for one in used))]
    settings: dict[str, Any] = {"fps": max(1, min(round(rates[0]), 1000)), "clock": clock}
    tasks = [one.name for one in listed if one.kind == "text" and TASK.search(one.name)]
    if tasks and not bag.task:
        settings["task_topic"] = tasks[0]
    if math.isfinite(gap := _episode_gap(chosen)):
        settings["episode_gap"] = gap
    settings["features"] = {name: _feature(name, own, clock, gap) for name, own in chosen.items()}
    return Proposal(settings, lines)
