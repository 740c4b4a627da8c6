"""Finds the channels of a recording that jump although nothing moves: angles that wrap, and rotations that change sign.

No format says reliably which channels are angles, so the evidence is a jump by a whole turn, or to the negated
quaternion, in values that are otherwise smooth. A channel without such a jump needs no care.
"""

import math
from collections import defaultdict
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

    first: int
    width: int
    turn: float | None

    @property
    def channels(self) -> slice:
        return slice(self.first, self.first + self.width)

    def overlaps(self, other: "Angle") -> bool:
        return self.first < other.first + other.width and other.first < self.first + self.width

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

    def firsts(width: int, turn: float, largest: float) -> Iterator[int]:
        jumping = np.flatnonzero((steps > turn / (1 + width)) & (sizes <= largest))
        # Noise has many large steps that neither a turn nor a sign explains.
        own, mirrored = strides[:, jumping], np.abs(values[1:, jumping] + values[:-1, jumping])
        is_rough = np.minimum(np.minimum(own, mirrored), np.abs(own - turn)) > FAST_STEP * turn
        jumping = jumping[is_rough.sum(axis=0) <= _most_glitches(len(strides))]
        for first in sorted({channel - back for channel in jumping.tolist() for back in range(width)}):
            if 0 <= first <= len(steps) - width and sizes[first : first + width].max() <= largest:
                yield first

    for turn in TURNS:
        for width in (1, 3):
            yield from (Angle(first, width, turn) for first in firsts(width, turn, (1 + SLOW_STEP) * turn))
    for first in firsts(4, QUATERNION_TURN, 1 + QUATERNION_ERROR):
        quaternion = Angle(first, 4, None)
        channels = quaternion.channels
        is_unit = np.abs(_lengths(values[:, channels]) - 1) <= QUATERNION_ERROR
        # A gripper command of -1 or 1 beside three small steps has that length too.
        has_switch = (np.abs(values[:, channels]) == 1).all(axis=0).any()
        if is_unit.mean() >= USUAL_SHARE and not has_switch:
            yield quaternion


def _explained(angle: Angle, episodes: Floats) -> Floats:
    """Return how much of each episode's steps goes away if the channels are such an angle.

    It is 0 where they do not behave like one.
    """
    count, turn = len(episodes), angle.turn or QUATERNION_TURN
    before, after = (rows.reshape(-1, episodes.shape[2]) for rows in (episodes[:, :-1], episodes[:, 1:]))
    plain, shortest = after - before, angle.nearest(after, before) - before
    is_jump = _lengths(plain - shortest).reshape(count, -1) > 0
    steps = _lengths(shortest).reshape(count, -1)
    is_smooth = steps <= FAST_STEP * turn
    usual = steps.max(axis=1, keepdims=True, initial=0, where=is_smooth & ~is_jump)
    is_seam = is_jump & is_smooth & (steps <= np.maximum(SLOW_STEP * turn, 2 * usual))
    saved = (np.abs(plain) - np.abs(shortest)).sum(axis=1).reshape(count, -1)
    is_rough = np.count_nonzero(~is_smooth, axis=1) > _most_glitches(steps.shape[1])
    return np.where(is_rough, 0, saved.sum(axis=1, where=is_seam))


def _angles_of_each(episodes: Floats) -> list[list[Angle]]:
    """Return the angles in each of (episodes, rows, channels). Episodes that share a candidate are tried together."""
    gains: list[dict[Angle, float]] = []
    places: dict[Angle, list[int]] = defaultdict(list)
    with np.errstate(all="ignore"):
        for place, values in enumerate(episodes):
            gains.append(dict.fromkeys(_candidates(values), 0.0))
            for angle in gains[place]:
                places[angle].append(place)
        for angle, some in places.items():
            for place, gain in zip(some, _explained(angle, episodes[some, :, angle.channels]).tolist(), strict=True):
                gains[place][angle] = gain
    return list(map(_smoothest, gains))


def _smoothest(gains: dict[Angle, float]) -> list[Angle]:
    """Of two readings of a channel, the smoother one holds."""
    found: list[Angle] = []
    for angle in sorted(gains, key=lambda angle: -round(gains[angle], 9)):
        if gains[angle] > 0 and not any(map(angle.overlaps, found)):
            found.append(angle)
    return found


def find_angles(values: Floats) -> list[Angle]:
    """Return the angles that jump in (rows, channels)."""
    return _angles_of_each(values[None])[0]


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
        places = np.flatnonzero(_may_have_angles(episodes))
        for place, angles in zip(places, _angles_of_each(episodes[places]), strict=True):
            rows = episodes[place]
            for angle in angles:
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
