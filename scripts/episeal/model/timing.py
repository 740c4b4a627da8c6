"""Streams of timed samples, and which of them an episode's rows took. Times are int64 nanoseconds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Times = NDArray[np.int64]
SECOND = 10**9


class TimedStream(NamedTuple):
    """`times` rise strictly, so a time names one sample. `max_age` is in seconds, and may be infinite.

    `delay` is how long after its time a sample was usually received. With `until_end`, its end does not end the rows.
    """

    name: str
    feature: str
    topic: str
    clock: str
    times: Times
    max_age: float
    delay: float = 0
    is_camera: bool = False
    until_end: bool = False

    @property
    def label(self) -> str:
        return f"`{self.name}` ({self.topic})"


class Span(NamedTuple):
    """The first and the last time that an episode may have."""

    start: int
    end: int


class Cover(NamedTuple):
    """The part of a span that all streams cover. By `values_begun`, all streams but cameras have a sample for it."""

    start: int
    end: int
    values_begun: int = -(2**62)


class StreamUse(BaseModel):
    """How an episode used one stream, in seconds. `ages` has the greatest age in each of some equal stretches."""

    name: str
    topic: str
    clock: str
    rate: float
    delay: float
    median_age: float
    largest_age: float
    largest_gap: float
    repeats: int
    ages: list[float]


class Timing(NamedTuple):
    """`used` has one row for each tick, with the time of the sample that it took of each stream.

    `reread` decodes a feature's row again, from the messages that have the given times, one for each of its streams.
    """

    cover: Cover
    ticks: Times
    streams: list[TimedStream]
    used: Times
    uses: list[StreamUse]
    reread: Callable[[str, list[int]], NDArray[Any]]
