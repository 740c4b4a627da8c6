"""The sheet's ranges, `trim`, `last_row: drop` and `fps`: which of the source's rows an episode keeps."""

import itertools
import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.episode import PAUSED, TIME_SHIFT, TRIMMED, Episode, IdleCut, LeftOutError, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Role
from episeal.model.manifest import KEPT_RANGES
from episeal.model.names import suggestion
from episeal.recipe import transforms
from episeal.statistics.grasps import first_lost_grasp, with_grippers
from episeal.transforms.base import Transform, with_layout
from episeal.transforms.idle import TIE, between_pauses, moving_rows, within_ends, within_seconds
from episeal.transforms.outcomes import after_cut, at_another_rate

CutType = TypeVar("CutType", bound=ops.RowChange)


class Cut(Transform[CutType]):
    def cut(self, episode: Episode, kept: range, setting: str, idle_rows: int = 0) -> Episode:
        """Keep a span of rows. The robot does not move in the `idle_rows` after it."""
        if not kept:
            raise LeftOutError(f"{setting} leaves none of its rows")
        if len(kept) == episode.frames:
            return episode
        result = self.with_rows(episode, kept)
        for name, role in self.op.roles.items():
            values = to_numpy(episode.rows[name])
            result = result.with_column(name, from_numpy(after_cut(name, role, values, kept, idle_rows)))
            is_lost = values[: kept.start].any() or values[kept.stop + idle_rows :].any()
            if is_lost and role in (Role.EVENT, Role.REWARD) and name in self.op.used:
                message = f"`{name}` is set in rows that {setting} cuts"
                self.findings.add(Code.TRIMMED_FLAG, message, episode=episode.number)
        return result


def noting_cut(episode: Episode, kept: range, cause: str) -> Episode:
    if not (count := episode.frames - len(kept)):
        return episode
    return replace(episode, notes=episode.notes | {TRIMMED: episode.notes.get(TRIMMED, {}) | {cause: count}})


def idle_rows_after(episode: Episode, kept: range, trim: transforms.Trim, fps: float) -> int:
    moving = moving_rows(to_numpy(episode.rows[trim.idle])[kept.stop - 1 :], fps, trim)
    return max(int(moving[0]) - 1, 0) if len(moving) else episode.frames - kept.stop


def check_range(first: int | None, last: int | None, frames: int) -> None:
    if (beyond := max(first or 0, last or 0)) >= frames:
        message = f"the review sheet keeps frame {beyond}, and the source's last frame is {frames - 1}"
        raise BadInputError(Code.REVIEW_RANGE, message)


class KeepRange(Cut[ops.KeepRange]):
    def describe(self, recording: Recording) -> Recording:
        return replace(recording, statistics=None)

    def apply(self, episode: Episode) -> Episode:
        if episode.number not in self.op.ranges:
            return episode
        first, last = self.op.ranges[episode.number]
        frames = (
            self.op.source_frames[episode.number] or (episode.as_read.episode if episode.as_read else episode).frames
        )
        check_range(first, last, frames)
        kept = range(*np.searchsorted(episode.source_rows, [first or 0, frames if last is None else last + 1]))
        return self.cut(noting_cut(episode, kept, "sheet"), kept, "the review sheet")


class Trim(Cut[ops.Trim]):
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
        idle_rows = 0
        if kept and self.op.settings.idle:
            idle_rows = idle_rows_after(episode, kept, self.op.settings, self.before.layout.fps)
            rows = episode.source_rows
            cut = IdleCut(int(rows[kept[0]]), int(rows[kept[-1]]), idle_rows)
            episode = replace(episode, idle_cuts=episode.idle_cuts | {self.op.level: cut})
        return self.cut(noting_cut(episode, kept, self.op.level), kept, "the recipe's `trim`", idle_rows)

    def _trimmed(self, episode: Episode, *, start: bool, end: bool) -> range:
        trim, fps = self.op.settings, self.before.layout.fps
        kept = within_seconds(episode.frames, fps, trim, start=start, end=end)
        if not (trim.idle and kept):
            return kept
        if not (kept := within_ends(to_numpy(episode.rows[trim.idle]), fps, trim, start=start, end=end)):
            raise LeftOutError(f"the recipe's `trim` finds `{trim.idle}` idle throughout")
        return kept


