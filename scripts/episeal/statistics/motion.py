"""Measures one episode's motion. Robots differ in their units, so every threshold is relative to the episode itself."""

import math
import re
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
    """One feature of an episode, as (frames, channels). In `values`, an angle that wraps does not jump."""

    def __init__(self, recorded: NDArray[Any]) -> None:
        self.recorded = recorded
        self.values: Floats = unwrapped(recorded)
        self.steps: Floats = self.values[1:] - self.values[:-1]
        self.strides: Floats = np.abs(self.steps)
        self.ranges: Floats = self.values.max(axis=0) - self.values.min(axis=0)

    @cached_property
    def usual_strides(self) -> Floats:
        """The strides without jumps to or from a row of zeros. Many dropouts would make such jumps seem normal."""
        is_blank = ~self.recorded.any(axis=1) & (self.values.shape[1] > 1)
        is_edge = is_blank[1:] != is_blank[:-1]
        return np.where(is_edge[:, None], 0, self.strides) if is_edge.any() and is_blank.mean() < 0.5 else self.strides

    @cached_property
    def speeds(self) -> Floats:
        """The speed of each step, over all channels. Small channels are not scaled up, as they may hold only noise."""
        scales = np.maximum(self.ranges, np.sort(self.ranges)[3 * (len(self.ranges) - 1) // 4])
        scaled = self.usual_strides / np.where(scales > 0, scales, 1)
        return np.sqrt(np.einsum("ij,ij->i", scaled, scaled))  # type: ignore[no-any-return]

    @cached_property
    def is_idle(self) -> NDArray[np.bool_]:
        """Whether each step is idle. Some recorders start with a stale row, so a first step alone is not motion."""
        if np.ptp(self.values[1:], axis=0).max() <= NOISE:
            return np.ones(len(self.steps), bool)
        # Noise turns back at most steps, and motion at few.
        is_mostly_noise = np.mean(np.einsum("ij,ij->i", self.steps[1:], self.steps[:-1]) < 0) > 0.5
        floor = NOISE_SPEED * np.median(self.speeds) if is_mostly_noise else 0
        is_idle = self.speeds <= np.maximum(IDLE_SPEED * usual_top(self.speeds), floor)
        is_idle[0] |= is_idle[1]
        return is_idle

    @cached_property
    def is_switch(self) -> NDArray[np.bool_]:
        """Whether each channel is constant or switches between two extremes, as a gripper command does."""
        at_an_end = (self.values == self.values.min(axis=0)) | (self.values == self.values.max(axis=0))
        is_sudden = self.strides.max(axis=0) >= SWITCH_STEP * self.ranges
        return is_sudden & (np.count_nonzero(at_an_end, axis=0) >= SWITCH_SHARE * len(self.values))  # type: ignore[no-any-return]


def usual_top(values: Floats) -> Floats:
    """Return the maximum along the first axis, without the top 5% and at least the top four (two of under 16)."""
    rank = max(len(values) - 1 - max(len(values) // 20, 4 if len(values) >= 16 else 2), 0)
    return np.partition(values, rank, axis=0)[rank]  # type: ignore[no-any-return]


def sparc(speeds: Floats, fps: float) -> float | None:
    """The spectral arc length of Balasubramanian et al. (2015). It is negative, and nearer to 0 is smoother."""
    length = 2 ** (math.ceil(math.log2(len(speeds))) + SPARC_PADDING)
    spectrum = np.abs(np.fft.rfft(speeds, length))[: int(length * SPARC_CUTOFF_HZ / fps) + 1]
    if not spectrum[0]:
        return None
    spectrum = spectrum[: np.flatnonzero(spectrum >= SPARC_THRESHOLD * spectrum[0])[-1] + 1] / spectrum[0]
    return -float(np.hypot(1 / (len(spectrum) - 1), spectrum[1:] - spectrum[:-1]).sum()) if len(spectrum) > 1 else None


def tracking(actions: Floats, states: Floats, fps: float) -> tuple[float, int] | None:
    """Return the least RMS of action[t] - state[t + lag], and that lag. None unless the actions are positions."""
    frames, limit = len(actions), MOST_TRACKING_ERROR**2 * max(actions.var(axis=0).mean(), states.var(axis=0).mean())
    if np.square(actions.mean(axis=0) - states.mean(axis=0)).mean() >= limit:
        return None
    errors = {}
    longest = min(max(round(LONGEST_LAG_SECONDS * fps), 1), frames // 4)
    for lag in sorted(range(-longest, longest + 1), key=abs):
        apart = actions[max(-lag, 0) : frames - max(lag, 0)] - states[max(lag, 0) : frames - max(-lag, 0)]
        errors[lag] = float(np.einsum("ij,ij->", apart, apart)) / apart.size
    best = min(errors, key=errors.__getitem__)
    return (math.sqrt(errors[best]), best) if errors[best] < limit else None


def _rounded(value: float | None) -> float | None:
    """Round away the last bits, which differ between processors, so that they hardly ever reach a release."""
    return None if value is None or not math.isfinite(value) else float(f"{value:.{DIGITS}g}")


class Motion:
    """An episode's state and actions. Each is None if the episode is too short or has no such feature."""

    def __init__(self, episode: Episode, signals: Signals, fps: float) -> None:
        self.signals, self.fps = signals, fps
        self.state, self.action = (
            Track(to_numpy(episode.rows[name])) if name and episode.frames >= FEWEST_FRAMES else None
            for name in (signals.state, signals.action)
        )

    @cached_property
    def paired(self) -> tuple[Floats, Floats] | None:
        """The action's and the state's channels that belong together, without switches, and unwrapped alike."""
        if not (self.state and self.action and self.signals.pairs[0]):
            return None
        pairs = np.array(self.signals.pairs)
        commanded, measured = pairs[:, ~self.action.is_switch[pairs[0]]]
        both = unwrapped(joined(self.action.recorded[:, commanded], self.state.recorded[:, measured]))
        actions, states = np.split(both, 2)
        return (actions[::-1], states) if len(commanded) else None

    @cached_property
    def measures(self) -> Measures:
        if (track := self.state or self.action) is None or not np.isfinite(track.ranges).all():
            return Measures()
        tracked = tracking(*self.paired, self.fps) if self.paired else None
        return Measures(
            idle_share=_rounded(np.count_nonzero(track.is_idle) / len(track.steps)),
            largest_jump=_rounded(track.strides.max()),
            smoothness=_rounded(sparc(track.speeds, self.fps)),
            tracking_error=_rounded(tracked[0] if tracked else None),
            lag_frames=tracked[1] if tracked else None,
        )
