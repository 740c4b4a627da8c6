"""Measures and checks the motion of episodes in batches, with the findings that each episode would give alone."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.checks.glitches import Glitch, find_glitches
from episeal.checks.joins import first_leap
from episeal.checks.times import first_gap
from episeal.checks.units import Mismatch, UnitCheck
from episeal.model.codes import Code
from episeal.model.episode import Episode, Gap, Recording
from episeal.model.findings import Findings
from episeal.model.measures import Measures
from episeal.statistics.motion import Motions, Signals, signal_values

BATCH_EPISODES = 500
BATCH_BYTES = 2**19


@dataclass
class _Waiting:
    """An episode of the batch. `findings_before` is how many findings there were when it came."""

    number: int
    file: str | None
    rows: NDArray[np.intp]
    gaps: tuple[Gap, ...]
    joins: list[int]
    values: dict[str, NDArray[Any]]
    findings_before: int
    gap: str | None = None
    leap: str | None = None
    glitches: list[Glitch] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)


class MotionChecks:
    """After `flush`, `measures` has every episode that was added, and the findings are in the order of the episodes."""

    def __init__(self, recording: Recording, findings: Findings) -> None:
        self.measures: dict[int, Measures] = {}
        self._layout = recording.layout
        self._signals = Signals.of(recording.layout)
        self._findings = findings
        self._units = UnitCheck(recording)
        self._waiting: list[_Waiting] = []
        self._bytes = 0

    def add(self, episode: Episode) -> None:
        waiting = _Waiting(
            number=episode.number,
            file=episode.file,
            rows=episode.source_rows,
            gaps=episode.gaps,
            joins=episode.joins,
            values=signal_values(episode, self._signals),
            findings_before=self._findings.count,
        )
        self._waiting.append(waiting)
        self._bytes += waiting.rows.nbytes + sum(values.nbytes for values in waiting.values.values())
        if len(self._waiting) >= BATCH_EPISODES or self._bytes >= BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        batch, self._waiting, self._bytes = self._waiting, [], 0
        if not batch:
            return
        by_length = defaultdict(list)
        for episode in batch:
            by_length[len(episode.rows)].append(episode)
        for episodes in by_length.values():
            self._examine(episodes)
        # Other checks have reported on later episodes meanwhile. These findings go in between theirs.
        first = batch[0].findings_before
        done = 0
        others = self._findings.take_after(first)
        for episode in batch:
            due = episode.findings_before - first
            self._findings.extend(others[done:due])
            self._report(episode)
            done = due
        self._findings.extend(others[done:])

    def _examine(self, episodes: list[_Waiting]) -> None:
        numbers = [episode.number for episode in episodes]
        motions = Motions([episode.values for episode in episodes], self._signals, self._layout.fps)
        self.measures.update(zip(numbers, motions.measures, strict=True))
        for place, episode in enumerate(episodes):
            if episode.gaps:
                episode.gap = first_gap(episode.gaps, episode.rows, episode.joins, motions.of_episode(place))
            if episode.joins:
                motion = motions.of_episode(place)
                episode.leap = first_leap(episode.joins, episode.rows, motion, self._signals, self._layout)
        for place, glitch in find_glitches(motions, self._layout, [episode.joins for episode in episodes]):
            episodes[place].glitches.append(glitch)
        for place, mismatch in self._units.mismatches(numbers, motions):
            episodes[place].mismatches.append(mismatch)

    def _report(self, episode: _Waiting) -> None:
        if episode.gap:
            self._findings.add(Code.TIME_GAP, episode.gap, episode=episode.number, file=episode.file)
        if episode.leap:
            self._findings.add(Code.TRIM_LEAP, episode.leap, episode=episode.number, file=episode.file)
        for code, message, span in episode.glitches:
            self._findings.add(code, message, episode=episode.number, frames=span)
        for code, message, remedy, of_episode in episode.mismatches:
            self._findings.add(code, message, episode=episode.number if of_episode else None, remedy=remedy)
