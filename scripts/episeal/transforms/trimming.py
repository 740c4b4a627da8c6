"""`trim` and `last_row: drop`: cut rows off an episode's ends. Video stays as it is, and only its window moves."""

from dataclasses import replace

import numpy as np

from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import TRIMMED, Episode, LeftOutError, Recording
from episeal.model.findings import BadInputError
from episeal.model.names import suggestion
from episeal.recipe.transforms import Transforms
from episeal.recipe.transforms import Trim as TrimSettings
from episeal.transforms.base import Transform
from episeal.transforms.flags import lost_flags


class _Cut(Transform):
    def cut(self, episode: Episode, kept: range, setting: str) -> Episode:
        if not kept:
            owner = "the recipe's " if setting.startswith("`") else ""
            raise LeftOutError(f"{owner}{setting} leaves none of its rows")
        if len(kept) == episode.frames:
            return episode
        for name in lost_flags(self, episode, np.array(kept), self._later_levels()):
            self.findings.add(Code.TRIMMED_FLAG, f"`{name}` is set in rows that {setting} cuts", episode=episode.number)
        return self.with_rows(episode, kept)

    def _later_levels(self) -> list[Transforms]:
        """Return the levels whose formulas run after this cut."""
        return [self.dataset] if self.level is self.source else []


class Trim(_Cut):
    def describe(self, recording: Recording) -> Recording:
        trim, numeric = self.level.trim, recording.layout.measurements
        if trim is None:
            return replace(recording, statistics=None) if self.source.from_sheet.ranges else recording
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

    def _later_levels(self) -> list[Transforms]:
        return [self.level, *super()._later_levels()]

    def apply(self, episode: Episode) -> Episode:
        """Trim an episode. An end set in the review sheet overrides every `trim`, and is cut at the source's level."""
        first, last = self.source.from_sheet.ranges.get(episode.number, (None, None))
        if self.level.trim is None and ((first, last) == (None, None) or self.level is not self.source):
            return episode
        kept, counts = range(episode.frames), {}
        if self.level is self.source and (first, last) != (None, None):
            kept = self._of_sheet(episode, first, last)
            counts["sheet"] = episode.frames - len(kept)
        if trim := self.level.trim:
            before, kept = len(kept), self._trimmed(episode, kept, trim, start=first is None, end=last is None)
            counts["source" if self.level is self.source else "dataset"] = before - len(kept)
        if counts := {level: count for level, count in counts.items() if count}:
            episode = replace(episode, notes=episode.notes | {TRIMMED: episode.notes.get(TRIMMED, {}) | counts})
        return self.cut(episode, kept, "the review sheet" if list(counts) == ["sheet"] else "`trim`")

    def _of_sheet(self, episode: Episode, first: int | None, last: int | None) -> range:
        frames = self.context.source_frames[episode.number] or episode.frames
        if (beyond := max(first or 0, last or 0)) >= frames:
            message = f"the review sheet keeps frame {beyond}, and the source's last frame is {frames - 1}"
            raise BadInputError(Code.REVIEW_RANGE, message)
        return range(*np.searchsorted(episode.source_rows, [first or 0, frames if last is None else last + 1]))

    def _trimmed(self, episode: Episode, kept: range, trim: TrimSettings, *, start: bool, end: bool) -> range:
        fps = self.before.layout.fps

        def rows(seconds: float) -> int:
            return round(min(seconds * fps, episode.frames))

        kept = range(kept.start + start * rows(trim.start), kept.stop - end * rows(trim.end))
        if not (trim.idle and kept and (start or end)):
            return kept
        values = to_numpy(episode.rows[trim.idle])[kept.start : kept.stop].astype(np.float64)
        # A NaN counts as motion, so that it is kept and reported.
        with np.errstate(invalid="ignore"):
            is_idle = np.abs(np.diff(values, axis=0)) * fps <= trim.below
        moving = np.flatnonzero(~is_idle.all(axis=tuple(range(1, values.ndim))))
        if not len(moving):
            raise LeftOutError(f"the recipe's `trim` finds `{trim.idle}` idle throughout")
        first = max(moving[0] - rows(trim.margin), 0) if start and "start" in trim.ends else None
        return kept[first : moving[-1] + 2 + rows(trim.margin) if end and "end" in trim.ends else None]


class DropLastRows(_Cut):
    def describe(self, recording: Recording) -> Recording:
        self._count = self.dataset.rows_dropped_by(self.level)
        return recording

    def apply(self, episode: Episode) -> Episode:
        return self.cut(episode, range(episode.frames - self._count), "`last_row: drop`") if self._count else episode
