"""Episode numbers as a recipe lists them: single ones, and ranges that include both ends."""

import bisect
import itertools
import math
from collections.abc import Iterable

Listed = int | str
"""A number, or a range in its plain form: `0-99`, or `100-` for all from 100 on."""


def ends_of(listed: Listed) -> tuple[int, float]:
    if isinstance(listed, int):
        return listed, listed
    first, _, last = listed.partition("-")
    return int(first), int(last) if last else math.inf


class NumberRanges:
    """Tells whether a number is listed. No range is ever expanded, so its size costs nothing."""

    def __init__(self, listed: Iterable[Listed] = ()) -> None:
        ends = sorted(map(ends_of, listed))
        self._firsts = [first for first, _ in ends]
        self._reaches = list(itertools.accumulate((last for _, last in ends), max))

    def __contains__(self, number: int) -> bool:
        started = bisect.bisect_right(self._firsts, number)
        return started > 0 and number <= self._reaches[started - 1]

    def among(self, numbers: Iterable[int]) -> list[int]:
        return sorted(number for number in numbers if number in self)
