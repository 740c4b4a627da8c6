"""Finds where the robot would leap in a release, because it moved during a pause that was cut out."""

import numpy as np
from numpy.typing import NDArray

from episeal.checks.glitches import LEAST_SHARE
from episeal.checks.times import JUMP
from episeal.model.layout import Layout
from episeal.statistics.motion import GRIPPER, Motion, Signals


def unmeasured_grippers(signals: Signals, layout: Layout) -> list[int]:
    """Return the action's channels for a gripper that the state does not show. An unnamed last one may be that."""
    if not (signals.state and signals.action):
        return []
    measured, commanded = (layout.features[name].channel_names for name in (signals.state, signals.action))
    if any(map(GRIPPER.search, measured)) or len(measured) >= len(commanded):
        return []
    if commanded[-1].isdecimal():
        return [len(commanded) - 1]
    return [place for place, name in enumerate(commanded) if GRIPPER.search(name)]


def first_leap(
    joins: list[int], rows: NDArray[np.intp], motion: Motion, signals: Signals, layout: Layout
) -> str | None:
    """Describe the first join at which a channel steps much further than anywhere else, or a grasp is lost.

    `joins` are the rows that follow a pause, and `rows` has each row's source frame.
    """
    steps = np.array(joins) - 1
    is_recorded = np.diff(rows) > 0  # a higher rate repeats rows
    is_recorded[steps] = False
    for name, track in ((signals.state, motion.state), (signals.action, motion.action)):
        if not (name and track and is_recorded.any()):
            continue
        is_clock = (track.steps[is_recorded] > 0).all(axis=0)  # it runs on during a pause, as it should
        largest = track.strides[is_recorded].max(axis=0)
        limits = np.maximum(JUMP * largest, LEAST_SHARE * track.ranges[~is_clock].max(initial=0))
        if track is motion.action:  # else no row would show the open gripper together with the command to close it
            grippers = [channel for channel in unmeasured_grippers(signals, layout) if track.is_switch[channel]]
            limits[grippers] = track.ranges[grippers] / 2
        for join, channel in np.argwhere((track.strides[steps] > limits) & ~is_clock)[:1]:
            step = steps[join]
            return (
                f"`{name}` moves by {track.strides[step, channel]:.3g} in channel "
                f"{layout.features[name].channel_names[channel]} between the source's frames {rows[step]} and "
                f"{rows[step + 1]}, which `pauses` joins"
            )
    return None
