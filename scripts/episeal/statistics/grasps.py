"""Finds a grasp inside a pause, of which the kept rows of the state and the action show no leap."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.layout import VELOCITY, Layout, Role
from episeal.statistics.angles import unwrapped
from episeal.statistics.motion import GRIPPER, NOISE, Floats, Signals

FORCE = re.compile(r"force|effort|torque|current|load|wrench|touch|tactile|temp", re.IGNORECASE)
LEAST_TRAVEL = 10 * NOISE  # a centimetre of a gripper
LEAST_SHARE = 0.002  # of the feature's largest range. A gripper's 0 to 1 may lie beside millimetres
ABOVE_NOISE = 10  # times a channel's median step


class LostGrasp(NamedTuple):
    """A gripper's channel, and the rows on both sides of the pause in which it moves."""

    feature: str
    channel: str
    before: int
    after: int


def _named_grippers(name: str, layout: Layout) -> NDArray[np.bool_]:
    """Return whether each channel of a feature is named as the position of a gripper, or as its command."""
    feature = layout.features[name]
    if layout.roles[name] not in (Role.MEASUREMENT, Role.FLAG) or len(feature.shape) != 1:
        return np.zeros(feature.size, bool)
    labels = [f"{name} {channel}" for channel in feature.channel_names]
    return np.array([bool(GRIPPER.search(one)) and not (VELOCITY.search(one) or FORCE.search(one)) for one in labels])


def with_grippers(layout: Layout) -> list[str]:
    """Return the features that may hold a gripper."""
    signals = Signals.of(layout)
    return [
        name
        for name in layout.measurements
        if name in (signals.state, signals.action) or _named_grippers(name, layout).any()
    ]


def first_lost_grasp(
    features: Mapping[str, NDArray[Any]], runs: list[range], idle: str, layout: Layout
) -> LostGrasp | None:
    """Return the first gripper that closes and reopens between two `runs`, or that moves there unseen by `idle`."""
    signals = Signals.of(layout)
    vectors = {signals.state, signals.action}
    for name, recorded in features.items():
        values = unwrapped(recorded.astype(np.float64).reshape(len(recorded), -1))
        if not np.isfinite(values).all():  # that is a fault of its own
            continue
        is_gripper = _named_grippers(name, layout)
        if name in vectors:  # unnamed, a gripper comes last, or switches between two values
            is_unnamed = np.array([channel.isdecimal() for channel in layout.features[name].channel_names])
            is_gripper[-1] |= is_unnamed[-1]
            is_gripper |= is_unnamed & ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)
        is_clock = (np.diff(values, axis=0) > 0).all(axis=0)
        is_gripper &= _travels(values) & ~is_clock
        # A gripper follows its command late, so one of them may well change just inside the pause.
        may_change = _named_grippers(idle, layout).any() or {name, idle} <= vectors or name == idle
        for before, after in itertools.pairwise(runs):
            pause = values[before[-1] : after[0] + 1]
            motion = np.ptp(pause, axis=0) - may_change * np.abs(pause[-1] - pause[0])
            for channel in np.flatnonzero(is_gripper & (motion > np.ptp(values, axis=0) / 2)):
                return LostGrasp(name, layout.features[name].channel_names[channel], before[-1], after[0])
    return None


def _travels(values: Floats) -> NDArray[np.bool_]:
    """Whether each channel has more than noise, or than the flicker of an encoder."""
    ranges = np.ptp(values, axis=0)
    noise = ABOVE_NOISE * np.median(np.abs(np.diff(values, axis=0)), axis=0)
    flicker = np.maximum(LEAST_SHARE * ranges.max(), np.abs(values).max(axis=0) / 10)
    return ranges > np.maximum(LEAST_TRAVEL, np.maximum(noise, flicker))  # type: ignore[no-any-return]
