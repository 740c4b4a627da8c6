"""Pairs an episode's streams by their times, as a bag's are."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.alignment import clocks
from episeal.alignment.sampling import Positions
from episeal.formats.folders import stamps
from episeal.formats.folders.samples import Taken
from episeal.formats.folders.streams import RESTORE_OR_SKIP, OpenStream
from episeal.formats.step_values import Steps
from episeal.model.codes import Code
from episeal.model.episode import PictureStream
from episeal.model.findings import BadInputError, Findings, MissingSettingError, counted
from episeal.model.timing import SECOND, TimedStream, Times
from episeal.recipe.files import listed
from episeal.recipe.reading import DescribedSettings

RUNNING_CLOCK = SECOND  # a clock that starts later than this was not reset for the episode


class TimedSamples(NamedTuple):
    """A stream in time order. `order` has the position in its file of each sample of `timed`."""

    source: OpenStream
    timed: TimedStream
    order: Positions
    times_in_file: Times

    def steps(self, *, is_differences: bool = False) -> Steps:
        source, samples = self.source, self.source.samples
        origin = " ".join([Path(source.part.file or source.part.array).stem, *listed(source.part.field)])

        def values(positions: range) -> NDArray[Any]:
            return np.stack(list(samples.again(self.order[positions].tolist())))

        return Steps(self.timed, source.feature_name, samples.feature, origin, values, is_differences)

    def take(self, positions: Positions) -> Taken:
        taken = self.source.samples.take(self.order[positions].tolist())
        if isinstance(taken, PictureStream):
            selection = {"samples": taken.selection, "times": self.timed.times[positions].tolist()}
            return taken._replace(selection=selection)
        return taken


def timed_samples(stream: OpenStream, fps: float, max_age: float | None, findings: Findings) -> TimedSamples:
    """`max_age` is the source's. A stream without `time` runs at `fps`."""
    part, is_camera = stream.part, stream.samples.feature.is_camera
    max_age = part.max_age or max_age
    if stream.stamps is None:
        times = stamps.at_rate(len(stream.samples), _rate_of(stream, fps))
    else:
        times = stream.stamps
        unit = part.time.unit if part.time else None
        stamps.check_times(times, unit, fps, stream.stamps_file, is_camera=is_camera, is_held=bool(max_age))
    order = clocks.in_order(times, times, stream.label, clocks.OF_FILES, findings)
    timed = TimedStream(
        name=stream.name,
        feature=stream.name,
        topic=part.file or part.array,
        clock="rate" if stream.stamps is None else "stamps",
        times=times[order],
        max_age=max_age or clocks.usual_max_age(times[order]),
        is_camera=is_camera,
        until_end=part.until_end,
    )
    return TimedSamples(stream, timed, order, times)


def timed_streams(
    streams: list[OpenStream],
    fps: float,
    findings: Findings,
    *,
    max_age: float | None,
    spare_frames: int = 0,
    beside: Sequence[TimedStream] = (),
) -> list[TimedSamples]:
    """Put streams on one clock, which those of a bag `beside` them share."""
    timed = [timed_samples(stream, fps, max_age, findings) for stream in streams]
    stamped = [own.timed for own in timed if own.source.stamps is not None]
    check_clocks(streams, [*beside, *stamped], fps, spare_frames)
    return timed


def refuse_idle_sampling_keys(settings: DescribedSettings) -> None:
    if not settings.is_timed and (keys := settings.sampling_keys):
        raise MissingSettingError(f"`{min(keys)}` does nothing, as no feature has a `time`", remedy="Remove it.")


def _rate_of(stream: OpenStream, fps: float) -> float:
    return stream.part.time.rate if stream.part.time and stream.part.time.rate else fps


def check_clocks(streams: list[OpenStream], others: Sequence[TimedStream], fps: float, spare_frames: int) -> None:
    """Streams without stamps start at 0, so all others must too, and they must all last as long as each other.

    `others` are the episode's streams that have stamps.
    """
    counted_from_0 = [stream for stream in streams if stream.stamps is None]
    if not counted_from_0:
        return
    if on_clocks := [other for other in others if abs(int(other.times[0])) > RUNNING_CLOCK]:
        raise MissingSettingError(
            f"{counted_from_0[0].label} has no stamps and would start at 0 s, "
            f"but {on_clocks[0].label} starts at {on_clocks[0].times[0] / SECOND:,.3f} s",
            remedy="Give it a `time` with its stamps. If it has one sample for each of another stream's, use those.",
        )

    def seconds(stream: OpenStream) -> float:
        return len(stream.samples) / _rate_of(stream, fps)

    def told(stream: OpenStream) -> str:
        at_rate = f"{counted(len(stream.samples), 'sample')} at {_rate_of(stream, fps):g} a second"
        return f"{stream.label} lasts {seconds(stream):.3f} s, with {at_rate}"

    for shorter in counted_from_0:
        for longer in counted_from_0:
            period = 1 / min(_rate_of(shorter, fps), _rate_of(longer, fps))
            if round((seconds(longer) - seconds(shorter) - spare_frames / fps) / period, 6) >= 1:
                remedy = f"Check each `rate`, and `fps`. {RESTORE_OR_SKIP} If some only stop later, set `spare_frames`."
                raise BadInputError(
                    Code.ROWS_LENGTH, f"{told(shorter)}, and {told(longer)}", shorter.samples.file, remedy
                )


class SamplesByTime:
    """Finds samples again by their stamps, for the proof. The rows were taken by their places in time order."""

    def __init__(self, streams: list[TimedSamples]) -> None:
        self._samples = {stream.timed.name: stream.source.samples for stream in streams}
        self._positions = {
            stream.timed.name: {time: position for position, time in enumerate(stream.times_in_file.tolist())}
            for stream in streams
        }

    def row(self, feature: str, times: list[int]) -> NDArray[Any]:
        return next(self.images(feature, times))

    def images(self, camera: str, times: list[int]) -> Iterator[NDArray[Any]]:
        return self._samples[camera].again([self._positions[camera][time] for time in times])
