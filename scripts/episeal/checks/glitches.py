"""Finds where a sensor failed within an episode: a state that freezes, and values that drop out or spike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import some
from episeal.model.layout import Layout
from episeal.statistics.angles import find_angles, joined, shortest_difference
from episeal.statistics.motion import GRIPPER, Motions, Track, unusual_count, usual_top
from episeal.statistics.stretches import runs_of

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


def find_glitches(motions: Motions, layout: Layout, joins: Sequence[list[int]] = ()) -> Iterator[tuple[int, Glitch]]:
    """Yield each glitch with its episode's place. Only an episode that shows a sign of one is searched on its own.

    `joins` has each episode's rows that follow a cut pause. No sensor made the step to such a row.
    """
    state, action, signals = motions.state, motions.action, motions.signals
    tracks = state or action
    if tracks is None or tracks.values.shape[1] < FEWEST_FRAMES:
        return
    names = {name: layout.features[name].channel_names for name in signals.names}
    if state and action and signals.state and signals.action:
        stands = (state.steps == 0).sum(axis=1).max(axis=1) >= _fewest_frozen(motions.fps)
        for place in np.flatnonzero(stands).tolist():
            frozen = _frozen(motions, state.of_episode(place), action.of_episode(place), names[signals.action])
            for (first, last), channels in list(frozen.items())[:MOST_REPORTED]:
                which = f" in {some([names[signals.state][one] for one in channels])}" if channels else ""
                span = f"from frame {first} to {last}"
                message = f"`{signals.state}` is frozen{which} {span}, while `{signals.action}` moves"
                yield place, Glitch(Code.STATE_FROZEN, message, (first, last))
    for name, tracks in ((signals.state, state), (signals.action, action)):
        if not (name and tracks):
            continue
        for place, is_leap in _leaps(tracks, names[name], is_command=tracks is action).items():
            track = tracks.of_episode(place)
            for row in joins[place] if joins else ():
                is_leap[row - 1] = False
            # Commands of velocity, or of a change, rightly jump and return to zero.
            if tracks is action and motions.measures[place].tracking_error is None and not _is_smooth(track):
                continue
            for (first, last), channels in sorted(_spikes(track, is_leap, motions.fps).items())[:MOST_REPORTED]:
                what = "drops to zero" if not track.recorded[first : last + 1, channels].any() else "spikes"
                when = f"in frame {first}" if first == last else f"from frame {first} to {last}"
                message = f"`{name}` {what} {when}, in {some([names[name][one] for one in channels])}"
                yield place, Glitch(Code.SPIKE, message, (first, last))


def _fewest_frozen(fps: float) -> int:
    return max(round(FROZEN_SECONDS * fps), FROZEN_STEPS)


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
    return [[first, last + 1] for first, last in runs_of(is_set) if last + 1 - first >= least]


def _is_arm(names: list[str]) -> NDArray[np.bool_]:
    return np.array([not GRIPPER.search(name) for name in names])


def _frozen(motions: Motions, state: Track, action: Track, names: list[str]) -> dict[tuple[int, int], list[int]]:
    """Find the frozen spans, keyed by first and last frame. Channels are listed only if the others keep moving."""
    least, is_equal = _fewest_frozen(motions.fps), state.steps == 0
    if not (is_arm := _is_arm(names)).any():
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
    suspects = [
        (a, b) for a, b in zip(*motions.signals.pairs, strict=True) if np.count_nonzero(is_equal[:, b]) >= least
    ]
    if found or not suspects or not _most_channels_follow(motions, state, action):
        return found
    for commanded, measured in suspects:
        for start, stop in _runs(is_equal[:, measured], least):
            # An unnamed last channel is usually a gripper, which an object stops.
            is_gripper = names[commanded].isdecimal() and commanded == len(names) - 1
            if not is_gripper and moves(start, stop, ONE_CHANNEL_TRAVEL)[commanded]:
                found.setdefault((start, stop), []).append(measured)
    return dict(sorted(found.items()))


def _most_channels_follow(motions: Motions, state: Track, action: Track) -> bool:
    commanded, measured = motions.signals.pairs
    actions, states = action.recorded[:, commanded].astype(float), state.recorded[:, measured].astype(float)
    errors = np.abs(shortest_difference(actions, states, find_angles(joined(actions, states)))).mean(axis=0)
    return bool(np.mean(errors <= 0.25 * action.ranges[commanded]) >= 0.5)


def _leaps(tracks: Track, names: list[str], *, is_command: bool) -> dict[int, NDArray[np.bool_]]:
    """Tell which steps leap, for each episode in which that may be a spike or a dropout."""
    values, strides = tracks.recorded, tracks.strides
    # No step leaps where many come near the largest. Counting those is cheaper than finding the usual top step.
    near_largest = (DROPOUT_FACTOR * tracks.usual_strides >= tracks.largest_strides[:, None]).sum(axis=1)
    if (near_largest > unusual_count(strides.shape[1])).all():
        return {}
    usual = usual_top(tracks.usual_strides, axis=1)
    is_arm, is_zero = _is_arm(names), values == 0
    factors = np.where(is_zero[:, 1:] | is_zero[:, :-1], DROPOUT_FACTOR, SPIKE_FACTOR)
    least = LEAST_SHARE * tracks.ranges[:, is_arm].max(axis=1, initial=0)
    if is_command:
        is_switch = tracks.is_switch
    else:  # only a channel of two values counts as a switch: a joint may rest for most of an episode
        is_switch = strides.any(axis=1) & ((strides == 0) | (strides == tracks.ranges[:, None])).all(axis=1)
    is_leap = strides > np.maximum(factors * usual[:, None], least[:, None, None])
    is_leap &= (is_arm & ~is_switch)[:, None]
    most_leaps = is_leap.sum(axis=1).max(axis=1)
    is_suspect = (most_leaps > 1) | ((most_leaps > 0) & is_zero.all(axis=2).any(axis=1))
    return {place: is_leap[place] for place in np.flatnonzero(is_suspect).tolist()}


def _spikes(track: Track, is_leap: NDArray[np.bool_], fps: float) -> dict[tuple[int, int], list[int]]:
    """Find the spikes and dropouts. Return the channels of each, keyed by its first and last frame."""
    values, strides, found = track.recorded, track.strides, dict[tuple[int, int], list[int]]()
    # All channels at zero are a dropout however long it lasts, also at an end.
    for start, stop in _runs(np.count_nonzero(values, axis=1) == 0, 1):
        edges = [step for step in (start - 1, stop - 1) if 0 <= step < len(strides)]
        if edges and all(np.count_nonzero(is_leap[step]) >= min(2, values.shape[1]) for step in edges):
            found[start, stop - 1] = list(range(values.shape[1]))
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
