"""Finds a recording that has the same channels in two units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.formulas import reference_to
from episeal.statistics.exact import Summary
from episeal.statistics.motion import Motions, tracking
from episeal.statistics.units import (
    DEGREES,
    changes_of_unit,
    factors_between,
    have_other_unit,
    measured_ratios,
    summary_of,
    times,
)

SIZE_SLACK = 0.25  # of the factor, between a command and the state that follows it


class Mismatch(NamedTuple):
    """`of_episode` is false if it is about the whole recording."""

    code: Code
    message: str
    remedy: str
    of_episode: bool = True


class UnitCheck:
    """Compares each episode's action with its state, and its motion with that of the first episode."""

    def __init__(self, recording: Recording) -> None:
        self._layout = recording.layout
        self._is_one_robot = "robots" not in recording.documents
        self._first: dict[str, tuple[int, Summary]] = {}

    def mismatches(self, numbers: list[int], motions: Motions) -> Iterator[tuple[int, Mismatch]]:
        """Yield each with its episode's place. The first call must start with the recording's first episode."""
        signals = motions.signals
        for place, scaled in in_degrees(motions).items():
            other = signals.state if scaled == signals.action else signals.action
            line = recipe_line("derive", {scaled: f"radians({reference_to(scaled)})"})
            remedy = f"If all its channels are angles, convert it in the source with {line}."
            message = f"`{scaled}` seems to be in degrees, and `{other}` in radians"
            yield place, Mismatch(Code.MIXED_UNITS, message, remedy, of_episode=False)
        for name, track in ((signals.state, motions.state), (signals.action, motions.action)):
            if not (name and track):
                continue
            for place, row in changes_of_unit(track.recorded, self._layout.features[name].channel_names).items():
                message = f"`{name}` seems to change its unit at row {row}, such as from radians to degrees"
                yield place, Mismatch(Code.MIXED_MEANING, message, "Leave the episode out with `on_error: skip`.")
            if self._is_one_robot:
                yield from self._compare(numbers, name, summary_of(track))

    def _compare(self, numbers: list[int], name: str, summaries: Summary) -> Iterator[tuple[int, Mismatch]]:
        first, theirs = self._first.setdefault(name, (numbers[0], _at(summaries, 0)))
        channels = self._layout.features[name].channel_names
        remedy = "List the source twice, each with its own `name` and `episodes`, and convert one with `derive`."
        are_larger = have_other_unit(theirs, summaries, channels)
        are_smaller = have_other_unit(summaries, theirs, channels)
        for how, differs in (("larger", are_larger), ("smaller", are_smaller)):
            for place in np.flatnonzero(differs).tolist():
                own = _at(summaries, place)
                small, large = (theirs, own) if how == "larger" else (own, theirs)
                ratios = measured_ratios(small, large, factors_between(small, large, channels))
                message = f"`{name}` seems to have another unit: it is {times(ratios)} {how} than in episode {first}"
                yield place, Mismatch(Code.MIXED_MEANING, message, remedy)


def _at(summaries: Summary, place: int) -> Summary:
    return {key: values[place] for key, values in summaries.items()}


def in_degrees(motions: Motions) -> dict[int, str]:
    """Name the action or the state of each episode whose state follows its action once that one is in radians."""
    found: dict[int, str] = {}
    for places, actions, states in motions.paired:
        action_sizes, state_sizes = (np.hypot(side.mean(axis=1), side.std(axis=1)) for side in (actions, states))
        for name, large, small, sizes, expected in (
            (motions.signals.action, actions, states, action_sizes, DEGREES * state_sizes),
            (motions.signals.state, states, actions, state_sizes, DEGREES * action_sizes),
        ):
            is_scaled = np.abs(sizes - expected) < SIZE_SLACK * expected
            for one in np.flatnonzero(is_scaled.sum(axis=1) >= min(2, is_scaled.shape[1])):
                converted = large[one][None, :, is_scaled[one]] / DEGREES
                errors, _ = tracking(converted, small[one][None, :, is_scaled[one]], motions.fps)
                if name and not np.isnan(errors[0]):
                    found.setdefault(places[one], name)
    return found
