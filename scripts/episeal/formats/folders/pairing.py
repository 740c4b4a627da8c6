"""Makes an episode's rows from its streams: by position, or by their times as a bag's are."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.alignment import clocks
from episeal.alignment.sampling import Positions
from episeal.formats.folders import stamps
from episeal.formats.folders.samples import Numbers, Taken, Video
from episeal.formats.folders.streams import RESTORE_OR_SKIP, OpenStream
from episeal.formats.step_values import Steps
from episeal.model.codes import Code
from episeal.model.episode import PictureStream, Reread
from episeal.model.findings import BadInputError, Findings, MissingSettingError, counted, some
from episeal.model.timing import SECOND, TimedStream, Times
from episeal.recipe.files import listed
from episeal.recipe.reading import DescribedSettings

RUNNING_CLOCK = SECOND  # a clock that starts later than this was not reset for the episode


def common_length(streams: list[OpenStream], fps: float, spare_frames: int, episode: int, findings: Findings) -> int:
    """Return the rows of streams that pair by position."""
    shortest = min(streams, key=lambda stream: len(stream.samples))
    longest = max(streams, key=lambda stream: len(stream.samples))
    rows = len(shortest.samples)
    spare = len(longest.samples) - rows
    _refuse_lost_start(streams, longest, fps)
    if spare > spare_frames:
        message = f"{shortest.label} has {counted(rows, 'sample')}, and {longest.label} has {rows + spare:,}"
        remedy = (
            f"{RESTORE_OR_SKIP} If the streams run at different rates, give them a `time`. "
            f"If they start together and some only stop later, set the source's `spare_frames: {spare}`."
        )
        raise BadInputError(Code.ROWS_LENGTH, message, shortest.samples.file, remedy)
    if spare:
        longer = [stream.label for stream in streams if len(stream.samples) > rows]
        message = f"up to {counted(spare, 'sample')} at the end of {some(longer)} had no row"
        findings.add(Code.SPARE_FRAMES, message, episode=episode)
    return rows


def _refuse_lost_start(streams: list[OpenStream], longest: OpenStream, fps: float) -> None:
    """A series may be short because its first files are lost. Cutting the others' ends would shift every row."""
    rows = len(longest.samples)
    whole = [own.first_number for own in streams if len(own.samples) == rows and own.first_number is not None]
    for stream in streams:
        lacking, first = rows - len(stream.samples), stream.first_number
        if first is not None and any(0 < first - start <= lacking for start in whole or (0, 1)):
            message = (
                f"{stream.label} has {counted(len(stream.samples), 'sample')}, and {longest.label} has {rows:,}. "
                f"Its first file has the number {first}, so its start may be lost"
            )
            remedy = (
                f"{RESTORE_OR_SKIP} If that file does belong to the first row, say so with the feature's "
                f"`time: {{rate: {fps:g}}}`, and allow the difference with the source's `spare_frames`."
            )
            raise BadInputError(Code.ROWS_LENGTH, message, stream.samples.file, remedy)


def require_alike(streams: list[OpenStream], usual: list[OpenStream]) -> None:
    """The episodes of one file must have the same features as its first."""
    own = {stream.name: stream for stream in streams}
    if uneven := own.keys() ^ {stream.name for stream in usual}:
        message = f"only some of the file's episodes have `{min(uneven)}`"
        raise BadInputError(Code.FEATURE_MISSING, message, remedy=RESTORE_OR_SKIP)
    for first in usual:
        samples, expected = own[first.name].samples, first.samples.feature
        if (found := samples.feature) != expected:
            forms = [f"{form.dtype} {form.shape} {some(form.listed_names)}".strip() for form in (found, expected)]
            message = f"{own[first.name].label} is {forms[0]}, and in an earlier episode it is {forms[1]}"
            raise BadInputError(Code.FEATURE_CONFLICT, message, samples.file, RESTORE_OR_SKIP)


def reread_by_position(streams: list[OpenStream], rows: int | None = None) -> Reread:
    """`rows` is the episode's length, where these streams do not set it."""
    rows = rows or min(len(stream.samples) for stream in streams)

    def picture(stream: OpenStream, row: int) -> NDArray[Any]:
        return next(stream.samples.again([row % rows]))

    ends = {}
    videos = {}
    pictures: dict[str, Any] = {}
    for stream in streams:
        column, samples = f"/{stream.name}", stream.samples
        if isinstance(samples, Video):
            videos[column] = (samples.file, 0)
        if samples.feature.dtype == "video":
            pictures[column] = partial(picture, stream)
        elif isinstance(samples, Numbers) and samples.feature.is_numeric:
            ends[column] = np.stack(list(samples.again([0, rows - 1])))
    return Reread(rows, ends, videos, pictures)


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
