"""Stops where sampling would lose or repeat samples that each stand for one step: differences, rewards and events."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.alignment.sampling import Positions
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import DIFFERENCE, VELOCITY, Feature, Role, role_of
from episeal.model.recipe_lines import recipe_line
from episeal.model.timing import SECOND, Span, TimedStream
from episeal.statistics.motion import GRIPPER

SLACK = 0.05  # of a rate, or of a sum of rewards
PAUSE = 5  # times the usual gap between samples


class Steps(NamedTuple):
    """A stream of the feature `name`. `origin` has the words of its topic or file, and of its field.

    `values` returns the samples at some places in the stream's times. With `is_differences`, its layout says so.
    """

    stream: TimedStream
    name: str
    feature: Feature
    origin: str
    values: Callable[[range], NDArray[Any]]
    is_differences: bool = False


def _rate(stream: TimedStream) -> float:
    gaps = np.diff(stream.times) / SECOND
    if not len(gaps):
        return 0
    rate = float(1 / gaps[gaps <= PAUSE * np.quantile(gaps, 0.75)].mean())
    return round(rate) if math.isclose(rate, round(rate), rel_tol=0.01) else round(rate, 2)


def _holds_differences(steps: Steps) -> bool:
    if steps.is_differences:
        return True
    if steps.name.startswith("observation") or role_of(steps.name, steps.feature, None) is not Role.MEASUREMENT:
        return False
    labels = (f"{steps.name} {steps.origin} {channel}" for channel in steps.feature.channel_names)
    return any(DIFFERENCE.search(label) and not (VELOCITY.search(label) or GRIPPER.search(label)) for label in labels)


def _loses_a_pulse(values: NDArray[np.float64], taken: Positions) -> bool:
    """Whether no row takes any sample of a run in which the value is set."""
    is_set = values != 0
    runs = np.cumsum(np.diff(is_set, prepend=False))
    return not np.isin(runs[is_set], runs[taken]).all()


def _changes_the_sum(values: NDArray[np.float64], taken: Positions) -> bool:
    values = values[: taken[-1] + 1]
    return bool(abs(values[taken].sum() - values.sum()) > SLACK * np.abs(values).sum())


class StepValues:
    def __init__(self, streams: list[Steps], fps: float, findings: Findings) -> None:
        self._streams = streams
        self._fps = fps
        self._findings = findings
        self._camera_rate = next((_rate(steps.stream) for steps in streams if steps.stream.is_camera), math.inf)

    def _outruns_camera(self, rate: float) -> bool:
        """Rows take their samples at the first camera's images, so no `fps` gives them more than it has."""
        return self._camera_rate < (1 - SLACK) * rate

    def _remedy(self, rate: float, otherwise: str) -> str:
        if self._outruns_camera(rate):
            return f"Rows follow the first camera, which has only {self._camera_rate:g} images a second. {otherwise}"
        if not rate or math.isclose(rate, self._fps, rel_tol=SLACK):
            return otherwise
        return (
            f"Sample at the stream's rate, with the source's {recipe_line('fps', rate)}. "
            "The dataset's `fps` can then change the rate, as it knows such values."
        )

    def check_differences(self) -> None:
        for stream in (steps.stream for steps in self._streams if _holds_differences(steps)):
            rate = _rate(stream)
            if math.isclose(rate, self._fps, rel_tol=SLACK) and not self._outruns_camera(rate):
                continue
            message = (
                f"{stream.label} holds differences, as its names or its layout say. It has {rate:g} samples a second, "
                f"and the rows at {self._fps:g} fps would not take each of them once"
            )
            otherwise = "Remove the feature, and make it from the robot's pose with `next` in the dataset's `derive`."
            self._findings.add(Code.TIME_DIFFERENCES, message, remedy=self._remedy(rate, otherwise))

    def check_outcomes(self, positions: dict[str, Positions], span: Span, episode: int) -> None:
        for steps in self._streams:
            role = role_of(steps.name, steps.feature, None)
            if role not in (Role.REWARD, Role.EVENT, Role.END) or not steps.feature.is_numeric:
                continue
            stream, used = steps.stream, positions[steps.stream.name]
            stop = max(stream.times.searchsorted(span.end, "right"), used[-1] + 1)
            samples = steps.values(range(used[0], stop))
            channels = samples.reshape(len(samples), -1).astype(float).T
            taken = used - used[0]
            if any(_loses_a_pulse(values, taken) for values in channels):
                cause = "is set in samples that no row takes"
            elif role is Role.REWARD and any(_changes_the_sum(values, taken) for values in channels):
                cause = "has another sum in the rows than in its samples"
            else:
                continue
            remedy = self._remedy(_rate(stream), Code.BAG_OUTCOME.remedy)
            self._findings.add(Code.BAG_OUTCOME, f"{stream.label} {cause}", episode=episode, remedy=remedy)
