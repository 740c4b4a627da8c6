"""Finds the gaps in a source's own times, whatever their unit, and whether or not the recipe keeps them."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.episode import Gap
from episeal.model.findings import BadInputError
from episeal.model.layout import words_of

TIME_WORD = re.compile(r"t|ts|times?|\w*stamps?|(wall|sys|sim)(time|clock)|clock")
UNITS = (1, 1e-3, 1e-6, 1e-9)
MOST_RATE_ERROR = 5  # values that advance this much faster or slower than the rows do, in any unit, are no clock
SHORTEST_GAP, FEWEST_PERIODS = 1.0, 2.5
LONGEST_GAP = 1e8  # seconds; a longer step is from a blank stamp to the date


def _gaps_of(name: str, values: NDArray[Any], fps: float) -> list[Gap]:
    if values.dtype.kind not in "iuf" or values.size != len(values):
        return []
    times = values.ravel().astype(np.float64)
    # A stamp that repeats or drops out says nothing about its row.
    rows = np.flatnonzero(times > np.fmax.accumulate(np.append(-np.inf, times[:-1])))
    if len(rows) < max(3, len(times) / 2):
        return []
    steps, spanned = np.diff(times[rows]), np.diff(rows)
    period = float(np.quantile(steps / spanned, 0.5, method="lower"))
    unit = next((unit for unit in UNITS if 1 / MOST_RATE_ERROR <= period * unit * fps <= MOST_RATE_ERROR), 0)
    seconds = (steps - (spanned - 1) * period) * unit
    is_gap = (seconds >= max(SHORTEST_GAP, FEWEST_PERIODS * period * unit)) & (seconds < LONGEST_GAP)
    return [Gap(name, int(row), float(length)) for row, length in zip(rows[1:][is_gap], seconds[is_gap], strict=True)]


def gaps_in(names: list[str], read: Callable[[str], NDArray[Any]], fps: float) -> tuple[Gap, ...]:
    """Returns an episode's gaps. `names` are all that it has with one value in each row, and `read` gives those."""
    gaps = []
    for name in names:
        if any(map(TIME_WORD.fullmatch, words_of(name))):
            with suppress(BadInputError):  # a feature that matters reports its own faults
                gaps += _gaps_of(name, read(name), fps)
    return tuple(gaps)
