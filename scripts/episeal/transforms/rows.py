"""The sheet's ranges, `trim`, `last_row: drop` and `fps`: which of the source's rows an episode keeps."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import TIME_SHIFT, TRIMMED, Episode, LeftOutError, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Layout, Role
from episeal.model.names import suggestion
from episeal.statistics.angles import find_angles, shortest_difference
from episeal.transforms.base import Transform, with_layout

CutType = TypeVar("CutType", bound=ops.RowChange)
TIE = 1e-9  # rows; rounding must not decide between two rows that are equally near


def _lost_flags(episode: Episode, kept: NDArray[np.intp], layout: Layout, used: frozenset[str]) -> list[str]:
    """Return those of the `used` flags and rewards that keeping only these rows would distort."""
    uses, lost = np.bincount(kept, minlength=episode.frames), []
    for name, feature in layout.measurements.items():
        is_reward = layout.roles[name] is Role.REWARD
        is_flag = layout.roles[name] is Role.FLAG
        if name in used and (feature.size == 1 or is_flag or is_reward):
            is_set = to_numpy(episode.rows[name]) != 0
            is_gone = (is_set.any(axis=0) & ~is_set[kept].any(axis=0)).any()
            is_sum_changed = is_reward and is_set[uses != 1].any()
            is_end_blurred = is_flag and (is_set[-1] & (~is_set[kept[-1]] | (~is_set[0] & (uses[-1] > 1)))).any()
            if is_gone or is_sum_changed or is_end_blurred:
                lost.append(name)
    return lost


class _Cut(Transform[CutType]):
    def cut(self, episode: Episode, kept: range, setting: str) -> Episode:
        if not kept:
            raise LeftOutError(f"{setting} leaves none of its rows")
        if len(kept) == episode.frames:
            return episode
        for name in _lost_flags(episode, np.array(kept), self.before.layout, self.op.used):
            self.findings.add(Code.TRIMMED_FLAG, f"`{name}` is set in rows that {setting} cuts", episode=episode.number)
        return self.with_rows(episode, kept)


def _noting_cut(episode: Episode, kept: range, cause: str) -> Episode:
    if not (count := episode.frames - len(kept)):
        return episode
    return replace(episode, notes=episode.notes | {TRIMMED: episode.notes.get(TRIMMED, {}) | {cause: count}})


class KeepRange(_Cut[ops.KeepRange]):
    def describe(self, recording: Recording) -> Recording:
        return replace(recording, statistics=None)

    def apply(self, episode: Episode) -> Episode:
        if episode.number not in self.op.ranges:
            return episode
        first, last = self.op.ranges[episode.number]
        frames = self.op.source_frames[episode.number] or episode.frames
        if (beyond := max(first or 0, last or 0)) >= frames:
            message = f"the review sheet keeps frame {beyond}, and the source's last frame is {frames - 1}"
            raise BadInputError(Code.REVIEW_RANGE, message)
        kept = range(*np.searchsorted(episode.source_rows, [first or 0, frames if last is None else last + 1]))
        return self.cut(_noting_cut(episode, kept, "sheet"), kept, "the review sheet")


class Trim(_Cut[ops.Trim]):
    def describe(self, recording: Recording) -> Recording:
        trim, numeric = self.op.settings, recording.layout.measurements
        if trim.idle and trim.idle not in numeric:
            message = (
                f"`trim` has `idle: {trim.idle}`, which is not a numeric feature: {suggestion(trim.idle, numeric)}"
            )
            remedy = "Correct `idle`, or give one of the source's features that name with `rename`."
            raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
        if trim.idle and len(trim.below) not in (1, width := numeric[trim.idle].shape[-1]):
            message = f"`trim` has {len(trim.below)} numbers in `below`, and `{trim.idle}` has {width} channels"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy="Give one number, or one for each channel.")
        return replace(recording, statistics=None)

    def apply(self, episode: Episode) -> Episode:
        first, last = self.op.ranges.get(episode.number, (None, None))
        kept = self._trimmed(episode, start=first is None, end=last is None)
        return self.cut(_noting_cut(episode, kept, self.op.level), kept, "the recipe's `trim`")

    def _trimmed(self, episode: Episode, *, start: bool, end: bool) -> range:
        trim, fps = self.op.settings, self.before.layout.fps

        def rows(seconds: float) -> int:
            return round(min(seconds * fps, episode.frames))

        kept = range(start * rows(trim.start), episode.frames - end * rows(trim.end))
        if not (trim.idle and kept and (start or end)):
            return kept
        values = to_numpy(episode.rows[trim.idle])[kept.start : kept.stop].astype(np.float64)
        # A NaN counts as motion, so that it is kept and reported.
        with np.errstate(invalid="ignore"):
            flat = values.reshape(len(values), -1)
            steps = shortest_difference(flat[1:], flat[:-1], find_angles(flat))
            is_idle = np.abs(steps).reshape(values[1:].shape) * fps <= trim.below
        moving = np.flatnonzero(~is_idle.all(axis=tuple(range(1, values.ndim))))
        if not len(moving):
            raise LeftOutError(f"the recipe's `trim` finds `{trim.idle}` idle throughout")
        first = max(moving[0] - rows(trim.margin), 0) if start and "start" in trim.ends else None
        return kept[first : moving[-1] + 2 + rows(trim.margin) if end and "end" in trim.ends else None]


class DropLastRows(_Cut[ops.DropLastRows]):
    def apply(self, episode: Episode) -> Episode:
        return self.cut(episode, range(episode.frames - self.op.count), "the recipe's `last_row: drop`")


class Resample(Transform[ops.Resample]):
    """Each new row is the nearest row of the source, with its own frames."""

    def describe(self, recording: Recording) -> Recording:
        layout, fps = recording.layout, self.op.fps
        self._step = layout.fps / fps
        rated = {
            name: one.changed(fps=fps) for name, one in layout.features.items() if "fps" in (one.model_extra or {})
        }
        lengths = {number: frames and self._count(frames) for number, frames in recording.lengths.items()}
        recording = with_layout(recording, fps=fps, features=layout.features | rated)
        return replace(recording, lengths=lengths, statistics=None, read_fps=recording.read_fps or layout.fps)

    def _count(self, frames: int) -> int:
        """Count the new rows that lie within half a row of an old one."""
        return math.floor((frames - 0.5 + TIE) / self._step) + 1

    def apply(self, episode: Episode) -> Episode:
        ticks = np.arange(self._count(episode.frames)) * self._step
        kept: NDArray[np.intp] = np.ceil(ticks - 0.5 - TIE).astype(np.intp).clip(max=episode.frames - 1)
        for name in _lost_flags(episode, kept, self.before.layout, self.op.used):
            message = f"`{name}` is set in rows that are left out or repeated"
            self.findings.add(Code.TIME_THINNED, message, episode=episode.number)
        episode = self.with_rows(episode, kept)
        if shift := round(float(np.abs(kept - ticks).max()) / self.before.layout.fps, 9):
            return replace(episode, notes=episode.notes | {TIME_SHIFT: shift})
        return episode
