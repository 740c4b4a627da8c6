"""Works out which of the reader's rows a stored episode must have. comparison.py says why this is separate."""

import numpy as np
from numpy.typing import NDArray

from episeal.checks.lineage import Lineage
from episeal.model.episode import Episode, Recording
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.recipe.transforms import Trim

Rows = NDArray[np.intp]


class ExpectedRows:
    """The rows that the recipe keeps of each episode.

    If `trim` uses a computed feature, the idle rows cannot be known here, and `trusts_trim` is true.
    """

    def __init__(
        self, read: Recording, source: Source, dataset: Dataset, features: list[dict[str, Lineage | None]]
    ) -> None:
        self._source, self._dataset, self._fps = source, dataset, read.layout.fps
        self._rate = source.rate or read.layout.fps
        self._idle = [
            known.get(level.trim.idle) if level.trim and level.trim.idle else None
            for level, known in zip((source, dataset), features, strict=False)
        ]
        if source.transform:
            self._idle[1] = None
        levels = zip((source, dataset), self._idle, strict=True)
        self.trusts_trim = any(level.trim and level.trim.idle and not idle for level, idle in levels)

    def of(self, read: Episode, stored: Episode | None) -> Rows:
        """Return the expected row numbers. `stored` is None for an episode that was left out."""
        source, dataset = self._source, self._dataset
        rows = np.flatnonzero(np.arange(read.frames) % round(self._fps / self._rate) == 0)
        if source.idle_filter and stored:  # which ticks are idle is computed, and only listed
            rows = np.delete(rows, stored.notes["dropped_ticks"])
        first, last = source.from_sheet.ranges.get(read.number, (None, None))
        rows = rows[(rows >= (first or 0)) & (rows <= (read.frames if last is None else last))]
        free = [end for end, given in (("start", first), ("end", last)) if given is None]
        for level, idle in zip((source, dataset), self._idle, strict=True):
            if level.trim and free:
                rows = self._trimmed(rows, level.trim, idle and idle.values(read)[0], free)
            if self.trusts_trim and stored and first is None and level.trim and (level is dataset or not dataset.trim):
                rows = rows[rows >= stored.source_rows[0]]
            if level is dataset:
                rows = self._resampled(rows)
            rows = rows[: max(len(rows) - dataset.rows_dropped_by(level), 0)]
        return rows[: stored.frames] if self.trusts_trim and stored and last is None else rows

    def may_be_empty(self, read: Episode) -> bool:
        return self.trusts_trim or bool(self._source.idle_filter) or not len(self.of(read, None))

    def _trimmed(self, rows: Rows, trim: Trim, values: NDArray[np.generic] | None, free: list[str]) -> Rows:
        """Apply one `trim`. `free` lists the ends that the review sheet does not set."""
        start, end, margin = (round(min(one * self._rate, len(rows))) for one in (trim.start, trim.end, trim.margin))
        rows = rows[start if "start" in free else 0 : max(len(rows) - end, 0) if "end" in free else None]
        if values is None:
            return rows
        with np.errstate(invalid="ignore"):
            speeds = np.abs(values[rows[1:]].astype(np.float64) - values[rows[:-1]].astype(np.float64)) * self._rate
        moving = np.nonzero((speeds > trim.below) | np.isnan(speeds))[0]
        if not len(moving):
            return rows[:0]
        positions = np.arange(len(rows))
        is_early = (positions < moving.min() - margin) & ("start" in trim.ends and "start" in free)
        is_late = (positions > moving.max() + 1 + margin) & ("end" in trim.ends and "end" in free)
        return np.compress(~(is_early | is_late), rows)

    def _resampled(self, rows: Rows) -> Rows:
        """Give each new row the nearest old row, or the earlier one at a tie."""
        fps = self._dataset.fps or self._rate
        if fps == self._rate:
            return rows
        half_way = (np.arange(len(rows)) + 0.5 + 1e-9) / self._rate
        nearest = np.searchsorted(half_way, np.arange(len(rows) * fps / self._rate + 1) / fps)
        return rows[nearest[nearest < len(rows)]]
