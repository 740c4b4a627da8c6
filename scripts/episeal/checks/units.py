"""Finds a recording that has the same channels in two units."""

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import Findings
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.formulas import reference_to
from episeal.statistics.exact import Summary
from episeal.statistics.motion import Motion, tracking
from episeal.statistics.units import (
    DEGREES,
    change_of_unit,
    factors_between,
    has_other_unit,
    measured_ratios,
    sizes_of,
    summary_of,
    times,
)

SIZE_SLACK = 0.25  # of the factor, between a command and the state that follows it


class UnitCheck:
    """Compares each episode's action with its state, and its motion with that of the first episode."""

    def __init__(self, recording: Recording, findings: Findings) -> None:
        self._layout, self._findings = recording.layout, findings
        self._is_one_robot = "robots" not in recording.documents
        self._first: dict[str, tuple[int, Summary]] = {}

    def add(self, number: int, motion: Motion) -> None:
        if name := in_degrees(motion):
            other = motion.signals.state if name == motion.signals.action else motion.signals.action
            line = recipe_line("derive", {name: f"radians({reference_to(name)})"})
            remedy = f"If all its channels are angles, convert it in the source with {line}."
            message = f"`{name}` seems to be in degrees, and `{other}` in radians"
            self._findings.add(Code.MIXED_UNITS, message, remedy=remedy)
        for name, track in ((motion.signals.state, motion.state), (motion.signals.action, motion.action)):
            if name and track and (row := change_of_unit(track.recorded, self._layout.features[name].channel_names)):
                message = f"`{name}` seems to change its unit at row {row}, such as from radians to degrees"
                remedy = "Leave the episode out with `on_error: skip`."
                self._findings.add(Code.MIXED_MEANING, message, episode=number, remedy=remedy)
            if self._is_one_robot and track and name:
                self._compare(number, name, summary_of(track.values))

    def _compare(self, number: int, name: str, own: Summary) -> None:
        first, theirs = self._first.setdefault(name, (number, own))
        channels = self._layout.features[name].channel_names
        for small, large, how in ((theirs, own, "larger"), (own, theirs, "smaller")):
            if has_other_unit(small, large, channels):
                ratios = measured_ratios(small, large, factors_between(small, large, channels))
                message = f"`{name}` seems to have another unit: it is {times(ratios)} {how} than in episode {first}"
                remedy = (
                    "List the source twice, each with its own `name` and `episodes`, and convert one with `derive`."
                )
                self._findings.add(Code.MIXED_MEANING, message, episode=number, remedy=remedy)


def in_degrees(motion: Motion) -> str | None:
    """Return the action or the state, if the state follows the action once that one is converted to radians."""
    if not motion.paired:
        return None
    actions, states = motion.paired
    for name, large, small in ((motion.signals.action, actions, states), (motion.signals.state, states, actions)):
        expected = DEGREES * sizes_of(summary_of(small))
        is_scaled = np.abs(sizes_of(summary_of(large)) - expected) < SIZE_SLACK * expected
        is_enough = is_scaled.sum() >= min(2, len(is_scaled))
        if is_enough and tracking(large[:, is_scaled] / DEGREES, small[:, is_scaled], motion.fps):
            return name
    return None
