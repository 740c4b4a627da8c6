"""Warns about data that is valid but harms training."""

import hashlib
import re
import statistics

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode import Statistics
from episeal.model.findings import Findings
from episeal.model.layout import Layout, Role
from episeal.model.manifest import Fingerprint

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
DROP_ONE = "If only one of the tasks is right, drop the other episode in the review sheet."
DROP_DUPLICATE = "Set `drop_duplicates: true`, or drop it in the review sheet."


class Quality:
    """Collects the episodes of a whole dataset, and warns about quality problems."""

    def __init__(self, layout: Layout, findings: Findings) -> None:
        self._layout, self._findings = layout, findings
        self._first_with: dict[bytes, tuple[str, str]] = {}
        self._tasks: dict[str, int] = {}
        self._lengths: dict[int, int] = {}

    def add(
        self,
        number: int,
        frames: int,
        tasks: list[str],
        found: Fingerprint,
        starts: dict[str, int],
        name: str | None = None,
    ) -> None:
        """Check one episode. `starts` maps the name of each of its video files to its first frame there.

        `name` is the episode's id in a build. Without it, a warning uses the episode's number.
        """
        label = name or f"episode {number}"
        content = hashlib.sha256("".join([found.rows, *found.pictures.values()]).encode()).digest()
        first, its_tasks = self._first_with.setdefault(content, (label, found.tasks))
        if first != label:
            # `drop_duplicates` keeps a copy that has another task.
            but, remedy = ("", DROP_DUPLICATE) if its_tasks == found.tasks else (", with another task", DROP_ONE)
            message = f"{name or 'it'} is a duplicate of {first}{but}"
            self._findings.add(Code.DUPLICATE, message, episode=number, remedy=remedy if name else None)
        for task in tasks:
            self._tasks.setdefault(task, number)
        self._lengths[number] = frames
        if starts and (seconds := frames / self._layout.fps) > 2 * FLOAT32_SECONDS:
            setting = f"tolerance_s={max(1e-3, 2 * float(np.spacing(np.float32(seconds)))):.1g}"
            message = f"it lasts {seconds:,.0f} s, and float32 timestamps past 2,048 s can miss their frames"
            remedy = f"Even in lerobot 0.7.1, load it with `{setting}`, or train with `--{setting}`."
            self._findings.add(Code.VIDEO_LONG, message, episode=number, remedy=remedy)
            return
        for file, start in starts.items():
            if (start + frames) / self._layout.fps > FLOAT32_SECONDS:
                self._findings.add(
                    Code.VIDEO_LONG,
                    f"the video is longer than {FLOAT32_SECONDS:,} s, the limit of lerobot 0.6.1",
                    file=file,
                )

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
        for name, feature in self._layout.with_role(Role.MEASUREMENT, Role.DEPTH, Role.MASK).items():
            # Flags and rewards are constant or sparse by nature, and are not normalised.
            if name in exact and "float" in feature.dtype:
                self._check_channels(name, feature.channel_names, exact[name])

    def _check_channels(self, name: str, channels: list[str], summary: dict[str, np.ndarray]) -> None:
        is_padding = np.array([channel == f"pad_{position}" for position, channel in enumerate(channels)])
        is_dead = (summary["min"] == summary["max"]) & ~is_padding
        if is_dead.any():
            dead = ", ".join(channels[channel] for channel in np.flatnonzero(is_dead))
            self._findings.add(Code.DEAD_CHANNEL, f"`{name}` is constant in {dead}")
        width = summary["q99"] - summary["q01"] + RANGE_GUARD
        largest = np.abs([2 * (summary[end] - summary["q01"]) / width - 1 for end in ("min", "max")]).max(axis=0)
        for channel in np.flatnonzero(largest > MOST_NORMALISED):
            message = f"`{name}`, channel {channels[channel]}, normalises to as much as {largest[channel]:,.0f}"
            self._findings.add(Code.NARROW_RANGE, message)
