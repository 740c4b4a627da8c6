"""Finds where a camera is dark, frozen or repeats its pictures, from its trace and the robot's motion."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from episeal.model.trace import DRIFT_FRAMES, Trace
from episeal.statistics.motion import Track

Flags = NDArray[np.bool_]

DARK_LEVEL = 24
CODING_NOISE = 8  # levels by which coding a picture again may change a cell
CLEAR_CHANGE = 2 * CODING_NOISE
REPEAT_NOISE = 2  # what it stays within in at least a quarter of the frames. A live sensor's noise often does not
SHORTEST_SECONDS = 0.4
HELD_SECONDS = 0.1
FULL_MOTION = 0.5  # of the clip's median while it moves
JUMP = 1.2  # times the motion of the next frames
REPEAT_GAP_SECONDS = 0.5
FEWEST_REPEATS = 4
REPEAT_DIP = 3  # times less change than around it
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


def _frames_of(seconds: float, fps: float, *, least: int) -> int:
    return max(math.ceil(seconds * fps), least)


def _dark(trace: Trace, fps: float) -> list[Stretch]:
    shortest = min(_frames_of(SHORTEST_SECONDS, fps, least=2), len(trace))
    stretches = (Stretch("dark", first, last) for first, last in runs_of(trace.brightness <= DARK_LEVEL))
    return [stretch for stretch in stretches if stretch.frames >= shortest]


class _Stills:
    """Tells a frozen camera from one that has nothing to see, such as one that the arm has left.

    Both show a still picture while the robot moves. But an arm fades out of a view and back in, whereas a frozen
    camera stops in full motion, and catches up in one jump.
    """

    def __init__(self, trace: Trace, is_moving: Flags, is_lit: Flags, fps: float) -> None:
        self._change = change = trace.change
        self._drift = trace.drift
        self._motion = trace.motion
        self._is_moving = is_moving
        self._shortest = _frames_of(SHORTEST_SECONDS, fps, least=2)
        beside = np.pad(change, 1)
        is_keyframe = (change < CLEAR_CHANGE) & (np.maximum(beside[:-2], beside[2:]) <= CODING_NOISE // 2)
        self._is_still = ((change <= CODING_NOISE) | is_keyframe) & is_lit
        in_motion = self._motion[is_moving & is_lit & ~self._is_still]
        self._full_motion = FULL_MOTION * float(np.median(in_motion)) if len(in_motion) else 0.0

    def frozen(self) -> Iterator[Stretch]:
        for start, last in runs_of(self._is_still):
            if last - start + 1 < self._shortest:
                continue
            # Slow motion hides in each step's noise, but it adds up.
            drifting = np.flatnonzero(self._drift[start + DRIFT_FRAMES : last + 1] >= CLEAR_CHANGE)
            steady = start + int(drifting[-1]) + 2 if len(drifting) else start
            missed = steady + np.flatnonzero(self._is_moving[steady : last + 1])
            if len(missed) < self._shortest or np.sort(self._change[missed])[len(missed) // 4] > REPEAT_NOISE:
                continue
            if steady == 0 and last == len(self._change) - 1:
                yield Stretch("frozen", 0, last)
            elif self._is_stall(int(missed[0]), last):
                yield Stretch("frozen", int(missed[0]), last)

    def _is_full_motion(self, frame: int) -> bool:
        return bool(self._change[frame] >= CLEAR_CHANGE and self._motion[frame] >= self._full_motion)

    def _is_stall(self, first: int, last: int) -> bool:
        stops_short = self._is_full_motion(first - 1)
        if last == len(self._change) - 1:
            return stops_short
        catches_up = self._motion[last + 1] >= JUMP * self._motion[last + 2 : last + 4].max(initial=0)
        return self._is_full_motion(last + 1) and bool(catches_up or stops_short)


def _repeats(trace: Trace, may_repeat: Flags, fps: float) -> tuple[Flags, Flags]:
    """Return which frames have clear motion on both sides, and which of those show none themselves."""
    change = trace.change
    reach = _frames_of(REPEAT_REACH_SECONDS, fps, least=2)
    tops = sliding_window_view(np.pad(change, reach), reach).max(axis=1)
    around = np.minimum(tops[: len(change)], tops[reach + 1 :])
    is_judged = (around >= CLEAR_CHANGE) & may_repeat
    return is_judged, is_judged & (change <= CODING_NOISE) & (change * REPEAT_DIP <= around)


def _repeated(is_repeat: Flags, fps: float) -> Iterator[Stretch]:
    """Join repeats that are close together. A few stray ones are no stretch."""
    repeats = np.flatnonzero(is_repeat)
    gaps = np.flatnonzero(np.diff(repeats) > _frames_of(REPEAT_GAP_SECONDS, fps, least=5))
    for group in np.split(repeats, gaps + 1):
        if len(group) >= _frames_of(REPEAT_REACH_SECONDS, fps, least=FEWEST_REPEATS):
            yield Stretch("repeated", int(group[0]), int(group[-1]))


def _is_moving(robot: Track, fps: float) -> Flags:
    """Whether the robot moves into each frame. Joints that are read less often than the rows only seem to stop."""
    is_moving = np.append(False, ~robot.is_idle)
    for first, last in runs_of(~is_moving):
        if first > 0 and last < len(is_moving) - 1 and last - first + 1 <= HELD_SECONDS * fps:
            is_moving[first : last + 1] = True
    return is_moving


def _never_changes(trace: Trace) -> bool:
    return len(trace) >= FEWEST_JUDGED and bool(trace.drift.max() < CLEAR_CHANGE)


def camera_faults(trace: Trace, robot: Track | None, fps: float) -> CameraFaults:
    """Judge one camera of one episode. `robot` is that episode's state, or else its actions.

    Without a robot, a still picture may be a still scene, so a camera is frozen only if it never changes.
    """
    is_lit = trace.brightness > DARK_LEVEL
    is_moving = _is_moving(robot, fps) if robot else np.full(len(trace), _never_changes(trace))
    frozen = list(_Stills(trace, is_moving, is_lit, fps).frozen())
    may_repeat = is_lit & is_moving if robot else is_lit
    for stretch in frozen:
        may_repeat[stretch.first : stretch.last + 1] = False
    is_judged, is_repeat = _repeats(trace, may_repeat, fps)
    share = round(float(is_repeat.sum() / is_judged.sum()), 3) if is_judged.sum() >= FEWEST_JUDGED else None
    stretches = [*_dark(trace, fps), *frozen, *_repeated(is_repeat & is_moving, fps)]
    return CameraFaults(sorted(stretches, key=lambda stretch: stretch.first), share)
