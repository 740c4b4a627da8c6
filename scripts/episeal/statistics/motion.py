"""Measures the motion of episodes. Robots differ in their units, so every threshold is relative to the episode itself.

Episodes of one length are measured together, along a first axis. No result depends on the other episodes.
"""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.layout import ACTION, STATE, Layout, Role
from episeal.model.measures import Measures
from episeal.statistics.angles import joined, unwrapped

Floats = NDArray[np.float64]
GRIPPER = re.compile(r"grip|finger|hand|jaw|claw|suction", re.IGNORECASE)
STATE_WORDS = ("joint", "qpos", "state")
FEWEST_FRAMES = 4
IDLE_SPEED = 0.1  # of the episode's usual top speed
NOISE = 1e-3  # as a range: a millimetre or a twentieth of a degree, in the largest units that robots use
VISIBLE_RANGE = 100 * NOISE  # ten centimetres or six degrees
SPARC_CUTOFF_HZ, SPARC_THRESHOLD, SPARC_PADDING = 10, 0.05, 4
LONGEST_LAG_SECONDS = 0.5
MOST_TRACKING_ERROR = 0.7  # of the motion's own spread. Past it, the actions are not positions of the state's channels
SWITCH_STEP, SWITCH_SHARE = 0.25, 0.7  # of its range in one step, and of its rows at an end
NOISE_SPEED = 3  # times the median speed, where most steps are noise
DIGITS = 4


class Signals(NamedTuple):
    """The features that hold a layout's state and actions, and which of their channels belong together.

    `pairs` has the matching positions in the action and in the state. Grippers are left out, because an object stops
    them short of their command.
    """

    state: str | None
    action: str | None
    pairs: tuple[list[int], list[int]]

    @property
    def names(self) -> list[str]:
        return [name for name in (self.state, self.action) if name]

    @classmethod
    def of(cls, layout: Layout) -> "Signals":
        vectors = {
            name: feature
            for name, feature in layout.measurements.items()
            if layout.roles[name] is Role.MEASUREMENT and len(feature.shape) == 1
        }
        actions = (ACTION, "actions", *(name for name in vectors if name.startswith("action")))
        observed = [name for name in vectors if not name.startswith("action")]
        states = (STATE, "state", *(name for word in STATE_WORDS for name in observed if word in name))
        state, action = (next((name for name in names if name in vectors), None) for names in (states, actions))
        if not (state and action):
            return cls(state, action, ([], []))
        commanded, measured = vectors[action].channel_names, vectors[state].channel_names
        pairs = [
            (place, measured.index(name))
            for place, name in enumerate(commanded)
            if name in measured and not name.isdecimal()
        ]
        if len(commanded) == len(measured) and len(pairs) < len(commanded) / 2:
            pairs = [(place, place) for place in range(len(commanded))]
        pairs = [(a, b) for a, b in pairs if not GRIPPER.search(f"{commanded[a]} {measured[b]}")]
        return cls(state, action, ([a for a, _ in pairs], [b for _, b in pairs]))

    @property
    def moving(self) -> str | None:
        """The feature that tells best whether the robot moves."""
        return self.state or self.action


