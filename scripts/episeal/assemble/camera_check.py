"""Judges a dataset's cameras for `episeal check`, as a build judges those of its records."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from episeal.checks.cameras import CameraJudge, CameraTiming, find_swaps, report_delay, report_episodes, without_excused
from episeal.checks.pictures import Pictures, PictureSample, report_sample
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.manifest import Manifest
from episeal.model.measures import Measures
from episeal.model.recipe_lines import recipe_line
from episeal.model.trace import Trace
from episeal.statistics.arms import Arms
from episeal.statistics.motion import Signals, signal_values
from episeal.work.contract import CameraFigures


@dataclass
class _Waiting:
    """An episode with cameras that are still being decoded."""

    values: dict[str, NDArray[Any]]
    cameras_left: int
    traces: dict[str, Trace] = field(default_factory=dict)


class CameraCheck:
    """The episodes of a release are timed by their records, since each may come from another rig."""

    def __init__(self, layout: Layout, manifest: Manifest | None, findings: Findings, *, full: bool) -> None:
        self._cameras = len(layout.cameras) if full else 0
        self._signals = Signals.of(layout)
        self._arms = Arms(layout)
        self._resting: dict[int, list[str]] = {}
        self._shipped = manifest.episodes if manifest else []
        self._findings = findings
        self._judges: dict[str | None, CameraJudge] = defaultdict(lambda: CameraJudge(layout))
        self._waiting: dict[int, _Waiting] = {}
        self._odd_samples: list[tuple[int, str, str | None, PictureSample]] = []

    def add(self, episode: Episode) -> None:
        if self._arms.have_cameras:
            self._resting[episode.number] = self._arms.resting_cameras(signal_values(episode, self._signals))
        if self._cameras:
            self._waiting[episode.number] = _Waiting(signal_values(episode, self._signals), self._cameras)

    def add_outcome(self, pictures: Pictures, outcome: PictureSample | BadInputError) -> None:
        number = pictures.episode
        if isinstance(outcome, BadInputError):
            pictures.report(outcome, self._findings)
        elif outcome.is_black or outcome.is_frozen:  # the episode's measures may excuse it, and come later
            self._odd_samples.append((number, pictures.camera, pictures.file, outcome))
        if (waiting := self._waiting.get(number)) is None:
            return
        if isinstance(outcome, PictureSample) and outcome.trace is not None:
            waiting.traces[pictures.camera] = outcome.trace
        waiting.cameras_left -= 1
        if not waiting.cameras_left:
            record = self._shipped[number].record if number < len(self._shipped) else None
            self._judges[record].add(number, waiting.traces, waiting.values)
            del self._waiting[number]

    def finish(self, measures: dict[int, Measures]) -> list[CameraFigures]:
        """Report the findings, add the cameras' measures to these, and return each camera's timing."""
        for number, camera, file, sample in self._odd_samples:
            rests = camera in self._resting.get(number, ())
            judged_sample = without_excused(sample, measures.get(number), on_resting_arm=rests)
            report_sample(judged_sample, self._findings, episode=number, camera=camera, file=file)
        records = {record: judge.finish() for record, judge in self._judges.items()}
        find_swaps(list(records.values()))
        figures = []
        for record, judged in records.items():
            report_episodes(judged, self._findings)
            for number, episode in judged.episodes.items():
                measures[number] = episode.added_to(measures[number]) or measures[number]
            for camera, delay in judged.late_cameras.items():
                line = recipe_line("delay", {camera: float(delay.seconds)})
                remedy = None if record else f"To mend it, build this dataset with {line} in its source."
                report_delay(camera, delay, self._findings, record=record, remedy=remedy)
            figures += [figures_of(record, camera, timing) for camera, timing in judged.timings.items()]
        return figures


def figures_of(record: str | None, camera: str, timing: CameraTiming) -> CameraFigures:
    delay = timing.delay
    return CameraFigures(
        record=record,
        camera=camera,
        delay_ms=round(1000 * delay.seconds) if delay else None,
        uncertainty_ms=round(1000 * delay.uncertainty) if delay else None,
        true_fps=timing.true_fps,
    )
