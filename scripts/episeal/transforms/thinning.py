"""The dataset's `fps`: keeps every n-th row and picture."""

from dataclasses import replace

import numpy as np

from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.transforms.base import Transform, with_layout


class Thin(Transform):
    def describe(self, recording: Recording) -> Recording:
        layout, fps = recording.layout, self.dataset.fps or recording.layout.fps
        self._stride = stride = round(layout.fps / fps)
        if stride * fps != layout.fps:
            message = f"its rate of {layout.fps} is no whole multiple of the dataset's `fps`, {fps}"
            raise BadInputError(
                Code.SOURCE_SETTING, message, remedy="Choose an `fps` that divides it, or `exclude` the record."
            )
        if stride == 1:
            return recording
        rated = {
            name: one.changed(fps=fps) for name, one in layout.features.items() if "fps" in (one.model_extra or {})
        }
        lengths = {number: frames and -(-frames // stride) for number, frames in recording.lengths.items()}
        return replace(
            with_layout(recording, fps=fps, features=layout.features | rated), lengths=lengths, statistics=None
        )

    def apply(self, episode: Episode) -> Episode:
        if self._stride == 1:
            return episode
        kept = np.arange(0, episode.frames, self._stride)
        # A flag or reward that is set in one row can fall between the rows that stay.
        for name, feature in self.before.layout.measurements.items():
            if feature.size == 1 or feature.dtype == "bool":
                values = to_numpy(episode.rows[name])
                if (values.any(axis=0) & ~values[kept].any(axis=0)).any():
                    message = f"`{name}` is set only in rows that are left out"
                    self.findings.add(Code.TIME_THINNED, message, episode=episode.number)
        return self.with_rows(episode, kept)
