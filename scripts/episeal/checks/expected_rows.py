"""Works out which of the reader's rows a stored episode must have. comparison.py says why this is separate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.checks.expected_delays import NONE, later_pictures
from episeal.checks.lineage import Lineage, Lineages
from episeal.model.episode import Episode
from episeal.recipe.transforms import Trim
from episeal.statistics.angles import find_angles

Rows = NDArray[np.intp]


class RowStep(NamedTuple):
    """The positions that an op keeps of the rows that it gets, and how many rows after the last of them are idle."""

    op: ops.Op
    kept: Rows
    idle_rows: int


class ExpectedRows:
    """The rows that the ops keep of each episode. `features` has those that each op starts from.

    If a trim uses a computed feature, the idle rows cannot be known here, and `trusts_trim` is true.
    """

    def __init__(self, fps: float, record_ops: Sequence[ops.Op], features: Sequence[Lineages]) -> None:
        self._steps = []
        self.trusts_trim = False
        self._filters_idle_ticks = False
        self._read_fps = fps
        self._delayed: list[Lineage] = []
        for op, known, after in zip(record_ops, features, features[1:], strict=False):
            trim = _trim_of(op)
            idle = known.get(trim.idle) if trim and trim.idle else None
            self._steps.append((op, fps, idle))
            match op:
                case ops.Control():
                    fps = op.rate or fps
                    self._filters_idle_ticks = op.idle_filter
                case ops.Delay():
                    self._delayed = [lineage for lineage in after.values() if lineage and lineage.delay]
                case ops.Resample():
                    fps = op.fps
                case ops.Trim():
                    self.trusts_trim |= bool(op.settings.idle) and idle is None
        self.fps = fps

    def of(self, read: Episode, stored: Episode | None) -> tuple[Rows, list[RowStep]]:
        """Return the expected row numbers, and the steps to them. `stored` is None for an episode that was left out."""
        rows: Rows = np.arange(read.frames)
        steps = []
        first = last = None
        for op, fps, idle in self._steps:
            before, idle_rows = rows, 0
            match op:
                case ops.Control():
                    rows = rows[rows % round(fps / (op.rate or fps)) == 0]
                    if op.idle_filter and stored:  # which ticks are idle is computed, and only listed
                        rows = np.delete(rows, stored.notes["dropped_ticks"])
                case ops.ShiftActions():
                    rows = rows[:-1]
                case ops.Delay():
                    for lineage in self._delayed:
                        rows = rows[later_pictures(read, lineage, self._read_fps).pictures[rows] != NONE]
                    if op.idle and idle and len(rows):
                        idle_rows = _idle_rows(before[before >= rows[-1]], fps, op.idle, idle.values(read)[0])
                    elif op.idle and stored and (cut := stored.idle_cuts.get("delay")):
                        idle_rows = cut.idle_rows
                case ops.KeepRange():
                    first, last = op.ranges.get(read.number, (None, None))
                    rows = rows[(rows >= (first or 0)) & (rows <= (read.frames if last is None else last))]
                case ops.Trim():
                    values = idle.values(read)[0] if idle else None
                    if free := [end for end, given in (("start", first), ("end", last)) if given is None]:
                        rows = _trimmed(rows, fps, op.settings, values, free)
                    if values is not None and len(rows):
                        idle_rows = _idle_rows(before[before >= rows[-1]], fps, op.settings, values)
                    elif stored and (cut := stored.idle_cuts.get(op.level)):
                        rows = rows[(rows >= cut.first) | (first is not None)]
                        rows = rows[(rows <= cut.last) | (last is not None)]
                        idle_rows = cut.idle_rows
                case ops.CutPauses():
                    if idle and len(rows):
                        rows = _without_pauses(rows, fps, op.settings, idle.values(read)[0])
                    elif stored:
                        for pause in stored.pauses.get(op.level, ()):
                            rows = rows[(rows < pause.start) | (rows >= pause.stop)]
                case ops.Resample():
                    rows = _resampled(rows, fps, op.fps)
                case ops.DropLastRows():
                    rows = rows[: max(len(rows) - op.count, 0)]
                    steps.append(RowStep(op, np.arange(len(rows)), op.count))
                    continue
                case _:
                    continue
            steps.append(RowStep(op, np.searchsorted(before, rows), idle_rows))
        return rows, steps

    def may_be_empty(self, read: Episode) -> bool:
        return self.trusts_trim or self._filters_idle_ticks or not len(self.of(read, None)[0])


def _moving(rows: Rows, rate: float, trim: Trim, values: NDArray[np.generic]) -> Rows:
    with np.errstate(invalid="ignore"):
        speeds = _strides(values[rows].astype(np.float64)) * rate
    return np.nonzero((speeds > trim.below) | np.isnan(speeds))[0]


def _idle_rows(rows: Rows, rate: float, trim: Trim, values: NDArray[np.generic]) -> int:
    """Count the idle rows that follow the first, with no motion in between."""
    return max(int(_moving(rows, rate, trim, values).min(initial=len(rows))) - 1, 0)


def _trim_of(op: ops.Op) -> Trim | None:
    if isinstance(op, ops.Trim | ops.CutPauses):
        return op.settings
    return op.idle if isinstance(op, ops.Delay) else None


def _trimmed(rows: Rows, rate: float, trim: Trim, values: NDArray[np.generic] | None, free: list[str]) -> Rows:
    """Apply one `trim`. `free` lists the ends that the review sheet does not set."""
    start, end, margin = (round(min(one * rate, len(rows))) for one in (trim.start, trim.end, trim.margin))
    rows = rows[start if "start" in free else 0 : max(len(rows) - end, 0) if "end" in free else None]
    if values is None:
        return rows
    moving = _moving(rows, rate, trim, values)
    if not len(moving):
        return rows[:0]
    positions = np.arange(len(rows))
    is_early = (positions < moving.min() - margin) & ("start" in trim.ends and "start" in free)
    is_late = (positions > moving.max() + 1 + margin) & ("end" in trim.ends and "end" in free)
    return np.compress(~(is_early | is_late), rows)


def _without_pauses(rows: Rows, rate: float, trim: Trim, values: NDArray[np.generic]) -> Rows:
    """Judge each row by how long the robot has rested before it, and how long it will go on resting."""
    assert trim.pauses
    is_move = np.zeros(len(rows), bool)  # on the way to the next row
    is_move[_moving(rows, rate, trim, values)] = True
    places = np.arange(len(rows), dtype=np.float64)
    rested = places - np.maximum.accumulate(np.where(np.roll(is_move, 1), places, -np.inf))
    will_rest = np.minimum.accumulate(np.where(is_move, places, np.inf)[::-1])[::-1] - places
    length = rested + will_rest  # infinite at an end of the episode
    is_in_pause = np.isfinite(length) & (length - 1e-9 > trim.pauses * rate)
    margin = round(min(trim.margin * rate, len(rows)))
    return np.compress(~is_in_pause | (np.minimum(rested, will_rest) <= margin), rows)


def expected_ranges(frames: int, steps: list[RowStep]) -> list[list[int]] | None:
    """Return the first and last source row of each run that no cut pause interrupts, or None without `pauses`."""
    if not any(isinstance(step.op, ops.CutPauses) for step in steps):
        return None
    rows, runs = np.arange(frames), np.zeros(frames, int)
    for step in steps:
        rows, runs = rows[step.kept], runs[step.kept]
        if isinstance(step.op, ops.CutPauses):
            runs = runs + step.kept - np.arange(len(rows))  # it grows at each pause
    return [rows[runs == run][[0, -1]].tolist() for run in np.unique(runs)]


def _strides(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the size of each step. An angle steps to the nearest of the ways to write its next value."""
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    strides = np.abs(flat[1:] - flat[:-1])
    for angle in find_angles(flat):
        channels, turn = angle.channels, angle.turn
        before, after = flat[:-1, channels], flat[1:, channels]
        ways = [after, -after]
        if turn:
            axes = np.where(after.any(axis=1, keepdims=True), after, before)
            axes = axes / np.linalg.norm(axes, axis=1, keepdims=True).clip(min=1e-300)
            ways = [after + count * turn * axes for count in (0, -1, 1, -2)]
        steps = np.array(ways) - before
        strides[:, channels] = np.abs(steps[np.linalg.norm(steps, axis=2).argmin(axis=0), np.arange(len(before))])
    return strides.reshape(values[1:].shape)


def _resampled(rows: Rows, rate: float, fps: float) -> Rows:
    """Give each new row the nearest old row, or the earlier one at a tie."""
    half_way = (np.arange(len(rows)) + 0.5 + 1e-9) / rate
    nearest = np.searchsorted(half_way, np.arange(len(rows) * fps / rate + 1) / fps)
    return rows[nearest[nearest < len(rows)]]
