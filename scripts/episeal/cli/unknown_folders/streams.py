"""Sorts what an episode's files hold into features, and works out how their samples pair."""

import itertools
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from episeal.cli.unknown_folders.contents import Clock, Content, Field
from episeal.formats.naming import unreserved
from episeal.model.layout import ACTION, STATE, words_of
from episeal.model.patterns import WILDCARD

ROLES = {ACTION: re.compile(r"(action|command|cmd)s?"), STATE: re.compile(r"states?|qpos")}
PLAIN_WORD = re.compile(r"(joint|position|pos|robot|observation|obs|data|step|frame)s?")
COUNTER = re.compile(r"(frame|step|row|sample|episode)?_?(idx|index|id|number)|frame|step|seq|t|i", re.IGNORECASE)
VAGUE_WORD = re.compile(r"(video|image|img|im|frame|data|ep|episode|demo|take|run|time|timestamp|stamp)s?")
LONGEST_CONSTANT = 16  # an array that has this few rows in each episode is more likely a calibration
MOST_SPARE = 2

Lengths = tuple[int | None, ...]
Contents = dict[str, list[Content | None]]


class Times(NamedTuple):
    pattern: str
    clock: Clock
    lengths: Lengths


@dataclass
class Stream:
    """A likely feature. `lengths` has its rows in each episode that was opened, and `time` is that key's value."""

    pattern: str
    fields: list[str]
    words: list[str]
    lengths: Lengths
    is_camera: bool
    header_rate: float | None
    name: str = ""
    time: dict[str, Any] | None = None
    note: str = ""

    @property
    def is_everywhere(self) -> bool:
        return None not in self.lengths


class Pairing(NamedTuple):
    """`basis` says where `fps` comes from. `spare` is how much the lengths differ, if that is only a little."""

    fps: float | None
    basis: str
    spare: int = 0


def first_of(contents: list[Content | None]) -> Content:
    present = [content for content in contents if content]
    return next((content for content in present if not content.trouble), present[0])


def _lengths(contents: list[Content | None], name: str) -> Lengths:
    return tuple(
        next((field.rows for field in content.fields if field.name == name), None) if content else None
        for content in contents
    )


def pattern_words(pattern: str) -> list[str]:
    """Return the words that tell an episode's file from its others."""
    whole = pattern.removesuffix(Path(pattern).suffix)
    for text in (whole.rpartition("{take}/")[2], whole):
        if words := [word for word in words_of(WILDCARD.sub(" ", text)) if not VAGUE_WORD.fullmatch(word)]:
            return list(dict.fromkeys(words))
    return []


def _role_word(name: str) -> str:
    return next((word for word in words_of(name) if any(role.fullmatch(word) for role in ROLES.values())), "")


def _groups(content: Content) -> list[list[Field]]:
    """Columns with one value to a row go together, unless their names tell commands from states."""
    of_clocks = {name for clock in content.clocks for name in clock.fields}
    groups: dict[tuple[str, ...], list[Field]] = defaultdict(list)
    for field in content.fields:
        parent, _, last = field.name.rpartition(".")
        is_counter = not field.shape and COUNTER.fullmatch(last)
        if field.rows and field.kind in ("numbers", "images") and field.name not in of_clocks and not is_counter:
            is_column = not field.shape and (content.is_table or "[*]" in field.name)
            groups[(parent, _role_word(last)) if is_column else (field.name,)].append(field)
    return list(groups.values())


def _streams_in(pattern: str, contents: list[Content | None]) -> Iterator[Stream]:
    content = first_of(contents)
    for group in _groups(content):
        names = [field.name for field in group]
        shared = [word for word in words_of(names[0]) if all(word in words_of(name) for name in names)]
        own = [word for word in shared if word != "data" and (shared[1:] or not word.isdigit())]
        is_camera = group[0].kind == "images"
        of_file = pattern_words(pattern)
        is_own_enough = any(map(_role_word, own)) and not {"left", "right"} & set(of_file)
        words = own if is_own_enough else [*of_file, *own]
        yield Stream(pattern, names, words, _lengths(contents, names[0]), is_camera, content.header_rate)


def _name(streams: list[Stream]) -> None:
    """Only a stream whose words say nothing but that, and of which there is one, is the action or the state."""
    for role, expression in ROLES.items():
        claiming = [
            stream for stream in streams if not stream.is_camera and any(map(expression.fullmatch, stream.words))
        ]
        plain = [
            stream
            for stream in claiming
            if all(expression.fullmatch(word) or PLAIN_WORD.fullmatch(word) for word in stream.words)
        ]
        exact = plain if len(claiming) == 1 else [stream for stream in plain if len(stream.words) == 1]
        if len(exact) == 1:
            exact[0].name = role
    taken = set(ROLES)
    for stream in (stream for stream in streams if not stream.name):
        words = "_".join(dict.fromkeys(stream.words))[:80]
        name = f"observation.images.{words or 'camera'}" if stream.is_camera else unreserved(words or "values")
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        stream.name = next(free for free in itertools.chain([name], numbered) if free not in taken)
        taken.add(stream.name)


