"""Which rows of an episode a `trim` keeps, from the values of its `idle` feature alone."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.recipe.transforms import Trim
from episeal.statistics.angles import find_angles, shortest_difference

Values = NDArray[Any]
"""One feature of an episode, with a row for each frame."""

TIE = 1e-9  # rows; rounding must not decide between two rows that are equally near


def kept_ranges(values: Values, fps: float, trim: Trim) -> list[range]:
    """Return the runs of rows that a trim keeps, in order. There are none if it leaves the episode out."""
    if not (span := within_ends(values, fps, trim, start=True, end=True)):
        return []
    return [span[run.start : run.stop] for run in between_pauses(values[span.start : span.stop], fps, trim)]


def within_ends(values: Values, fps: float, trim: Trim, *, start: bool, end: bool) -> range:
    """Return the rows that are left when the fixed seconds, and then the idle rows, are cut off the ends.

    `start` and `end` are false where the review sheet has set that end.
    """
    kept = within_seconds(len(values), fps, trim, start=start, end=end)
    if not (trim.idle and kept and (start or end)):
        return kept
    moving = moving_rows(values[kept.start : kept.stop], fps, trim)
    if not len(moving):
        return range(0)
    margin = _rows(trim.margin, fps, len(values))
    first = max(int(moving[0]) - margin, 0) if start and "start" in trim.ends else None
    stop = int(moving[-1]) + 2 + margin if end and "end" in trim.ends else None
    return kept[first:stop]


def within_seconds(frames: int, fps: float, trim: Trim, *, start: bool, end: bool) -> range:
    return range(start * _rows(trim.start, fps, frames), frames - end * _rows(trim.end, fps, frames))


def between_pauses(values: Values, fps: float, trim: Trim) -> list[range]:
    """Return the runs of rows between the pauses that are cut. A pause has motion before it and after it."""
    if trim.pauses is None:
        return [range(len(values))]
    moving = moving_rows(values, fps, trim)
    margin = _rows(trim.margin, fps, len(values))
    # The robot rests from the row at which it arrives to the row from which it leaves, and both of those stay.
    arrivals, departures = moving[:-1] + 1, moving[1:]
    steps = departures - arrivals
    is_cut = (steps > trim.pauses * fps + TIE) & (steps > 2 * margin + 1)
    stops = (arrivals[is_cut] + margin + 1).tolist()
    starts = (departures[is_cut] - margin).tolist()
    return list(itertools.starmap(range, zip([0, *starts], [*stops, len(values)], strict=True)))


def moving_rows(values: Values, fps: float, trim: Trim) -> NDArray[np.intp]:
    """Return the rows that move on the way to the next. A NaN counts as motion, so that it is kept and reported."""
    is_idle = _speeds(values, fps) <= trim.below
    return np.flatnonzero(~is_idle.all(axis=tuple(range(1, values.ndim))))


def _speeds(values: Values, fps: float) -> NDArray[np.float64]:
    """Return each channel's speed from each row to the next. An angle takes the short way round."""
    with np.errstate(invalid="ignore"):
        flat = values.astype(np.float64).reshape(len(values), -1)
        steps = shortest_difference(flat[1:], flat[:-1], find_angles(flat))
        return np.abs(steps).reshape(values[1:].shape) * fps


def _rows(seconds: float, fps: float, most: int) -> int:
    return round(min(seconds * fps, most))