class Track:
    """One feature as (frames, channels), or as (episodes, frames, channels). In `values`, no angle jumps."""

    def __init__(self, recorded: NDArray[Any], values: Floats) -> None:
        self.recorded = recorded
        self.values = values
        self.steps: Floats = values[..., 1:, :] - values[..., :-1, :]
        self.strides: Floats = np.abs(self.steps)
        self.least: Floats = values.min(axis=-2)
        self.most: Floats = values.max(axis=-2)
        self.ranges: Floats = self.most - self.least

    def of_episode(self, place: int) -> "Track":
        return Track(self.recorded[place], self.values[place])

    @cached_property
    def largest_strides(self) -> Floats:
        return self.strides.max(axis=-2)  # type: ignore[no-any-return]

    @cached_property
    def usual_strides(self) -> Floats:
        """The strides without jumps to or from a row of zeros. Many dropouts would make such jumps seem normal."""
        is_blank = ~self.recorded.any(axis=-1) & (self.values.shape[-1] > 1)
        is_edge = (is_blank[..., 1:] != is_blank[..., :-1]) & (is_blank.mean(axis=-1, keepdims=True) < 0.5)
        return np.where(is_edge[..., None], 0, self.strides) if is_edge.any() else self.strides

    @cached_property
    def speeds(self) -> Floats:
        """The speed of each step, over all channels. Small channels are not scaled up, as they may hold only noise."""
        return self._speeds(least_range=0)

    @cached_property
    def visible_speeds(self) -> Floats:
        """The speeds as a camera sees them. Where one joint moves alone, `speeds` makes the others' wobble as large."""
        return self._speeds(least_range=VISIBLE_RANGE)

    def _speeds(self, *, least_range: float) -> Floats:
        upper_quartile = np.sort(self.ranges)[..., 3 * (self.ranges.shape[-1] - 1) // 4, None]
        scales = np.maximum(self.ranges, np.maximum(upper_quartile, least_range))
        scaled = self.usual_strides / np.where(scales > 0, scales, 1)[..., None, :]
        return np.sqrt(_dots(scaled, scaled))

    @cached_property
    def is_idle(self) -> NDArray[np.bool_]:
        """Whether each step is idle. Some recorders start with a stale row, so a first step alone is not motion."""
        is_still = np.ptp(self.values[..., 1:, :], axis=-2).max(axis=-1) <= NOISE
        # Noise turns back at most steps, and motion at few.
        is_mostly_noise = (_dots(self.steps[..., 1:, :], self.steps[..., :-1, :]) < 0).mean(axis=-1) > 0.5
        limit = IDLE_SPEED * usual_top(self.speeds, axis=-1)
        if is_mostly_noise.any():
            limit = np.maximum(limit, np.where(is_mostly_noise, NOISE_SPEED * np.median(self.speeds, axis=-1), 0))
        is_idle: NDArray[np.bool_] = (self.speeds <= limit[..., None]) | is_still[..., None]
        is_idle[..., 0] |= is_idle[..., 1]
        return is_idle

    @cached_property
    def is_switch(self) -> NDArray[np.bool_]:
        """Whether each channel is constant or switches between two extremes, as a gripper command does."""
        is_sudden = self.largest_strides >= SWITCH_STEP * self.ranges
        if not is_sudden.any():
            return is_sudden
        at_an_end = (self.values == self.least[..., None, :]) | (self.values == self.most[..., None, :])
        return is_sudden & (at_an_end.sum(axis=-2) >= SWITCH_SHARE * self.values.shape[-2])  # type: ignore[no-any-return]


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("...j,...j->...", first, second)  # type: ignore[no-any-return]


def unusual_count(count: int) -> int:
    """How many of the largest values are not usual: the top 5%, and at least four (two of under 16)."""
    return min(max(count // 20, 4 if count >= 16 else 2), count - 1)


def usual_top(values: Floats, axis: int = 0) -> Floats:
    """Return the maximum along an axis, without the unusual values."""
    rank = values.shape[axis] - 1 - unusual_count(values.shape[axis])
    return np.asarray(np.partition(values, rank, axis=axis).take(rank, axis=axis))


def sparc(speeds: Floats, fps: float) -> Floats:
    """The spectral arc length of Balasubramanian et al. (2015) for each of (episodes, steps), or NaN.

    It is negative, and nearer to 0 is smoother.
    """
    length = 2 ** (math.ceil(math.log2(speeds.shape[1])) + SPARC_PADDING)
    spectra = np.abs(np.fft.rfft(speeds, length))[:, : int(length * SPARC_CUTOFF_HZ / fps) + 1]
    is_strong = spectra >= SPARC_THRESHOLD * spectra[:, :1]
    last = spectra.shape[1] - 1 - is_strong[:, ::-1].argmax(axis=1)
    with np.errstate(all="ignore"):
        arcs = np.hypot(1 / last[:, None], np.diff(spectra[:, : last.max() + 1] / spectra[:, :1], prepend=1))
    # A running sum does not depend on how far the other episodes' spectra reach.
    arcs[:, 0] = 0
    lengths = arcs.cumsum(axis=1)[np.arange(len(arcs)), last]
    return np.where(last > 0, -lengths, np.nan)


def tracking(actions: Floats, states: Floats, fps: float) -> tuple[Floats, NDArray[np.intp]]:
    """Return each episode's least RMS of action[t] - state[t + lag], and that lag.

    The RMS is NaN unless the actions are positions.
    """
    frames = actions.shape[1]
    limit = MOST_TRACKING_ERROR**2 * np.maximum(actions.var(axis=1).mean(axis=1), states.var(axis=1).mean(axis=1))
    is_near = np.square(actions.mean(axis=1) - states.mean(axis=1)).mean(axis=1) < limit
    longest = min(max(round(LONGEST_LAG_SECONDS * fps), 1), frames // 4) if is_near.any() else 0
    lags = sorted(range(-longest, longest + 1), key=abs)
    errors = np.empty((len(lags), len(actions)))
    for place, lag in enumerate(lags):
        apart = actions[:, max(-lag, 0) : frames - max(lag, 0)] - states[:, max(lag, 0) : frames - max(-lag, 0)]
        errors[place] = _dots(apart, apart).sum(axis=1) / apart[0].size
    least = errors.min(axis=0)
    return np.where(is_near & (least < limit), np.sqrt(least), np.nan), np.array(lags)[errors.argmin(axis=0)]


def _rounded(value: float) -> float | None:
    """Round away the last bits, which differ between processors, so that they hardly ever reach a release."""
    return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None


class Paired(NamedTuple):
    """The action's and the state's channels that belong together, for the episodes at these `places`."""

    places: list[int]
    actions: Floats
    states: Floats


class Motion(NamedTuple):
    """One episode's state and actions. Each is None if the episode is too short or has no such feature."""

    state: Track | None
    action: Track | None
    measures: Measures


def signal_values(episode: Episode, signals: Signals) -> dict[str, NDArray[Any]]:
    """Return copies of the state and the actions. A view would keep its whole row group alive, images included."""
    return {name: to_numpy(episode.rows[name]).copy() for name in signals.names}


def motion_of(episode: Episode, signals: Signals, fps: float) -> Motion:
    return Motions([signal_values(episode, signals)], signals, fps).of_episode(0)


class Motions:
    """The state and the actions of episodes that have one length, from the `signal_values` of each."""

    def __init__(self, episodes: Sequence[dict[str, NDArray[Any]]], signals: Signals, fps: float) -> None:
        def track(name: str | None) -> Track | None:
            if name is None or len(episodes[0][name]) < FEWEST_FRAMES:
                return None
            recorded = np.array([values[name] for values in episodes])
            return Track(recorded, unwrapped(recorded))

        self.signals = signals
        self.fps = fps
        self.count = len(episodes)
        self.state = track(signals.state)
        self.action = track(signals.action)

    def of_episode(self, place: int) -> Motion:
        state = self.state.of_episode(place) if self.state else None
        action = self.action.of_episode(place) if self.action else None
        return Motion(state=state, action=action, measures=self.measures[place])

    @cached_property
    def paired(self) -> list[Paired]:
        """The pairs without switches, and unwrapped alike. Episodes that have the same switches come together."""
        if not (self.state and self.action and self.signals.pairs[0]):
            return []
        pairs = np.array(self.signals.pairs)
        by_kept: dict[tuple[bool, ...], list[int]] = {}
        for place, is_kept in enumerate((~self.action.is_switch[:, pairs[0]]).tolist()):
            if any(is_kept):
                by_kept.setdefault(tuple(is_kept), []).append(place)
        found = []
        for is_kept, places in by_kept.items():
            commanded, measured = pairs[:, list(is_kept)]
            actions = self.action.recorded[places].take(commanded, axis=2)
            states = self.state.recorded[places].take(measured, axis=2)
            both, frames = unwrapped(joined(actions, states)), actions.shape[1]
            found.append(Paired(places, both[:, frames - 1 :: -1].copy(), both[:, frames:].copy()))
        return found

    @cached_property
    def measures(self) -> list[Measures]:
        if (track := self.state or self.action) is None:
            return [Measures()] * self.count
        errors, lags = np.full(self.count, np.nan), np.zeros(self.count, int)
        for places, actions, states in self.paired:
            errors[places], lags[places] = tracking(actions, states, self.fps)
        is_finite = np.isfinite(track.ranges.max(axis=1))
        idle_shares = track.is_idle.mean(axis=1)
        jumps = track.largest_strides.max(axis=1)
        smoothness = sparc(track.speeds, self.fps)
        return [
            Measures(
                idle_share=_rounded(idle_shares[place]),
                largest_jump=_rounded(jumps[place]),
                smoothness=_rounded(smoothness[place]),
                tracking_error=_rounded(errors[place]),
                lag_frames=None if math.isnan(errors[place]) else int(lags[place]),
            )
            if is_finite[place]
            else Measures()
            for place in range(self.count)
        ]
