"""Proves that each row uses the samples that the alignment rule selects, and holds those messages' values.

It shares no code with `episeal.alignment`. That package searches for samples; this module checks each chosen sample
against its neighbours.
"""

import bisect
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.layout import Layout
from episeal.model.timing import NEVER, SECOND, TimedStream, Times, Timing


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
    else:
        is_right = (named <= wanted) & (wanted < after)
    return bool(is_right.all() and distance.max() <= stream.max_age * SECOND)


def _has_right_ticks(timing: Timing, fps: float) -> bool:
    start, end, ticks = timing.cover.start, timing.cover.end, timing.ticks
    is_even = np.abs(ticks - start - np.arange(len(ticks)) / fps * SECOND).max() <= 1
    return bool(is_even and ticks[-1] <= end <= start + len(ticks) * SECOND / Fraction(fps) + 1)


def misaligned(episode: Episode, layout: Layout) -> Iterator[str]:
    """Yield what is misaligned in a reader's episode. An image is compared with its named time when it is decoded."""
    if (timing := episode.timing) is None:
        return
    if not _has_right_ticks(timing, layout.fps) or len(timing.ticks) != episode.frames:
        yield "its ticks"
    streams = timing.streams
    lead = next((number for number, stream in enumerate(streams) if stream.is_camera), None)
    all_begun = min(timing.cover.values_begun, timing.cover.start)
    for number, stream in enumerate(streams):
        wanted = timing.ticks if lead is None or number == lead else timing.used[:, lead]
        if not _obeys_rule(stream, timing.used[:, number], wanted, all_begun if number == lead else -NEVER):
            yield f"its choice of samples of `{stream.name}`"
    for column, feature in layout.features.items():
        name = column.removeprefix("/")
        named = timing.used[:, [number for number, stream in enumerate(streams) if stream.feature == name]].tolist()
        if feature.dtype == "video":
            is_named = getattr(episode.videos[column], "selection", {}).get("times") == [time for (time,) in named]
        else:
            stored = to_numpy(episode.rows[column]) if feature.is_numeric else episode.rows[column]
            is_named = all(
                timing.reread(name, times).tobytes() == (row.tobytes() if feature.is_numeric else row["bytes"].as_py())
                for times, row in zip(named, stored, strict=True)
            )
        if not is_named:
            yield f"the messages of `{name}`"
