"""`trim` and `last_row: drop`: cut rows off an episode's ends. Video stays as it is, and only its window moves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, LeftOutError, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Layout
from episeal.model.names import suggestion
from episeal.transforms.base import Transform


def flags_only_elsewhere(episode: Episode, layout: Layout, kept: NDArray[np.intp] | range) -> Iterator[str]:
    """The flags and rewards that are set in the episode, and in none of the kept rows."""
    for name, feature in layout.measurements.items():
        if feature.size == 1 or feature.dtype == "bool":
            values = to_numpy(episode.rows[name])
            if (values.any(axis=0) & ~values[kept].any(axis=0)).any():
                yield name


class _Cut(Transform):
    def cut(self, episode: Episode, kept: range, setting: str) -> Episode:
        if not kept:
            raise LeftOutError(f"{setting} leaves none of its rows")
        if len(kept) == episode.frames:
            return episode
        lost = set(flags_only_elsewhere(episode, self.before.layout, kept))
        for name, feature in self.before.layout.measurements.items():
            if "reward" in name.lower() or feature.dtype == "bool" or (name.startswith("next.") and feature.size == 1):
                values = to_numpy(episode.rows[name])
                is_reward_lost = "reward" in name.lower() and (values[: kept.start].any() or values[kept.stop :].any())
                if is_reward_lost or np.logical_and(values[-1], values[kept[-1]] == 0).any():
                    lost.add(name)
        for name in sorted(lost - set(self.dataset.dropped_from(self.source)) - self._made_anew()):
            self.findings.add(Code.TRIMMED_FLAG, f"`{name}` is set in rows that {setting} cuts", episode=episode.number)
        return self.with_rows(episode, kept)

    def _made_anew(self) -> set[str]:
        """The features that a later formula replaces, so that their old values do not matter."""
        return {*self.dataset.derive} if self.level is self.source else set()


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

    def _made_anew(self) -> set[str]:
        return super()._made_anew() | {*self.level.derive}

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
        return self.cut(episode, kept, "`trim`")


class DropLastRows(_Cut):
    def describe(self, recording: Recording) -> Recording:
        self._count = self.dataset.rows_dropped_by(self.level)
        return recording

    def apply(self, episode: Episode) -> Episode:
        return self.cut(episode, range(episode.frames - self._count), "`last_row: drop`") if self._count else episode
