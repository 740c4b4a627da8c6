"""Finds the cameras on an arm that rests while the other works. They have nothing to see, so they are not frozen."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.layout import Layout
from episeal.statistics.angles import unwrapped
from episeal.statistics.motion import Signals

SIDES = {side: re.compile(rf"{side}|(?<![a-z]){side[0]}(?![a-z])", re.IGNORECASE) for side in ("left", "right")}
ON_AN_ARM = re.compile(r"wrist|hand|grip|arm", re.IGNORECASE)
FEWEST_JOINTS = 5
RESTING_RANGE = 0.02  # of the other arm's


def _side_of(name: str) -> str | None:
    return next((side for side, pattern in SIDES.items() if pattern.search(name)), None)


def _reach(values: NDArray[np.float64]) -> float:
    """The second largest range of an arm's channels, since a gripper may have units of its own."""
    return float(np.sort(np.ptp(values, axis=0))[-2])


class Arms:
    """The state's channels are told apart by their names. If those have no sides, each half may be either arm."""

    def __init__(self, layout: Layout) -> None:
        self.feature = Signals.of(layout).moving
        names = layout.features[self.feature].channel_names if self.feature else []
        self._arms = [[place for place, name in enumerate(names) if _side_of(name) == side] for side in SIDES]
        self._are_named = min(map(len, self._arms)) >= FEWEST_JOINTS
        if not self._are_named:
            half = len(names) // 2
            self._arms = [list(range(half)), list(range(half, 2 * half))]
        self._cameras = [name for name in layout.cameras if _side_of(name) or ON_AN_ARM.search(name)]
        if len(self._arms[0]) < FEWEST_JOINTS or not (self._are_named or len(self._cameras) > 1):
            self._cameras = []

    @property
    def have_cameras(self) -> bool:
        return bool(self._cameras)

    def resting_cameras(self, values: dict[str, NDArray[Any]]) -> list[str]:
        """Return the cameras that may sit on an arm that rests throughout. `values` are an episode's signals."""
        if not (self._cameras and self.feature and len(values[self.feature]) > 2):
            return []
        with np.errstate(all="ignore"):  # values that are not finite have a finding of their own
            rows = unwrapped(values[self.feature][None, 1:])[0]  # some recorders start with a stale row
            reaches = [_reach(rows[:, arm]) for arm in self._arms]
        for side, arm, own, other in zip(SIDES, self._arms, reaches, reversed(reaches), strict=True):
            if own < RESTING_RANGE * other:
                if self._are_named:
                    return [camera for camera in self._cameras if _side_of(camera) in (side, None)]
                return self._cameras if rows[:, arm].any() else []  # a half of zeros is padding
        return []
