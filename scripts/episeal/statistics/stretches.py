"""Finds where a camera is dark, frozen or repeats its pictures, from its trace and the robot's motion."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from episeal.model.trace import DRIFT_FRAMES, Trace
from episeal.statistics.motion import Track

Flags = NDArray[np.bool_]
Levels = NDArray[np.int64]

DARK_LEVEL = 24
CODING_NOISE = 8  # levels by which coding a picture again may change a cell
CLEAR_CHANGE = 2 * CODING_NOISE
SHORTEST_SECONDS = 0.4
REPEAT_DIP = 4
REPEAT_REACH_SECONDS = 0.2
FEWEST_JUDGED = 10


class Stretch(NamedTuple):
    """The frames from `first` to `last`, both included."""

    kind: Literal["dark", "frozen", "repeated"]
    first: int
    last: int

    @property
    def frames(self) -> int:
        return self.last - self.first + 1


class CameraFaults(NamedTuple):
    """`repeated_share` is None where too little moves to tell. It leaves frozen and dark stretches out."""

    stretches: list[Stretch]
    repeated_share: float | None

    def true_rate(self, fps: float) -> float | None:
        return None if self.repeated_share is None else round(fps * (1 - self.repeated_share), 1)


def runs_of(flags: Flags) -> list[tuple[int, int]]:
    """Return the first and the last place of each run of set flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def camera_faults(trace: Trace, robot: Track | None, fps: float) -> CameraFaults:
    """Judge one camera of one episode. `robot` is that episode's state, or else its actions."""
    change = trace.change
    shortest = max(math.ceil(SHORTEST_SECONDS * fps), 2)
    is_dark = trace.brightness <= DARK_LEVEL
    is_moving = np.concatenate([[False], ~robot.is_idle]) if robot else np.ones(len(trace), bool)
    stretches = [
        Stretch("dark", first, last)
        for first, last in runs_of(is_dark)
        if last - first + 1 >= min(shortest, len(trace))
    ]
    for first, last in runs_of((change <= CODING_NOISE) & ~is_dark):
        is_steady = trace.drift[first + DRIFT_FRAMES : last + 1].max(initial=0) <= CODING_NOISE
        jumps = last + 1 == len(trace) or change[last + 1] >= CLEAR_CHANGE
        if is_moving[first : last + 1].sum() >= shortest and is_steady and jumps:
            stretches.append(Stretch("frozen", first, last))
    reach = max(round(REPEAT_REACH_SECONDS * fps), 2)
    tops = sliding_window_view(np.pad(change, reach), reach).max(axis=1)
    around = np.minimum(tops[: len(change)], tops[reach + 1 :])
    is_judged = (around >= CLEAR_CHANGE) & is_moving & ~is_dark
    is_repeat = is_judged & (change <= CODING_NOISE) & (change * REPEAT_DIP <= around)
    share = round(float(is_repeat.sum() / is_judged.sum()), 3) if is_judged.sum() >= FEWEST_JUDGED else None
    return CameraFaults(sorted(stretches, key=lambda stretch: stretch.first), share)
