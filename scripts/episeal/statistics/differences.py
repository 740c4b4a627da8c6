"""Tells from the data whether actions follow the state's change from row to row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from episeal.statistics.angles import Floats, find_angles, shortest_difference

FEWEST_ROWS = 5
MOST_CHANNELS = 256  # anything wider is an embedding
LAGS = (0, 1, 2, 3, -1)  # rows by which the state may follow its action. Some recorders observe after acting
LOOSE, TIGHT = 0.5, 0.95  # correlations. A real arm under teleoperation reaches 0.6 to 0.8
LEVEL = 0.9  # the correlation of a position with the state
SHARE = 0.4  # of the channels that vary. The others may be a gripper, or a rotation in another form
SIGNIFICANCE = 5  # standard deviations
NEAR = 0.5  # of a state channel's deviation. An action that stays this near to it is a position
SERVO_LAG = 0.3  # seconds by which a robot may follow its targets


class Following(NamedTuple):
    """`pairs` gives the state's channel for each channel of the action that follows its change.

    Most pairs are `offset` channels apart. `gain` is the state's change in one row for an action of 1.
    """

    pairs: dict[int, int]
    offset: int
    gain: float
    score: float
    lag: int = 0


def changes(states: Floats) -> Floats:
    """Return the change to each next row, with angles taken the short way round."""
    return shortest_difference(states[1:], states[:-1], find_angles(states))


def cosines(left: Floats, right: Floats) -> Floats:
    """Return the cosine between each channel of one and each of the other, or 0 where either is all zeros."""
    norms = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    return np.asarray(left.T @ right / np.where(norms > 0, norms, 1))


def _correlations(left: Floats, right: Floats) -> Floats:
    def centred(values: Floats) -> Floats:
        return np.asarray((values - values.mean(axis=0)) * (np.ptp(values, axis=0) > 0))

    return cosines(centred(left), centred(right))


def _memory(values: Floats) -> Floats:
    return _correlations(values[1:], values[:-1]).diagonal()


def position_channels(actions: Sequence[Floats], states: Sequence[Floats], fps: float) -> set[int]:
    """Return the action's channels that a channel of the state stays near, at once or a little later: its targets."""
    found = set[int]()
    for lag in np.unique(np.linspace(0, SERVO_LAG * fps, 16).round().astype(int)):
        action = np.concatenate([action[: max(len(action) - lag, 0)] for action in actions])
        state = np.concatenate([state[lag:] for state in states])
        if lag and len(state) < 2 * FEWEST_ROWS:
            break
        reach = NEAR * state.std(axis=0)
        for channel, values in enumerate(action.T):
            if (np.sqrt(np.square(values[:, None] - state).mean(axis=0)) < reach).any():
                found.add(channel)
    return found


def aligned(actions: Sequence[Floats], steps: Sequence[Floats], lag: int) -> tuple[Floats, Floats]:
    """Return the actions of all episodes, and the step that the state made `lag` rows after each."""
    commanded = [action[max(-lag, 0) : max(len(action) - 1 - max(lag, 0), 0)] for action in actions]
    made = [step[max(lag, 0) : max(lag, 0) + len(own)] for step, own in zip(steps, commanded, strict=True)]
    return np.concatenate(commanded), np.concatenate(made)


def following(actions: Sequence[Floats], states: Sequence[Floats], channels: set[int]) -> Following | None:
    """Return how these channels of the action follow the state's change, in any scale. Each list has some episodes."""
    levels = _correlations(np.concatenate(actions), np.concatenate(states))
    steps = list(map(changes, states))
    found = []
    for lag in LAGS:
        commanded, made = aligned(actions, steps, lag)
        if len(made) >= FEWEST_ROWS and (fit := _following(commanded, made, levels, channels)):
            found.append(fit._replace(lag=lag))
    return max(found, key=lambda candidate: candidate.score, default=None)


def _is_level(channel: int, levels: Floats, fits: Floats) -> bool:
    """Whether a channel follows the state itself better than its change, as a position in other units does."""
    if channel < len(levels) and max(levels[channel], fits[channel]) > LEVEL:
        return bool(levels[channel] > fits[channel])
    return bool(np.abs(levels).max() > max(fits.max() + 0.01, LEVEL))


def _following(action: Floats, steps: Floats, levels: Floats, channels: set[int]) -> Following | None:
    # A difference is also near zero where the state rests, which the correlation alone does not ask for.
    through_zero = np.abs(cosines(action, steps))
    fits = np.minimum(np.abs(_correlations(action, steps)), through_zero)
    for channel in range(min(fits.shape)):  # at a constant speed there is nothing to correlate
        if action[:, channel].any() and np.allclose(action[:, channel], steps[:, channel], rtol=0.01, atol=0):
            fits[channel, channel] = 1
    channels = {channel for channel in channels if np.ptp(action[:, channel]) or fits[channel].max() == 1}
    offsets = sorted(range(1 - fits.shape[0], fits.shape[1]), key=abs)
    offset = max(offsets, key=lambda offset: round(np.square(fits.diagonal(offset)).sum(), 2))
    pairs = {}
    for channel in sorted(channels):
        if _is_level(channel, levels[channel], fits[channel]):
            continue
        beside = fits[channel, channel + offset] if 0 <= channel + offset < fits.shape[1] else 0
        if fits[channel].max() >= TIGHT and 1 - beside > 10 * (1 - fits[channel].max()) + 0.01:
            pairs[channel] = int(fits[channel].argmax())
        elif beside >= LOOSE:
            pairs[channel] = channel + offset
    fit = np.array([fits[pair] for pair in pairs.items()])
    if not pairs or (len(pairs) < SHARE * len(channels) and np.count_nonzero(fit >= TIGHT) < 3):
        return None
    # Smooth signals agree by chance more often, as their rows are not independent (Bartlett, 1935).
    memory = np.median(_memory(action[:, list(pairs)]) * _memory(steps[:, list(pairs.values())])).clip(0, 1)
    freedom = max(len(action) * (1 - memory) / (1 + memory) - 3, 1)
    score = float(np.arctanh(fit.clip(max=0.99999)).sum() * math.sqrt(freedom / len(fit)))
    gains = [action[:, own] @ steps[:, other] / (action[:, own] @ action[:, own]) for own, other in pairs.items()]
    return Following(pairs, offset, float(np.median(np.abs(gains))), score) if score >= SIGNIFICANCE else None
