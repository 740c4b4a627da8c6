"""Finds where a sensor failed within an episode: a state that freezes, and values that drop out or spike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import some
from episeal.model.layout import Layout
from episeal.statistics.angles import find_angles, joined, shortest_difference
from episeal.statistics.motion import GRIPPER, Motion, Track, usual_top

FEWEST_FRAMES = 8
MOST_REPORTED = 5  # of each kind in one episode
FROZEN_SECONDS, FROZEN_STEPS = 0.3, 4
FROZEN_TRAVEL, ONE_CHANNEL_TRAVEL = 0.1, 0.25  # of an action's range in the episode
SPIKE_SECONDS, SPIKE_FRAMES = 0.25, 3
SPIKE_FACTOR, DROPOUT_FACTOR = 6, 3  # times a channel's usual top step
LEAST_SHARE = 0.03  # of the feature's largest range. A smaller change may be one count of an encoder


class Glitch(NamedTuple):
    code: Code
    message: str
    frames: tuple[int, int]


def find_glitches(motion: Motion, layout: Layout) -> Iterator[Glitch]:
    state, action, signals = motion.state, motion.action, motion.signals
    track = state or action
    if track is None or len(track.values) < FEWEST_FRAMES:
        return
    names = {name: layout.features[name].channel_names for name in (signals.state, signals.action) if name}
    if state and action and signals.state and signals.action:
        for (first, last), channels in list(_frozen(motion, state, action, names[signals.action]).items())[
            :MOST_REPORTED
        ]:
            which = f" in {some([names[signals.state][one] for one in channels])}" if channels else ""
            message = f"`{signals.state}` is frozen{which} from frame {first} to {last}, while `{signals.action}` moves"
            yield Glitch(Code.STATE_FROZEN, message, (first, last))
    # Commands of velocity, or of a change, rightly jump and return to zero.
    is_position = motion.measures.tracking_error is not None or (action and _is_smooth(action))
    for name, track in ((signals.state, state), (signals.action, action if is_position else None)):
        if name and track:
            for (first, last), channels in sorted(
                _spikes(track, names[name], motion.fps, is_command=track is action).items()
            )[:MOST_REPORTED]:
                what = "drops to zero" if not track.recorded[first : last + 1, channels].any() else "spikes"
                when = f"in frame {first}" if first == last else f"from frame {first} to {last}"
                message = f"`{name}` {what} {when}, in {some([names[name][one] for one in channels])}"
                yield Glitch(Code.SPIKE, message, (first, last))


def _is_smooth(track: Track) -> bool:
    """Whether most channels take many frames to cross their range, and are seldom exactly zero."""
    moving = track.ranges > 0
    return bool(
        moving.any()
        and np.median((usual_top(track.strides) < 0.1 * track.ranges)[moving])
        and (track.values[:, moving] == 0).mean() < 0.1
    )


def _runs(is_set: NDArray[np.bool_], least: int) -> list[list[int]]:
    """Return the start and the stop of each run of at least that length."""
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False)).reshape(-1, 2)
    return edges[edges[:, 1] - edges[:, 0] >= least].tolist()  # type: ignore[no-any-return]


def _is_arm(names: list[str]) -> NDArray[np.bool_]:
    return np.array([not GRIPPER.search(name) for name in names])


def _frozen(motion: Motion, state: Track, action: Track, names: list[str]) -> dict[tuple[int, int], list[int]]:
    """Find the frozen spans, keyed by first and last frame. Channels are listed only if the others keep moving."""
    least, is_equal = max(round(FROZEN_SECONDS * motion.fps), FROZEN_STEPS), state.steps == 0
    if np.count_nonzero(is_equal) < least or not (is_arm := _is_arm(names)).any():
        return {}
    smallest = LEAST_SHARE * action.ranges[is_arm].max()

    def moves(start: int, stop: int, share: float) -> NDArray[np.bool_]:
        """Tell which arm commands move. A switch, such as an unnamed gripper, changes only once and does not count."""
        travel = np.ptp(action.values[start : stop + 1], axis=0)
        changes = np.count_nonzero(action.steps[start:stop], axis=0)
        return is_arm & (travel > np.maximum(share * action.ranges, smallest)) & (changes >= least)  # type: ignore[no-any-return]

    found: dict[tuple[int, int], list[int]] = {}
    whole = _runs(is_equal.all(axis=1), least)
    found |= {(start, stop): [] for start, stop in whole if moves(start, stop, FROZEN_TRAVEL).any()}
    # A channel is compared with its own command only if the others follow theirs.
    suspects = [(a, b) for a, b in zip(*motion.signals.pairs, strict=True) if np.count_nonzero(is_equal[:, b]) >= least]
    if found or not suspects or not _most_channels_follow(motion, state, action):
        return found
    for commanded, measured in suspects:
        for start, stop in _runs(is_equal[:, measured], least):
            # An unnamed last channel is usually a gripper, which an object stops.
            is_gripper = names[commanded].isdecimal() and commanded == len(names) - 1
            if not is_gripper and moves(start, stop, ONE_CHANNEL_TRAVEL)[commanded]:
                found.setdefault((start, stop), []).append(measured)
    return dict(sorted(found.items()))


def _most_channels_follow(motion: Motion, state: Track, action: Track) -> bool:
    commanded, measured = motion.signals.pairs
    actions, states = action.recorded[:, commanded].astype(float), state.recorded[:, measured].astype(float)
    errors = np.abs(shortest_difference(actions, states, find_angles(joined(actions, states)))).mean(axis=0)
    return bool(np.mean(errors <= 0.25 * action.ranges[commanded]) >= 0.5)


def _spikes(track: Track, names: list[str], fps: float, *, is_command: bool) -> dict[tuple[int, int], list[int]]:
    """Find the spikes and dropouts. Return the channels of each, keyed by its first and last frame."""
    values, strides, found = track.recorded, track.strides, dict[tuple[int, int], list[int]]()
    usual = usual_top(track.usual_strides)
    if not (strides.max(axis=0) > DROPOUT_FACTOR * usual).any():
        return found
    is_arm = _is_arm(names)
    touches_zero = (values[1:] == 0) | (values[:-1] == 0)
    least = LEAST_SHARE * track.ranges[is_arm].max(initial=0)
    # In a state, only a channel of two values counts as a switch: a joint may rest for most of an episode.
    is_switch = (np.count_nonzero(strides, axis=0) > 0) & ((strides == 0) | (strides == track.ranges)).all(axis=0)
    is_leap = strides > np.maximum(np.where(touches_zero, DROPOUT_FACTOR, SPIKE_FACTOR) * usual, least)
    is_leap &= is_arm & ~(track.is_switch if is_command else is_switch)

    # All channels at zero are a dropout however long it lasts, also at an end.
    for start, stop in _runs(np.count_nonzero(values, axis=1) == 0, 1):
        edges = [step for step in (start - 1, stop - 1) if 0 <= step < len(strides)]
        if edges and all(np.count_nonzero(is_leap[step]) >= min(2, len(names)) for step in edges):
            found[start, stop - 1] = list(range(len(names)))
            is_leap[edges] = False
    longest = max(round(SPIKE_SECONDS * fps), SPIKE_FRAMES)
    for channel in np.flatnonzero(is_leap.any(axis=0)).tolist():
        leaps, column = np.flatnonzero(is_leap[:, channel]).tolist(), values[:, channel]
        while len(leaps) > 1:
            out, back = leaps.pop(0), leaps[0]
            is_short = back - out <= longest or (back - out <= fps and not column[out + 1 : back + 1].any())
            if is_short and track.steps[out, channel] * track.steps[back, channel] < 0:
                found.setdefault((out + 1, back), []).append(channel)
                leaps.pop(0)
    return found
