"""Judges cameras by their traces, for a build and for `episeal check --full` alike.

Give each record's episodes to a `CameraJudge`, and then all that was judged to `find_swaps`. The `report_` functions
turn the results into findings.
"""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from episeal.checks.pictures import PictureSample
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.measures import Measures
from episeal.model.trace import Trace
from episeal.statistics.arms import Arms
from episeal.statistics.delay import Delay, DelayEvidence, delay_evidence, estimate_delay
from episeal.statistics.motion import Motions, Signals
from episeal.statistics.stretches import CameraFaults, Stretch, camera_faults
from episeal.statistics.swaps import swapped_cameras

RESTING_IDLE_SHARE = 0.9
MOST_REPEATED_SHARE = 0.1
MOST_BLANK_SHARE = 0.5  # of dark frames. A camera with more has no view to compare
STRETCHES_NAMED = 10  # of one camera in one episode. The measures count all
OF_A_STRETCH = {
    "dark": (Code.BLACK, "is dark"),
    "frozen": (Code.FROZEN, "does not change"),
    "repeated": (Code.REPEATED, "repeats pictures"),
}


def without_excused(
    sample: PictureSample | BadInputError, measures: Measures | None, *, on_resting_arm: bool
) -> PictureSample | BadInputError:
    """Clear a sample's verdicts where its trace will tell better, or where a resting robot explains a still scene."""
    if isinstance(sample, BadInputError) or not (sample.is_black or sample.is_frozen):
        return sample
    if sample.trace is not None:
        return replace(sample, is_black=False, is_frozen=False)
    is_resting = measures is not None and (measures.idle_share or 0) >= RESTING_IDLE_SHARE
    return replace(sample, is_frozen=False) if is_resting or on_resting_arm else sample


def _share(faults: CameraFaults, kind: str, frames: int) -> float:
    return round(sum(stretch.frames for stretch in faults.stretches if stretch.kind == kind) / frames, 4)


