"""Suggests a `trim` from the noise that a feature shows while the robot rests."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from episeal.checks.glitches import LEAST_SHARE
from episeal.checks.joins import first_leap, unmeasured_grippers
from episeal.model.findings import counted
from episeal.model.layout import Layout
from episeal.model.recipe_lines import as_yaml
from episeal.recipe.transforms import Trim
from episeal.statistics.angles import unwrapped
from episeal.statistics.grasps import first_lost_grasp
from episeal.statistics.motion import Floats, Motions, Signals, Track, usual_top
from episeal.statistics.stretches import Flags
from episeal.transforms.idle import Values, kept_ranges

MARGIN, PAUSES = 0.2, 1.0
REST_SECONDS, FEWEST_REST_STEPS = 0.5, 5
NOISE_REACH = 2  # steps. Noise stays about that near its place, and slow motion goes on
NOISE_QUANTILE, HEADROOM = 0.95, 2
LEAST_SPEED = 0.01  # of a channel's usual top speed, for sensors that show no noise
MOST_CHANNELS = 64

SignalValues = dict[str, Values]


class Advice(NamedTuple):
    """A trim, and the seconds that it would cut off the ends and out of the middle of some episodes."""

    trim: Trim
    episodes: int
    seconds: float
    at_ends: float
    in_pauses: float

    @property
    def line(self) -> str:
        keys = self.trim.model_dump(include={"idle", "below", "margin", "pauses"}, exclude_none=True)
        if len(set(self.trim.below)) == 1:
            keys["below"] = self.trim.below[0]
        return f"trim: {as_yaml(keys)}"

    @property
    def effect(self) -> str:
        cuts = {"off the ends": self.at_ends}
        if self.trim.pauses:
            cuts["of pauses"] = self.in_pauses
        amounts = " and ".join(f"{cut:,.1f} s ({cut / self.seconds:.0%}) {what}" for what, cut in cuts.items())
        return f"In {counted(self.episodes, 'episode')}, it would cut {amounts}."


def advise(episodes: Sequence[SignalValues], signals: Signals, layout: Layout) -> Advice | None:
    """Return a trim for these episodes, or None if they never rest, or if it would cut off motion.

    It goes by the state, unless only the action shows the gripper. It has no `pauses` if the robot would then leap.
    """
    by_action = _advice(signals.action, episodes, signals, layout) if unmeasured_grippers(signals, layout) else None
    return by_action or _advice(signals.moving, episodes, signals, layout)


def _advice(name: str | None, episodes: Sequence[SignalValues], signals: Signals, layout: Layout) -> Advice | None:
    if name is None or layout.features[name].size > MOST_CHANNELS:
        return None
    width = max(round(REST_SECONDS * layout.fps), FEWEST_REST_STEPS)
    episodes = [
        episode
        for episode in episodes
        if len(episode[name]) > width and all(np.isfinite(values).all() for values in episode.values())
    ]
    motions = [Motions([episode], signals, layout.fps).of_episode(0) for episode in episodes]
    tracks = [track for motion in motions if (track := motion.state if name == signals.state else motion.action)]
    rests = [(motion.state or track).is_idle & track.is_idle for motion, track in zip(motions, tracks, strict=True)]
    if not (tracks and (below := _below(tracks, rests, width, layout.fps))):
        return None
    trim = Trim.model_validate({"idle": name, "below": below, "margin": MARGIN, "pauses": PAUSES})
    kept = [kept_ranges(episode[name], layout.fps, trim) for episode in episodes]
    if name == signals.state and signals.action:
        unwatched = [episode[signals.action][:, unmeasured_grippers(signals, layout)] for episode in episodes]
    else:  # a steady command of velocity looks idle
        unwatched = [episode[signals.state or name] for episode in episodes]
    if _moves_at_cut_ends(unwatched, kept):
        return None
    frames = sum(len(episode[name]) for episode in episodes)
    within_ends = sum(runs[-1].stop - runs[0].start for runs in kept if runs)
    left = sum(len(run) for runs in kept for run in runs)
    if any(_leaps(episode, runs, name, signals, layout) for episode, runs in zip(episodes, kept, strict=True)):
        trim = trim.model_copy(update={"pauses": None})
        left = within_ends
    if left in (0, frames):
        return None
    return Advice(
        trim=trim,
        episodes=len(episodes),
        seconds=frames / layout.fps,
        at_ends=(frames - within_ends) / layout.fps,
        in_pauses=(within_ends - left) / layout.fps,
    )


def _moves_at_cut_ends(episodes: list[Values], kept: list[list[range]]) -> bool:
    """Some recorders start with a stale row, so the first does not count."""
    if not episodes[0].size:
        return False
    episodes = [unwrapped(values.astype(np.float64)) for values in episodes]
    least = LEAST_SHARE * max(np.ptp(values, axis=0).max() for values in episodes)
    for values, runs in zip(episodes, kept, strict=True):
        ends = (values[1 : runs[0].start + 1], values[runs[-1].stop - 1 :]) if runs else (values[1:],)
        if any(len(end) and np.ptp(end, axis=0).max() > least for end in ends):
            return True
    return False


def _leaps(episode: SignalValues, runs: list[range], idle: str, signals: Signals, layout: Layout) -> bool:
    if len(runs) < 2:
        return False
    if first_lost_grasp(episode, runs, idle, layout):
        return True
    rows = np.concatenate(runs)
    joins = np.cumsum([len(run) for run in runs[:-1]]).tolist()
    motion = Motions([{name: values[rows] for name, values in episode.items()}], signals, layout.fps).of_episode(0)
    return first_leap(joins, rows, motion, signals, layout) is not None


def _below(tracks: list[Track], rests: list[Flags], width: int, fps: float) -> list[float]:
    """Each channel gets its own speed, as channels differ in their units and their sensors."""
    noise = np.concatenate([_noise(track, is_idle, width) for track, is_idle in zip(tracks, rests, strict=True)])
    if not len(noise):
        return []
    noise[noise > LEAST_SHARE * max(track.ranges.max() for track in tracks)] = 0  # such as a gripper's command
    top = usual_top(np.concatenate([track.strides for track in tracks]))
    steps = np.maximum(HEADROOM * np.quantile(noise, NOISE_QUANTILE, axis=0), LEAST_SPEED * top)
    return [_rounded_up(step * fps) for step in steps.tolist()]


def _noise(track: Track, is_idle: Flags, width: int) -> Floats:
    """Return each channel's largest step in each stretch in which the robot rests, or 0 where that channel creeps."""
    is_resting = sliding_window_view(is_idle, width).all(axis=-1)
    largest = sliding_window_view(track.strides, width, axis=0).max(axis=-1)[is_resting]
    reach = np.ptp(sliding_window_view(track.values, width + 1, axis=0), axis=-1)[is_resting]
    return np.where(reach <= NOISE_REACH * largest, largest, 0)


def _rounded_up(speed: float) -> float:
    """Round up to two digits."""
    if not speed:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(speed)) - 1)
    return float(f"{math.ceil(speed / unit) * unit:.2g}")
