"""Streams of timed samples, and which of them an episode's rows took. Times are int64 nanoseconds."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Times = NDArray[np.int64]
SECOND = 10**9
TASK_GRACE = SECOND // 2  # a recorder may send the task just after the start marker
NEVER = 2**62  # later than any timestamp, with room left in int64 for differences


LEEWAY = 0.2  # of a stream's period


class TimedStream(NamedTuple):
    """One stream of timestamped samples.

    `times` rise strictly, so a timestamp identifies one sample. `max_age` is in seconds, and may be infinite. `delay`
    is how long after its timestamp a sample was usually received. With `until_end`, the episode goes on after this
    stream ends; None means that the recipe does not say. `wall_times` are the recorded times, if `times` are their
    places on a simulator's clock.
    """

    name: str
    feature: str
    topic: str
    clock: str
    times: Times
    max_age: float
    delay: float = 0
    is_camera: bool = False
    until_end: bool | None = None
    wall_times: Times | None = None

    @property
    def label(self) -> str:
        return f"`{self.name}` ({self.topic})"

    @property
    def leeway(self) -> int:
        """How far from each row's time a file's samples may all be, and still be those rows' own.

        Recorders round their stamps, or take them one after another in one loop.
        """
        is_of_file = self.clock in ("stamps", "rate")
        return int(np.median(np.diff(self.times)) * LEEWAY) if is_of_file and len(self.times) > 1 else 0


class Span(NamedTuple):
    """The first and the last time that an episode may have."""

    start: int
    end: int


class Cover(NamedTuple):
    """The part of a span that all streams cover.

    `values_begun` is the time by which every stream that is not a camera has a sample. `last_to_begin` and
    `first_to_end` name the streams that set its start and its end.
    """

    start: int
    end: int
    values_begun: int = -NEVER
    last_to_begin: str = ""
    first_to_end: str = ""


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


class Samples(Protocol):
    """Decodes samples again by their timestamps, for the proof."""

    def row(self, feature: str, times: list[int]) -> NDArray[Any]:
        """`times` has one timestamp for each of the feature's streams."""

    def images(self, camera: str, times: list[int]) -> Iterator[NDArray[Any]]:
        """`times` has one timestamp for each row."""


class Timing(NamedTuple):
    """How an episode's rows were made from timed streams.

    `cover` is the part of `span` that has rows. `used` has one row per tick, with the timestamp of the sample taken
    from each stream. `tasks` has the timestamps and texts of a task topic. `simulation` has the receive times and
    the values of a simulator's clock, if rows follow it. `take` gives a camera's column or video for other
    places in its `times`, one for each row.
    """

    span: Span
    cover: Cover
    ticks: Times
    streams: list[TimedStream]
    used: Times
    uses: list[StreamUse]
    samples: Samples
    tasks: tuple[Times, list[str]] | None
    simulation: tuple[Times, Times] | None = None
    take: Callable[[str, NDArray[np.intp]], Any] | None = None
    subtasks: tuple[Times, list[str], int] | None = None  # a topic's times and texts, and from when they count
