"""Finds the gaps in a source's own times, whatever their unit, and whether or not the recipe keeps them."""

import itertools
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.episode import Gap
from episeal.model.findings import BadInputError
from episeal.model.layout import words_of

TIME_WORD = re.compile(r"t|ts|times?|\w*stamps?|(wall|sys|sim)(time|clock)|clock|elapsed|date(time)?")
MOST_CLOCKS = 16  # in one array, which may have a column for each sensor
UNITS = (1, 1e-3, 1e-6, 1e-9)
MOST_RATE_ERROR = 5  # values that advance this much faster or slower than the rows do, in any unit, are no clock
SHORTEST_GAP, FEWEST_PERIODS = 1.0, 2.5
LONGEST_GAP = 1e8  # seconds; a longer step is from a blank stamp to the date


def _seconds_of(text: Any) -> float:
    try:
        moment = datetime.fromisoformat(text.decode() if isinstance(text, bytes) else str(text))
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _clocks_of(values: NDArray[Any]) -> list[NDArray[np.float64]]:
    """Returns each column as numbers, or one clock if the two columns are seconds and their fraction."""
    if not 0 < values.size <= MOST_CLOCKS * len(values) or len(values) < 3:
        return []
    if values.dtype.kind in "OSUT":
        values = np.array([_seconds_of(text) for text in values.ravel().tolist()]).reshape(values.shape)
    if values.dtype.kind not in "iufMm":
        return []
    columns = values.reshape(len(values), -1).T.astype(np.float64)
    if len(columns) == 2 and (columns == columns.round()).all():
        seconds, fraction = columns
        if np.median(np.diff(seconds)) == 0 and fraction.max() < 1e9:
            return [seconds + fraction / (1e6 if fraction.max() < 1e6 else 1e9)]
    return list(columns)


def _unit_of(period: float, fps: float) -> float:
    return next((unit for unit in UNITS if 1 / MOST_RATE_ERROR <= period * unit * fps <= MOST_RATE_ERROR), 0)


def _restarts_of(name: str, times: NDArray[np.float64], fps: float) -> list[Gap]:
    """Returns the steps back from which the clock runs on, as it does not from a blank stamp."""
    steps = np.diff(times)
    if not (steps > 0).any():
        return []
    period = float(np.median(steps[steps > 0]))
    unit, is_usual = _unit_of(period, fps), (steps > 0) & (steps < FEWEST_PERIODS * period)
    is_restart = is_usual[:-2] & (steps[1:-1] < -FEWEST_PERIODS * period) & is_usual[2:]
    return [Gap(name, int(row), float(steps[row - 1] * unit)) for row in np.flatnonzero(is_restart) + 2 if unit]


def _gaps_of(name: str, times: NDArray[np.float64], fps: float) -> list[Gap]:
    steps = times[1:] - times[:-1]
    if 0 < steps.max() < FEWEST_PERIODS * steps.min():  # even steps, as nearly every clock has
        return []
    gaps = _restarts_of(name, times, fps)
    for start, stop in itertools.pairwise([0, *(gap.row for gap in gaps), len(times)]):
        gaps += [gap._replace(row=start + gap.row) for gap in _pauses_of(name, times[start:stop], fps)]
    return gaps


def _pauses_of(name: str, times: NDArray[np.float64], fps: float) -> list[Gap]:
    # A stamp that repeats or drops out says nothing about its row.
    rows = np.flatnonzero(times > np.fmax.accumulate(np.append(-np.inf, times[:-1])))
    if len(rows) < max(3, len(times) / 2):
        return []
    steps, spanned = np.diff(times[rows]), np.diff(rows)
    period = float(np.quantile(steps / spanned, 0.5, method="lower"))
    unit = _unit_of(period, fps)
    seconds = (steps - (spanned - 1) * period) * unit
    is_gap = (seconds >= max(SHORTEST_GAP, FEWEST_PERIODS * period * unit)) & (seconds < LONGEST_GAP)
    return [Gap(name, int(row), float(length)) for row, length in zip(rows[1:][is_gap], seconds[is_gap], strict=True)]


@lru_cache(maxsize=1024)
def _may_be_clock(name: str) -> bool:
    return any(map(TIME_WORD.fullmatch, words_of(name)))


def gaps_in(names: list[str], read: Callable[[str], NDArray[Any]], fps: float) -> tuple[Gap, ...]:
    """Returns an episode's gaps. `names` are all that it has with a few values in each row, and `read` gives those."""
    gaps = []
    for name in names:
        if _may_be_clock(name):
            with suppress(BadInputError):  # a feature that matters reports its own faults
                for times in _clocks_of(read(name)):
                    gaps += _gaps_of(name, times, fps)
    return tuple(gaps)