def times_in(contents: Contents) -> list[Times]:
    return [
        Times(pattern, clock, _lengths(own, (clock.fields or [first_of(own).fields[0].name])[0]))
        for pattern, own in contents.items()
        for clock in first_of(own).clocks
        if first_of(own).fields
    ]


def streams_in(contents: Contents) -> list[Stream]:
    """Return the named streams. Those with numbers come first, as the first says which episodes exist."""
    streams = [stream for pattern, own in contents.items() for stream in _streams_in(pattern, own)]
    of_rows = {times.lengths for times in times_in(contents)}
    of_rows |= {stream.lengths for stream in streams if stream.is_camera}

    def is_constant(stream: Stream) -> bool:
        rows = set(filter(None, stream.lengths))
        return len(rows) == 1 and max(rows) <= LONGEST_CONSTANT and bool(of_rows) and stream.lengths not in of_rows

    streams = [stream for stream in streams if not is_constant(stream)]
    _name(streams)
    return sorted(streams, key=lambda stream: (not stream.is_everywhere, stream.is_camera))


def _own_times(stream: Stream, times: list[Times]) -> Times | None:
    """Return the times that are as many as a stream's samples, and are in its file or are named after it."""
    fitting = [own for own in times if own.lengths == stream.lengths]

    def shared_words(own: Times) -> int:
        return len({*pattern_words(own.pattern), *words_of(" ".join(own.clock.fields))} & set(stream.words))

    inside = [own for own in fitting if own.pattern == stream.pattern]
    return max(inside or filter(shared_words, fitting), key=shared_words, default=None)


def _time_keys(stream: Stream, times: Times) -> dict[str, Any] | None:
    fields = times.clock.fields
    keys = {
        "file": times.pattern if times.pattern != stream.pattern else None,
        "field": list(fields) if fields[1:] else "".join(fields),
        "unit": times.clock.unit,
    }
    return {key: value for key, value in keys.items() if value}


def _rounded(rate: float) -> float:
    return round(rate) if abs(rate - round(rate)) < rate / 50 else round(rate, 1)


def _by_stamps(streams: list[Stream], times: list[Times]) -> Pairing:
    rates: dict[bool, list[float]] = defaultdict(list)
    for stream in streams:
        found = _own_times(stream, times)
        alike = [own for own in times if own.lengths == stream.lengths and own.clock.fields]
        if not found and len(alike) == 1:
            found, stream.note = alike[0], "check: it has as many samples as those times"
        if found and (found.clock.fields or found.pattern == stream.pattern):
            stream.time = _time_keys(stream, found)
            rates[stream.is_camera].append(found.clock.rate)
        else:
            stream.time, stream.note = {"file": None, "field": None, "unit": None}, "FILL IN where its times are"
    slowest = min(rates[True] or rates[False], default=None)
    return Pairing(slowest and _rounded(slowest), "the rate of the slowest camera, or else stream")


def _by_rates(streams: list[Stream], base: Stream, fps: float | None) -> None:
    for stream in (stream for stream in streams if stream.lengths != base.lengths):
        pairs = [(own or 1, rows or 1) for own, rows in zip(stream.lengths, base.lengths, strict=True)]
        ratio = round(pairs[0][0] / pairs[0][1])
        if fps and ratio > 1 and all(math.ceil(own / ratio) == rows for own, rows in pairs):
            stream.time, stream.note = {"rate": ratio * fps}, f"check: it has {ratio} samples for each row"
        else:
            stream.time, stream.note = {"rate": None}, f"FILL IN its rate: it is not as long as {base.name}"


def pair(streams: list[Stream], times: list[Times]) -> Pairing:
    """Give the streams a `time` where they need one. Equal lengths pair by position, unless each has its own clock."""
    own = [_own_times(stream, times) for stream in streams]
    cameras = [stream for stream in streams if stream.is_camera]
    usual = Counter(stream.lengths for stream in cameras or streams).most_common(1)[0][0]
    candidates = [stream for stream in cameras or streams if stream.lengths == usual]
    base = next((stream for stream in candidates if stream.header_rate), candidates[0])
    # Lengths may also differ because one of the opened episodes is damaged.
    by_episode = [list(filter(None, rows)) for rows in zip(*(stream.lengths for stream in streams), strict=True)]
    spread = statistics.median_low(max(rows) - min(rows) for rows in by_episode if rows)
    has_clocks = (all(own) and len(set(own)) > 1) or any(not found.clock.fields for found in own if found)
    if has_clocks or (times and spread > MOST_SPARE):
        return _by_stamps(streams, times)
    if clock := next((found.clock for found in (*own, *times) if found), None):
        return Pairing(_rounded(clock.rate), "the rate of its times", spread)
    fps = _rounded(base.header_rate) if base.header_rate else None
    if spread > MOST_SPARE:
        _by_rates(streams, base, fps)
    spare = spread if spread <= MOST_SPARE else 0
    return Pairing(fps, "check: it is from a video's header, which is often wrong", spare)
