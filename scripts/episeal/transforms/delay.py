"""`delay`: gives each row the picture that is nearest to that much later, and cuts the rows that have none."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal import ops
from episeal.alignment import sampling
from episeal.model.codes import Code
from episeal.model.episode import AsRead, Episode, IdleCut, Recording, Window
from episeal.model.findings import BadInputError
from episeal.model.timing import SECOND, Times, Timing
from episeal.transforms.base import Transform
from episeal.transforms.idle import TIE
from episeal.transforms.rows import Cut, idle_rows_after, noting_cut


def frames_later(seconds: float, fps: float) -> int:
    """Return the nearest number of frames, or the lower one at a tie."""
    return math.ceil(seconds * fps - 0.5 - TIE)


class _Choice(NamedTuple):
    """A camera's picture for each of the reader's rows. Only those with `has_picture` may be released.

    `places` count the reader's rows, or with `in_stream` the samples of the timed `stream`. `ages` say how far each
    sample is from the time that was wanted.
    """

    places: NDArray[np.intp]
    has_picture: NDArray[np.bool_]
    is_moved: bool
    stream: int | None = None
    in_stream: bool = False
    ages: Times | None = None


def _by_rate(frames: int, shift: int) -> _Choice:
    wanted = np.arange(frames) + shift
    places = wanted.clip(0, frames - 1)
    return _Choice(places, has_picture=places == wanted, is_moved=shift != 0)


def _by_stamps(timing: Timing, column: str, seconds: float, *, is_window: bool) -> _Choice:
    """Choose among the episode's own samples. A window has each of them in one row."""
    number = next(number for number, stream in enumerate(timing.streams) if f"/{stream.feature}" == column)
    stream, used = timing.streams[number], timing.used[:, number]
    lead = next((number for number, stream in enumerate(timing.streams) if stream.is_camera), None)
    wanted = (timing.ticks if lead is None else timing.used[:, lead]) + round(seconds * SECOND)
    times, first = used, 0
    if not is_window:
        first = int(stream.times.searchsorted(min(timing.span.start, used[0])))
        times = stream.times[first : stream.times.searchsorted(max(timing.span.end, used[-1]), "right")]
    places = sampling.nearest(times, wanted)
    ages = np.abs(times[places] - wanted)
    half_period = int(np.median(np.diff(times))) // 2 if len(times) > 1 else 0
    has_picture = (ages <= stream.max_age * SECOND) & (wanted > times[0] - half_period)
    if not stream.until_end:
        has_picture &= wanted <= times[-1] + half_period
    is_moved = bool((times[places] != used).any())
    return _Choice(places + first, has_picture, is_moved, stream=number, in_stream=not is_window, ages=ages)


class Delay(Cut[ops.Delay]):
    """Pictures are chosen from the reader's episode, since its source may have more of them than there are rows."""

    def describe(self, recording: Recording) -> Recording:
        return replace(recording, statistics=None)

    def apply(self, episode: Episode) -> Episode:
        read = episode.as_read
        assert read
        choices = {name: self._choice(read, name) for name in self.op.seconds}
        kept = self._rows_with_pictures(episode, choices)
        result = self._without_other_rows(episode, kept)
        for name, choice in choices.items():
            seconds = self.op.seconds[name]
            if choice.is_moved:
                result = self._with_pictures(result, read, name, choice, kept)
                self.findings.add(Code.DELAYED, f"each row has the picture of `{name}` from {seconds:g} s later")
            else:
                message = f"`delay` of {seconds:g} s does nothing for `{name}`, as a row's own picture is the nearest"
                self.findings.add(Code.SETTING_UNUSED, message, episode=episode.number if episode.timing else None)
        return result

    def _choice(self, read: AsRead, name: str) -> _Choice:
        column, seconds = self.op.columns[name], self.op.seconds[name]
        if timing := read.episode.timing:
            return _by_stamps(timing, column, seconds, is_window=column in read.episode.windows)
        return _by_rate(read.episode.frames, frames_later(seconds, read.recording.layout.fps))

    def _rows_with_pictures(self, episode: Episode, choices: dict[str, _Choice]) -> range:
        has_pictures = {name: choice.has_picture[episode.source_rows] for name, choice in choices.items()}
        rows = np.flatnonzero(np.all(list(has_pictures.values()), axis=0))
        kept = range(rows[0], rows[-1] + 1) if len(rows) else range(0)
        for name, has_picture in has_pictures.items():
            if len(lacking := np.flatnonzero(~has_picture[kept.start : kept.stop])):
                message = f"with its `delay`, `{name}` has no picture within `max_age` for row {kept[lacking[0]]}"
                raise BadInputError(Code.TIME_STALE, message)
        return kept

    def _without_other_rows(self, episode: Episode, kept: range) -> Episode:
        idle_rows = 0
        if kept and self.op.idle:
            idle_rows = idle_rows_after(episode, kept, self.op.idle, self.before.layout.fps)
            rows = episode.source_rows
            cut = IdleCut(int(rows[kept[0]]), int(rows[kept[-1]]), idle_rows)
            episode = replace(episode, idle_cuts=episode.idle_cuts | {"delay": cut})
        return self.cut(noting_cut(episode, kept, "delay"), kept, "the recipe's `delay`", idle_rows)

    def _with_pictures(self, episode: Episode, read: AsRead, name: str, choice: _Choice, kept: range) -> Episode:
        """`episode` has only the `kept` rows by now."""
        episode = replace(episode, timing=_with_stamps(episode, choice))
        shifts = choice.places[episode.source_rows] - episode.source_rows
        if (window := episode.windows.get(name)) and (shifts == shifts[0]).all():
            window = window._replace(start=window.start + int(shifts[0]), fills_file=False, delay=int(shifts[0]))
            return replace(episode, videos=episode.videos | {name: window})
        again = read.name(self._read_again(read, self.op.columns[name], choice))
        if name in again.videos:
            return replace(episode, videos=episode.videos | {name: self.stream(again, name, list(kept))})
        return episode.with_column(name, again.rows[name].slice(kept.start, len(kept)))

    def _read_again(self, read: AsRead, column: str, choice: _Choice) -> Episode:
        """Return the reader's episode with the chosen pictures in that column."""
        episode, rows = read.episode, choice.places
        if choice.in_stream:
            take = episode.timing.take if episode.timing else None
            assert take
            taken = take(column.removeprefix("/"), choice.places)
            if isinstance(taken, pa.Array):
                return episode.with_column(column, taken)
            episode = replace(episode, videos=episode.videos | {column: taken})
            if not isinstance(taken, Window):
                return episode
            rows = np.arange(episode.frames)
        if column not in episode.videos:
            return episode.with_column(column, episode.rows[column].take(rows))
        stream = Transform(self.op, read.recording, self.findings).stream(episode, column, rows.tolist())
        return replace(episode, videos=episode.videos | {column: stream})


def _with_stamps(episode: Episode, choice: _Choice) -> Timing | None:
    """Return the episode's timing, which now names the chosen samples."""
    timing, number = episode.timing, choice.stream
    if timing is None or number is None or choice.ages is None:
        return timing
    stream, rows = timing.streams[number], episode.source_rows
    used, uses = timing.used.copy(), list(timing.uses)
    used[:, number] = (stream.times if choice.in_stream else timing.used[:, number])[choice.places]
    uses[number] = sampling.use_of(stream, stream.times.searchsorted(used[rows, number]), choice.ages[rows])
    return timing._replace(used=used, uses=uses)
