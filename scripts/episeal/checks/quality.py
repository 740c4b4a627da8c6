"""Warnings about what is valid and yet harms training."""

import re
import statistics

import numpy as np

from episeal.checks.survey import CheckedEpisode
from episeal.model.codes import Code
from episeal.model.episode import Recording, Statistics
from episeal.model.findings import Findings

PLACEHOLDER = re.compile(
    r"[\W\d_]*((default|dummy|test|example|sample|my|no|unknown|placeholder|none|null|nan|n/a|todo|tbd|task|demo|"
    r"description|instruction|episode|debug|here|x+)[\W\d_]*){0,4}",
    re.IGNORECASE,
)
LONGEST_PLACEHOLDER = 40
ODD_LENGTH_FACTOR = 4
FEWEST_FOR_LENGTHS = 5
MOST_NORMALISED = 50
RANGE_GUARD = 1e-6  # what openpi adds to q99 - q01
FLOAT32_SECONDS = 1024


class Quality:
    """Takes the episodes of a whole dataset, and warns at the end."""

    def __init__(self, recording: Recording, findings: Findings) -> None:
        self._recording, self._findings = recording, findings
        self._first_with: dict[tuple[str, ...], int] = {}
        self._tasks: dict[str, int] = {}
        self._lengths: dict[int, int] = {}

    def add(self, checked: CheckedEpisode, pictures: dict[str, str]) -> None:
        episode, fps = checked.episode, self._recording.layout.fps
        first = self._first_with.setdefault((checked.fingerprint.rows, *pictures.values()), episode.number)
        if first != episode.number:
            self._findings.add(Code.DUPLICATE, f"it repeats episode {first}", episode=episode.number)
        for task in episode.tasks:
            self._tasks.setdefault(task, episode.number)
        self._lengths[episode.number] = episode.frames
        for window in episode.windows.values():
            if (window.start + episode.frames) / fps > FLOAT32_SECONDS:
                message = f"it is longer than {FLOAT32_SECONDS:,} s"
                self._findings.add(Code.VIDEO_LONG, message, file=self._recording.name_of(window.path))

    def finish(self, exact: Statistics) -> None:
        for task, episode in self._tasks.items():
            if len(task.strip()) <= LONGEST_PLACEHOLDER and PLACEHOLDER.fullmatch(task.strip()):
                self._findings.add(Code.PLACEHOLDER_TASK, f"its task is {task!r}", episode=episode)
        if len(self._lengths) >= FEWEST_FOR_LENGTHS:
            median = statistics.median(self._lengths.values())
            for episode, length in self._lengths.items():
                if not median / ODD_LENGTH_FACTOR <= length <= median * ODD_LENGTH_FACTOR:
                    self._findings.add(
                        Code.ODD_LENGTH, f"it has {length:,} frames, and the median is {median:,g}", episode=episode
                    )
        for name, feature in self._recording.layout.measurements.items():
            # Flags and rewards are constant or sparse by nature, and are not normalised.
            if name in exact and "float" in feature.dtype and not name.startswith("next."):
                self._check_channels(name, feature.channel_names, exact[name])

    def _check_channels(self, name: str, channels: list[str], summary: dict[str, np.ndarray]) -> None:
        is_dead = summary["min"] == summary["max"]
        if is_dead.any():
            dead = ", ".join(channels[channel] for channel in np.flatnonzero(is_dead))
            self._findings.add(Code.DEAD_CHANNEL, f"`{name}` is constant in {dead}")
        width = summary["q99"] - summary["q01"] + RANGE_GUARD
        largest = np.abs([2 * (summary[end] - summary["q01"]) / width - 1 for end in ("min", "max")]).max(axis=0)
        for channel in np.flatnonzero(largest > MOST_NORMALISED):
            message = f"`{name}`, channel {channels[channel]}, normalises to as much as {largest[channel]:,.0f}"
            self._findings.add(Code.NARROW_RANGE, message)
