"""Chooses each row's samples: cameras give their nearest image, and other streams their latest sample."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, counted
from episeal.model.timing import SECOND, Cover, StreamUse, TimedStream, Times

Positions = NDArray[np.intp]
STRETCHES = 60
DIGITS = 6


class Aligned(NamedTuple):
    """The samples chosen for an episode's ticks.

    `positions` and `ages` have an array for each stream, with one value per tick. `moments` are the times that
    represent the ticks: the timestamps of the first camera's images, if there is a camera.
    """

    ticks: Times
    moments: Times
    positions: list[Positions]
    ages: list[Times]


def nearest(times: Times, wanted: Times, first: int = 0) -> Positions:
    """Return the position of the nearest sample to each wanted time, or of the earlier one at a tie."""
    after = times.searchsorted(wanted).clip(first, len(times) - 1)
    before = (after - 1).clip(first)
    return np.where(np.abs(times[after] - wanted) < np.abs(wanted - times[before]), after, before)


def _latest(stream: TimedStream, moments: Times) -> Positions:
    """A stream that is in step with the rows gives its nearest samples, or some rows would lag by a whole one."""
    if leeway := stream.leeway:
        positions = nearest(stream.times, moments)
        if np.abs(stream.times[positions] - moments).max() <= leeway:
            return positions
    return stream.times.searchsorted(moments, "right") - 1


def _ticks(span: Cover, fps: float) -> Times:
    count = math.floor((span.end - span.start) * fps / SECOND) + 2
    if count > limits.ALIGNED_ROWS.value:
        message = (
            f"it lasts {(span.end - span.start) / SECOND:,.0f} s, which is over {limits.ALIGNED_ROWS.value:,} rows"
        )
        raise BadInputError(Code.FILE_LIMIT, message, remedy="Cut it with `episode_gap`, or lower `fps`.")
    ticks: Times = span.start + np.rint(np.arange(count) * (SECOND / fps)).astype(np.int64)
    return ticks[: ticks.searchsorted(span.end, "right")]


def align(streams: list[TimedStream], span: Cover, fps: float) -> Aligned:
    """Choose each tick's samples. Every stream must have a sample at or before the span's start."""
    moments = ticks = _ticks(span, fps)
    lead = next((stream for stream in streams if stream.is_camera), None)
    if lead:
        # An image from before another stream began would have no sample of that stream.
        if (first := int(lead.times.searchsorted(span.values_begun))) == len(lead.times):
            raise BadInputError(Code.TIME_OVERLAP, "the first camera has no image after the other streams have begun")
        moments = lead.times[nearest(lead.times, ticks, first)]
    positions = [nearest(stream.times, moments) if stream.is_camera else _latest(stream, moments) for stream in streams]
    ages = [
        np.abs((ticks if stream is lead else moments) - stream.times[own])
        for stream, own in zip(streams, positions, strict=True)
    ]
    return Aligned(ticks, moments, positions, ages)


def refuse_stale(streams: list[TimedStream], aligned: Aligned) -> None:
    causes, needed = [], dict[str, float]()
    for stream, ages in zip(streams, aligned.ages, strict=True):
        if len(stale := np.flatnonzero(ages > stream.max_age * SECOND)):
            worst, first = ages.max() / SECOND, (aligned.ticks[stale[0]] - aligned.ticks[0]) / SECOND
            needed[stream.feature] = max(worst, needed.get(stream.feature, 0))
            causes.append(
                f"{stream.label} is up to {worst:.3f} s old in {counted(len(stale), 'row')}, from {first:.2f} s on, "
                f"and its `max_age` is {stream.max_age:g}"
            )
    if causes:
        lines = " and ".join(f"`{name}` a `max_age: {math.ceil(age * 1000) / 1000:g}`" for name, age in needed.items())
        remedy = (
            f"If holding the last sample is right, give {lines}, or `.inf` for a command that is sent only on change. "
            "Otherwise leave the episode out with `on_error: skip`. "
            "If nothing else cuts the recording, you can also cut it at pauses with `episode_gap`."
        )
        raise BadInputError(Code.TIME_STALE, "; ".join(causes), remedy=remedy)


def use_of(stream: TimedStream, positions: Positions, ages: Times) -> StreamUse:
    gaps = np.diff(stream.times[positions[0] : positions[-1] + 1]) / SECOND
    stretches = np.array_split(ages / SECOND, min(STRETCHES, len(ages)))
    return StreamUse(
        name=stream.name,
        topic=stream.topic,
        clock=stream.clock,
        rate=round(len(gaps) / gaps.sum(), 2) if len(gaps) else 0,
        delay=round(stream.delay, DIGITS),
        median_age=round(float(np.median(ages)) / SECOND, DIGITS),
        largest_age=round(ages.max() / SECOND, DIGITS),
        largest_gap=round(gaps.max(initial=0), DIGITS),
        repeats=int(np.count_nonzero(np.diff(positions) == 0)),
        ages=[round(stretch.max(), DIGITS) for stretch in stretches],
    )
