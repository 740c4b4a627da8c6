"""Leads from a release's rows, which the page shows, to the source's frames, which the sheet counts."""

import numpy as np

from episeal.model.episode import frames_by_steps
from episeal.model.manifest import KEPT_RANGES, Shipped


class SourceFrames:
    """`of_rows` has the source frame of each row. `cuts` are the rows before which the build has cut out a pause."""

    def __init__(self, episode: Shipped) -> None:
        frames = frames_by_steps(episode.details["keep_from"], episode.origin["source_steps"], episode.frames)
        steps = np.diff(frames).tolist()
        self.count: int = episode.origin["source_frames"]
        self.of_rows: list[int] = frames.tolist()
        ranges = episode.origin.get("notes", {}).get(KEPT_RANGES, ())
        self.cuts = [self.of_rows.index(first) for first, _ in ranges[1:]]
        self._stride: int = max((step for row, step in enumerate(steps, 1) if row not in self.cuts), default=1)

    @classmethod
    def of(cls, episode: Shipped) -> "SourceFrames | None":
        """Returns None if the release did not record them."""
        return cls(episode) if "source_steps" in episode.origin else None

    def after(self, row: int, rows_ahead: int) -> int:
        """Returns the frame that is some rows later, as if the episode neither ended nor had a cut there."""
        last = next((cut for cut in self.cuts if cut > row), len(self.of_rows)) - 1
        return self.of_rows[min(row + rows_ahead, last)] + max(row + rows_ahead - last, 0) * self._stride

    def start_outside_pauses(self, row: int, margin: int) -> int:
        """Only a pause with motion on both sides is cut. A start in its margin would bring all of it back."""
        return next((cut for cut in self.cuts if cut - 1 - margin <= row < cut), row)

    def end_outside_pauses(self, row: int, margin: int) -> int:
        return next((cut - 1 for cut in self.cuts if cut <= row <= cut + margin), row)
