"""Finds the rows at which a gripper opens or closes, where a subtask often starts."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from episeal.statistics.motion import NOISE

LEAST_TRAVEL = 0.2  # of the gripper's range in the whole release


def gripper_moves(values: NDArray[np.float64], usual_range: float) -> Iterator[tuple[int, bool]]:
    """Yields the row at which each move gets under way, and whether the value rises.

    Robots differ in which of the two directions opens. An object stops the fingers early, so no level is fixed.
    """
    least = max(LEAST_TRAVEL * max(usual_range, float(np.ptp(values))), NOISE)
    low = high = values[0]
    is_rising = None
    for row, value in enumerate(values):
        low = min(low, value)
        high = max(high, value)
        turns_up = value - low > least and is_rising is not True
        turns_down = high - value > least and is_rising is not False
        if turns_up or turns_down:
            is_rising = bool(turns_up)
            low = high = value
            yield row, is_rising
