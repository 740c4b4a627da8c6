"""Proves that each row uses the samples that the alignment rule selects, and holds those samples' values.

It shares no code with `episeal.alignment`. That package searches for samples; this module checks each chosen sample
against its neighbours.
"""

import bisect
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Window
from episeal.model.layout import TASK_COLUMN, Layout
from episeal.model.subtasks import Subtasks
from episeal.model.timing import NEVER, SECOND, TASK_GRACE, TimedStream, Times, Timing


def _is_in_step(stream: TimedStream, wanted: Times) -> bool:
    """Whether each wanted time has a sample within the stream's leeway."""
    times, leeway = stream.times, stream.leeway
    return bool(leeway and (times.searchsorted(wanted - leeway) < times.searchsorted(wanted + leeway, "right")).all())


def _obeys_rule(stream: TimedStream, named: Times, wanted: Times, earliest: int) -> bool:
    times = stream.times[bisect.bisect_left(stream.times, earliest) :]
    place = np.searchsorted(times, named)
    if (place == len(times)).any() or (times[place] != named).any():
        return False
    before = np.where(place > 0, times[place - 1], -NEVER)
    after = np.where(place + 1 < len(times), times[(place + 1) % len(times)], NEVER)
    distance = np.abs(wanted - named)
    if stream.is_camera:
        is_right = (np.abs(wanted - before) > distance) & (np.abs(after - wanted) >= distance)
    elif _is_in_step(stream, wanted):
        is_right = distance <= np.minimum(np.abs(wanted - before), np.abs(after - wanted))
    else:
        is_right = (named <= wanted) & (wanted < after)
    return bool(is_right.all() and distance.max() <= stream.max_age * SECOND)


def _has_right_ticks(timing: Timing, fps: float) -> bool:
    start, end, ticks = timing.cover.start, timing.cover.end, timing.ticks
    is_even = np.abs(ticks - start - np.arange(len(ticks)) / fps * SECOND).max() <= 1
    return bool(is_even and ticks[-1] <= end <= start + len(ticks) * SECOND / Fraction(fps) + 1)


def _covers_all_it_can(timing: Timing) -> bool:
    """Rows may start after the span only where some stream starts in it, and likewise at the end."""
    starts, ends = {timing.span.start}, {timing.span.end}
    for times in (stream.times for stream in timing.streams):
        for side in (bisect.bisect_left, bisect.bisect_right):
            first = side(times, timing.span.start)
            starts.update(times[first : first + 1].tolist())
        ends.update(times[: bisect.bisect_right(times, timing.span.end)][-1:].tolist())
    return timing.cover.start in starts and timing.cover.end in ends


def _has_right_tasks(tasks: list[str], moments: Times, times: Times, texts: list[str]) -> bool:
    """A row has the latest task, or the first if there is none yet. One that comes just after the start counts."""
    if times[0] > moments[-1]:
        return not set(tasks[1:]) - {tasks[0]}
    settled = min(int(moments[0]) + TASK_GRACE, int(moments[-1]))
    latest = (bisect.bisect_right(times, max(moment, settled)) - 1 for moment in moments.tolist())
    return tasks == [texts[max(place, 0)] for place in latest]


def _has_right_subtasks(subtasks: Subtasks, moments: Times, times: Times, texts: list[str], since: int) -> bool:
    """A row has the latest text, unless that was sent before `since`."""
    starts, found = dict(subtasks), None
    for row, moment in enumerate(moments.tolist()):
        found = starts.get(row, found)
        place = bisect.bisect_right(times, moment) - 1
        if found != (texts[place] if place >= 0 and times[place] >= since else None):
            return False
    return True


def _follows_simulation(stream: TimedStream, simulation: tuple[Times, Times] | None) -> bool:
    """A sample's simulated time lies between the ticks that were received before and after it."""
    if stream.wall_times is None or simulation is None:
        return stream.wall_times is None
    received, ticks = simulation
    bounds = np.concatenate([[-NEVER], ticks, [NEVER]])
    after = np.searchsorted(received, stream.wall_times, "right")
    return bool(((bounds[after] <= stream.times) & (stream.times <= bounds[after + 1])).all())


def misaligned(episode: Episode, layout: Layout) -> Iterator[str]:
    """Yield what is misaligned in a reader's episode. expected_pictures.py covers its videos' images."""
    if (timing := episode.timing) is None:
        return
    if not _has_right_ticks(timing, layout.fps) or len(timing.ticks) != episode.frames:
        yield "its ticks"
    if not _covers_all_it_can(timing):
        yield "its first or last row"
    streams = timing.streams
    lead = next((number for number, stream in enumerate(streams) if stream.is_camera), None)
    all_begun = min(timing.cover.values_begun, timing.cover.start)
    for number, stream in enumerate(streams):
        if not _follows_simulation(stream, timing.simulation):
            yield f"the simulated times of `{stream.name}`"
        wanted = timing.ticks if lead is None or number == lead else timing.used[:, lead]
        if not _obeys_rule(stream, timing.used[:, number], wanted, all_begun if number == lead else -NEVER):
            yield f"its choice of samples of `{stream.name}`"
    moments = timing.ticks if lead is None else timing.used[:, lead]
    if timing.tasks and not _has_right_tasks(episode.rows[TASK_COLUMN].to_pylist(), moments, *timing.tasks):
        yield "its tasks"
    if timing.subtasks and not _has_right_subtasks(episode.subtasks, moments, *timing.subtasks):
        yield "its subtasks"
    for column, feature in layout.features.items():
        name = column.removeprefix("/")
        named = timing.used[:, [number for number, stream in enumerate(streams) if stream.feature == name]].tolist()
        if isinstance(window := episode.videos.get(column), Window):
            frames = next(stream.times for stream in streams if stream.feature == name)[window.start :]
            is_named = window.fills_file and frames.tolist() == [time for (time,) in named]
        elif feature.dtype == "video":
            is_named = getattr(episode.videos[column], "selection", {}).get("times") == [time for (time,) in named]
        else:
            stored = to_numpy(episode.rows[column]) if feature.is_numeric else episode.rows[column]
            is_named = all(
                timing.samples.row(name, times).tobytes()
                == (row.tobytes() if feature.is_numeric else row["bytes"].as_py())
                for times, row in zip(named, stored, strict=True)
            )
        if not is_named:
            yield f"the messages of `{name}`"