class DropLastRows(Cut[ops.DropLastRows]):
    def apply(self, episode: Episode) -> Episode:
        """The new last row's formulas reach the dropped rows, so no motion is cut off."""
        kept = range(episode.frames - self.op.count)
        return self.cut(episode, kept, "the recipe's `last_row: drop`", idle_rows=self.op.count)


class Thinning(Transform[CutType]):
    """Leaves out rows inside an episode. Each row that stays then stands for the steps up to the next that does."""

    def with_steps(self, before: Episode, after: Episode, kept: NDArray[np.intp]) -> Episode:
        """Fit the features that describe a step to the new rows' steps."""
        last_steps = np.append(kept[1:], before.frames) - 1
        for name, role in self.op.roles.items():
            if role is not Role.LOOKAHEAD:
                values = at_another_rate(name, role, to_numpy(before.rows[name]), kept)
                after = after.with_column(name, from_numpy(values))
            elif name in before.videos:
                after = replace(after, videos=after.videos | {name: self.stream(before, name, last_steps.tolist())})
            else:
                after = after.with_column(name, before.rows[name].take(last_steps))
        return after

    def report_missed_flags(self, episode: Episode, kept: NDArray[np.intp], code: Code) -> None:
        for name in self.before.layout.with_role(Role.FLAG):
            is_set = to_numpy(episode.rows[name]) != 0
            is_sampled = name in self.op.used and name not in self.op.roles
            if is_sampled and (is_set.any(axis=0) & ~is_set[kept].any(axis=0)).any():
                message = f"`{name}` is set only in rows that are left out"
                self.findings.add(code, message, episode=episode.number)


class CutPauses(Thinning[ops.CutPauses]):
    def apply(self, episode: Episode) -> Episode:
        trim, fps, level = self.op.settings, self.before.layout.fps, self.op.level
        runs = between_pauses(to_numpy(episode.rows[trim.idle]), fps, trim)
        rows = episode.source_rows.tolist()
        pauses = tuple(range(rows[before[-1]] + 1, rows[after[0]]) for before, after in itertools.pairwise(runs))
        episode = replace(episode, pauses=episode.pauses | {level: pauses})
        if not pauses:
            return episode
        kept = np.concatenate(runs)
        self.report_missed_flags(episode, kept, Code.TRIMMED_FLAG)
        self._report_lost_grasp(episode, runs)
        seconds = round((episode.frames - len(kept)) / fps, 6)
        episode = replace(episode, notes=episode.notes | {PAUSED: episode.notes.get(PAUSED, {}) | {level: seconds}})
        return self.with_steps(episode, self.with_rows(episode, kept), kept)

    def _report_lost_grasp(self, episode: Episode, runs: list[range]) -> None:
        layout, idle = self.before.layout, self.op.settings.idle
        assert idle
        features = {name: to_numpy(episode.rows[name]) for name in with_grippers(layout) if name in self.op.used}
        if grasp := first_lost_grasp(features, runs, idle, layout):
            rows = episode.source_rows
            message = (
                f"`{grasp.feature}` moves in channel {grasp.channel} between the source's frames {rows[grasp.before]} "
                f"and {rows[grasp.after]}, which `pauses` joins"
            )
            self.findings.add(Code.TRIM_LEAP, message, episode=episode.number, file=episode.file)


def with_kept_ranges(episode: Episode) -> Episode:
    """Note which source frames the finished episode has, if `pauses` applies to it."""
    if not episode.pauses:
        return episode
    return replace(episode, notes=episode.notes | {KEPT_RANGES: episode.kept_ranges})


class Resample(Thinning[ops.Resample]):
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
        self.report_missed_flags(episode, kept, Code.TIME_THINNED)
        episode = self.with_steps(episode, self.with_rows(episode, kept, keeps_rate=False), kept)
        if shift := round(float(np.abs(kept - ticks).max()) / self.before.layout.fps, 9):
            return replace(episode, notes=episode.notes | {TIME_SHIFT: shift})
        return episode
