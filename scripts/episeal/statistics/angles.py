"""Finds the channels of a recording that jump although nothing moves: angles that wrap, and rotations that change sign.

No format says reliably which channels are angles, so the evidence is a jump by a whole turn, or to the negated
quaternion, in values that are otherwise smooth. A channel without such a jump needs no care.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
TURNS = (2 * math.pi, 360.0)
SLOW_STEP, FAST_STEP = 0.03, 1 / 6  # of a turn
QUATERNION_TURN = 4  # what the limits of a step take for a quaternion's turn
QUATERNION_ERROR = 0.01  # of its length
USUAL_SHARE = 0.9  # of the rows. The others may be a sensor's glitches


class Angle(NamedTuple):
    """An angle or a rotation vector, which mean the same a whole `turn` on. Without a turn, it is a quaternion."""

    channels: slice
    turn: float | None

    def nearest(self, values: Floats, anchors: Floats) -> Floats:
        """Write each row of these channels in the way that is nearest to its anchor."""
        if self.turn is None:
            return np.where(_dots(values, anchors) < 0, -values, values)
        axes = _directions(np.where(values.any(axis=1, keepdims=True), values, anchors))
        return _turned(values, axes, self.turn * np.round(_dots(anchors - values, axes) / self.turn))

    def following(self, values: Floats) -> Floats:
        """Write the rows of these channels so that each follows on from the one before."""
        # A row of zeros has no direction, and takes the last one.
        last_set = np.maximum.accumulate(np.where(values.any(axis=1), np.arange(len(values)), 0))
        axes = _directions(values[last_set])
        signs = np.ones((len(values), 1))
        signs[1:] = np.cumprod(np.where(_dots(axes[1:], axes[:-1]) < 0, -1, 1), axis=0)
        if self.turn is None:
            return values * signs
        first_axis = _directions(values[values.any(axis=1)][:1]).sum(axis=0)  # zeros, if no row has one
        axes = np.where(axes.any(axis=1, keepdims=True), axes * signs, first_axis)
        angles = _dots(values, axes)
        turns = np.round((np.unwrap(angles, period=self.turn, axis=0) - angles) / self.turn)
        return _turned(values, axes, self.turn * turns)


def _dots(first: Floats, second: Floats) -> Floats:
    products: Floats = (first * second).sum(axis=1, keepdims=True)
    return products


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(_dots(vectors, vectors))[:, 0]


def _directions(vectors: Floats) -> Floats:
    lengths = _lengths(vectors)[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


def _turned(values: Floats, axes: Floats, angles: Floats) -> Floats:
    return np.where(np.abs(angles) > 0, values + angles * axes, values)


def _most_glitches(steps: int) -> float:
    return max((1 - USUAL_SHARE) * steps, min(2, steps // 8))


def _candidates(values: Floats) -> Iterator[Angle]:
    """Yield the runs of channels that have a large step, and the size of an angle or a rotation."""
    strides = np.abs(values[1:] - values[:-1])
    steps = np.fmax.reduce(strides, axis=0, initial=0)
    if steps.max(initial=0) < QUATERNION_TURN / 5:
        return
    sizes = np.fmax.reduce(np.abs(values), axis=0)

    def runs(width: int, turn: float, largest: float) -> Iterator[slice]:
        jumping = np.flatnonzero((steps > turn / (1 + width)) & (sizes <= largest))
        # Noise has many large steps that neither a turn nor a sign explains.
        own, mirrored = strides[:, jumping], np.abs(values[1:, jumping] + values[:-1, jumping])
        is_rough = np.minimum(np.minimum(own, mirrored), np.abs(own - turn)) > FAST_STEP * turn
        jumping = jumping[is_rough.sum(axis=0) <= _most_glitches(len(strides))]
        for first in sorted({channel - back for channel in jumping.tolist() for back in range(width)}):
            if 0 <= first <= len(steps) - width and sizes[first : first + width].max() <= largest:
                yield slice(first, first + width)

    for turn in TURNS:
        for width in (1, 3):
            yield from (Angle(channels, turn) for channels in runs(width, turn, (1 + SLOW_STEP) * turn))
    for channels in runs(4, QUATERNION_TURN, 1 + QUATERNION_ERROR):
        is_unit = np.abs(_lengths(values[:, channels]) - 1) <= QUATERNION_ERROR
        # A gripper command of -1 or 1 beside three small steps has that length too.
        has_switch = (np.abs(values[:, channels]) == 1).all(axis=0).any()
        if is_unit.mean() >= USUAL_SHARE and not has_switch:
            yield Angle(channels, None)


def _explained(angle: Angle, values: Floats) -> float:
    """Return how much of the steps goes away if the channels are such an angle, or 0 if they do not behave like one."""
    before, after, turn = values[:-1], values[1:], angle.turn or QUATERNION_TURN
    plain, shortest = after - before, angle.nearest(after, before) - before
    is_jump, steps = _lengths(plain - shortest) > 0, _lengths(shortest)
    is_smooth = steps <= FAST_STEP * turn
    usual = steps[is_smooth & ~is_jump].max(initial=0)
    is_seam = is_jump & is_smooth & (steps <= max(SLOW_STEP * turn, 2 * usual))
    if np.count_nonzero(~is_smooth) > _most_glitches(len(steps)):
        return 0
    return float((np.abs(plain) - np.abs(shortest))[is_seam].sum())


def find_angles(values: Floats) -> list[Angle]:
    """Return the angles that jump in (rows, channels). Of two readings of a channel, the smoother one holds."""
    with np.errstate(all="ignore"):
        gains = [(_explained(angle, values[:, angle.channels]), angle) for angle in _candidates(values)]
    found, is_taken = [], np.zeros(values.shape[1], bool)
    for gain, angle in sorted(gains, key=lambda pair: -round(pair[0], 9)):
        if gain > 0 and not is_taken[angle.channels].any():
            is_taken[angle.channels] = True
            found.append(angle)
    return found


def _may_have_angles(values: Floats) -> NDArray[np.bool_]:
    """Tell which of (episodes, rows, channels) have a step that a turn or a quaternion's sign could explain."""
    steps = np.fmax.reduce(np.abs(values[:, 1:] - values[:, :-1]), axis=1, initial=0)
    is_possible = np.zeros(len(values), bool)
    if steps.max(initial=0) < QUATERNION_TURN / 5:
        return is_possible
    sizes = np.fmax.reduce(np.abs(values), axis=1)
    for turn in TURNS:
        # Up to three neighbouring channels must together step by most of a turn.
        squares = np.where(sizes <= (1 + SLOW_STEP) * turn, np.square(steps), 0)
        together = squares.copy()
        together[:, 1:] += squares[:, :-1]
        together[:, 2:] += squares[:, :-2]
        is_possible |= together.max(axis=1) >= ((1 - FAST_STEP - SLOW_STEP) * turn) ** 2
    if values.shape[2] >= 4:
        fits = sliding_window_view(sizes <= 1 + QUATERNION_ERROR, 4, axis=1).all(axis=2)
        jumps = sliding_window_view(steps > QUATERNION_TURN / 5, 4, axis=1).any(axis=2)
        for first in np.flatnonzero((fits & jumps).any(axis=0)):
            lengths = np.linalg.norm(values[:, :, first : first + 4], axis=2)
            is_possible |= (np.abs(lengths - 1) <= 2 * QUATERNION_ERROR).mean(axis=1) >= USUAL_SHARE
    return is_possible


def unwrapped(values: NDArray[Any]) -> Floats:
    """Return (rows, channels) without the jumps of its angles. The first row stays as it is.

    Episodes of one length may come together, as (episodes, rows, channels).
    """
    result = values.astype(np.float64, order="C")
    episodes = result if result.ndim == 3 else result[None]
    with np.errstate(all="ignore"):
        for place in np.flatnonzero(_may_have_angles(episodes)):
            rows = episodes[place]
            for angle in find_angles(rows):
                rows[:, angle.channels] = angle.following(rows[:, angle.channels])
    return result


def joined(first: NDArray[Any], second: NDArray[Any]) -> Floats:
    """Join two series at their first rows, so that a jump from one to the other counts as one within them does."""
    return np.concatenate([first[..., ::-1, :], second], axis=-2, dtype=np.float64)


def shortest_difference(values: Floats, anchors: Floats, angles: list[Angle]) -> Floats:
    """Return values - anchors, with each angle taken the short way round."""
    result = values - anchors
    for angle in angles:
        own = anchors[:, angle.channels]
        result[:, angle.channels] = angle.nearest(values[:, angle.channels], own) - own
    return result