class JudgedEpisode(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """One episode's cameras. `is_complete` means that each colour camera had a trace.

    `swapped` has the camera that each swapped one looks like. `find_swaps` fills it in from the `views`.
    """

    frames: int
    is_complete: bool
    faults: dict[str, CameraFaults]
    views: dict[str, bytes]
    swapped: dict[str, str] = {}

    def added_to(self, measures: Measures | None) -> Measures | None:
        """Return the measures with those of the cameras. The worst camera is unknown unless all were traced."""
        if not self.is_complete:
            return measures
        cameras = self.faults.values()
        return (measures or Measures())._replace(
            frozen_share=max(_share(faults, "frozen", self.frames) for faults in cameras),
            repeated_share=max(faults.repeated_share or 0.0 for faults in cameras),
            dark_share=max(_share(faults, "dark", self.frames) for faults in cameras),
            camera_swapped=bool(self.swapped),
        )


class CameraTiming(NamedTuple):
    """One camera over a whole record. Each figure is None where the data cannot tell."""

    delay: Delay | None = None
    true_fps: float | None = None


def _packed(sums: NDArray[np.int64]) -> bytes:
    np.savez_compressed(file := io.BytesIO(), sums=sums)
    return file.getvalue()


class JudgedRecord(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """The traced episodes of a record or a dataset by their numbers, and each traced camera's timing.

    `undecided` has the packed evidence of the cameras whose delay this record alone cannot tell.
    """

    fps: float
    episodes: dict[int, JudgedEpisode]
    timings: dict[str, CameraTiming]
    undecided: dict[str, bytes]

    def evidence(self, camera: str) -> DelayEvidence:
        return DelayEvidence(np.load(io.BytesIO(self.undecided[camera]), allow_pickle=False)["sums"])

    @property
    def late_cameras(self) -> dict[str, Delay]:
        delays = {camera: timing.delay for camera, timing in self.timings.items()}
        return {camera: delay for camera, delay in delays.items() if delay and delay.needs_mending(self.fps)}


class CameraJudge:
    """Takes the episodes of one record or dataset, one at a time. It keeps no trace."""

    def __init__(self, layout: Layout) -> None:
        self.signals = Signals.of(layout)
        self._fps = layout.fps
        self._arms = Arms(layout)
        self._cameras = {name for name, camera in layout.cameras.items() if not camera.is_depth}
        self._episodes: dict[int, JudgedEpisode] = {}
        self._evidence: dict[str, DelayEvidence] = defaultdict(DelayEvidence)

    def add(self, number: int, traces: Mapping[str, Trace], values: dict[str, NDArray[Any]]) -> None:
        """`values` are the episode's `signal_values`."""
        if not traces:
            return
        faults = {}
        with np.errstate(all="ignore"):  # values that are not finite have a finding of their own
            motions = Motions([values], self.signals, self._fps)
            state = motions.state.of_episode(0) if motions.state else None
            robot = state or (motions.action.of_episode(0) if motions.action else None)
            for camera, trace in sorted(traces.items()):
                faults[camera] = camera_faults(trace, robot, self._fps)
                self._evidence[camera] += delay_evidence(trace, state, self._fps)
        frames = len(next(iter(traces.values())))
        for camera in faults.keys() & self._arms.resting_cameras(values):
            if faults[camera].stretches == [Stretch("frozen", 0, frames - 1)]:
                faults[camera] = faults[camera]._replace(stretches=[])
        lit = [camera for camera, own in faults.items() if _share(own, "dark", frames) <= MOST_BLANK_SHARE]
        self._episodes[number] = JudgedEpisode(
            frames=frames,
            is_complete=self._cameras <= traces.keys(),
            faults=faults,
            views={camera: traces[camera].view for camera in lit} if len(lit) > 1 else {},
        )

    def finish(self) -> JudgedRecord:
        timings = {
            camera: CameraTiming(delay=estimate_delay(evidence, self._fps), true_fps=self._true_fps(camera))
            for camera, evidence in sorted(self._evidence.items())
        }
        undecided = {
            camera: _packed(evidence.sums)
            for camera, evidence in self._evidence.items()
            if timings[camera].delay is None and evidence.sums is not None
        }
        return JudgedRecord(fps=self._fps, episodes=self._episodes, timings=timings, undecided=undecided)

    def _true_fps(self, camera: str) -> float | None:
        frames = 0
        repeats = 0.0
        for episode in self._episodes.values():
            if camera in episode.faults and (share := episode.faults[camera].repeated_share) is not None:
                frames += episode.frames
                repeats += share * episode.frames
        return round(self._fps * (1 - repeats / frames), 1) if frames else None


def find_swaps(records: Sequence[JudgedRecord]) -> None:
    """Fill in each episode's `swapped`, against the episodes of all these records."""
    episodes = [episode for record in records for episode in record.episodes.values() if episode.views]
    for swap in swapped_cameras([episode.views for episode in episodes]):
        episodes[swap.place].swapped[swap.camera] = swap.looks_like


def report_episodes(judged: JudgedRecord, findings: Findings, record: str | None = None) -> None:
    """Report the stretches, repeats and swaps of each episode."""
    for number, episode in judged.episodes.items():
        for camera, faults in episode.faults.items():
            for stretch in sorted(sorted(faults.stretches, key=lambda stretch: -stretch.frames)[:STRETCHES_NAMED]):
                code, what = OF_A_STRETCH[stretch.kind]
                where = f" in frames {stretch.first} to {stretch.last}" if stretch.frames < episode.frames else ""
                frames = stretch.first, stretch.last
                findings.add(code, f"`{camera}` {what}{where}", record=record, episode=number, frames=frames)
            if (share := faults.repeated_share or 0) > MOST_REPEATED_SHARE:
                rate = f"{faults.true_rate(judged.fps):g} fps, not {judged.fps:g}"
                message = f"`{camera}` repeats {share:.0%} of its pictures, so it has about {rate}"
                findings.add(Code.REPEATED, message, record=record, episode=number)
        if episode.swapped:
            pairs = ", and ".join(f"`{camera}` looks like `{other}`" for camera, other in episode.swapped.items())
            findings.add(Code.CAMERA_SWAPPED, f"against the other episodes, {pairs}", record=record, episode=number)


def report_delay(
    camera: str,
    delay: Delay,
    findings: Findings,
    *,
    record: str | None = None,
    remedy: str | None = None,
    scope: str = "",
) -> None:
    side = "behind" if delay.seconds > 0 else "ahead of"
    amount = f"{abs(delay.seconds) * 1000:.0f} ms (± {delay.uncertainty * 1000:.0f} ms)"
    message = f"`{camera}` is {amount} {side} the robot's motion{scope}"
    findings.add(Code.CAMERA_DELAY, message, record=record, remedy=remedy)
