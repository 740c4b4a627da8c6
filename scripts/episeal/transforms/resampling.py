"""The dataset's `fps` and `resample`: each new row is the nearest row of the source, with its own frames."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.episode import TIME_SHIFT, Episode, Recording
from episeal.transforms.base import Transform, with_layout
from episeal.transforms.flags import lost_flags

TIE = 1e-9  # rows; rounding must not decide between two rows that are equally near


class Resample(Transform[ops.Resample]):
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
        for name in lost_flags(episode, kept, self.before.layout, self.op.used):
            message = f"`{name}` is set in rows that are left out or repeated"
            self.findings.add(Code.TIME_THINNED, message, episode=episode.number)
        episode = self.with_rows(episode, kept)
        if shift := round(float(np.abs(kept - ticks).max()) / self.before.layout.fps, 9):
            return replace(episode, notes=episode.notes | {TIME_SHIFT: shift})
        return episode
