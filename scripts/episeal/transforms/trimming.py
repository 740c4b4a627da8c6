"""`trim` and `last_row: drop`: cut rows off an episode's ends. Video stays as it is, and only its window moves."""

from dataclasses import replace

import numpy as np

from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import TRIMMED, Episode, LeftOutError, Recording
from episeal.model.findings import BadInputError
from episeal.model.names import suggestion
from episeal.recipe.transforms import Transforms
from episeal.transforms.base import Transform
from episeal.transforms.flags import lost_flags


class _Cut(Transform):
    def cut(self, episode: Episode, kept: range, setting: str) -> Episode:
        if not kept:
            raise LeftOutError(f"{setting} leaves none of its rows")
        if len(kept) == episode.frames:
            return episode
        for name in lost_flags(self, episode, np.array(kept), self._later_levels()):
            self.findings.add(Code.TRIMMED_FLAG, f"`{name}` is set in rows that {setting} cuts", episode=episode.number)
        return self.with_rows(episode, kept)

    def _later_levels(self) -> list[Transforms]:
        """Those whose formulas run after this cut."""
        return [self.dataset] if self.level is self.source else []


class Trim(_Cut):
    def describe(self, recording: Recording) -> Recording:
        trim, numeric = self.level.trim, recording.layout.measurements
        if trim is None:
            return recording
        if trim.idle and trim.idle not in numeric:
            message = f"`trim` has `idle: {trim.idle}`, which is no numeric feature: {suggestion(trim.idle, numeric)}"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy="Correct `idle`.")
        if trim.idle and len(trim.below) not in (1, width := numeric[trim.idle].shape[-1]):
            message = f"`trim` has {len(trim.below)} numbers in `below`, and `{trim.idle}` has {width} channels"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy="Give one number, or one for each channel.")
        return replace(recording, statistics=None)

    def _later_levels(self) -> list[Transforms]:
        return [self.level, *super()._later_levels()]

    def apply(self, episode: Episode) -> Episode:
        trim, fps = self.level.trim, self.before.layout.fps
        if trim is None:
            return episode

        def rows(seconds: float) -> int:
            return round(min(seconds * fps, episode.frames))

        kept = range(rows(trim.start), episode.frames - rows(trim.end))
        if trim.idle and kept:
            values = to_numpy(episode.rows[trim.idle])[kept.start : kept.stop].astype(np.float64)
            # A NaN counts as motion, so that it is kept and reported.
            with np.errstate(invalid="ignore"):
                is_idle = np.abs(np.diff(values, axis=0)) * fps <= trim.below
            moving = np.flatnonzero(~is_idle.all(axis=tuple(range(1, values.ndim))))
            if not len(moving):
                raise LeftOutError(f"`{trim.idle}` is idle throughout")
            start = max(moving[0] - rows(trim.margin), 0) if "start" in trim.ends else None
            kept = kept[start : moving[-1] + 2 + rows(trim.margin) if "end" in trim.ends else None]
        if len(kept) < episode.frames:
            counts = {"source" if self.level is self.source else "dataset": episode.frames - len(kept)}
            episode = replace(episode, notes=episode.notes | {TRIMMED: episode.notes.get(TRIMMED, {}) | counts})
        return self.cut(episode, kept, "`trim`")


class DropLastRows(_Cut):
    def describe(self, recording: Recording) -> Recording:
        self._count = self.dataset.rows_dropped_by(self.level)
        return recording

    def apply(self, episode: Episode) -> Episode:
        return self.cut(episode, range(episode.frames - self._count), "`last_row: drop`") if self._count else episode
