"""Makes an episode's rows from timed streams, whichever format they come from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.alignment import sampling, spans
from episeal.model.findings import Findings
from episeal.model.timing import Samples, Span, TimedStream, Timing


class SamplesByFeature(NamedTuple):
    """Finds samples again where some come from a bag, and others from files."""

    origins: dict[str, Samples]

    def row(self, feature: str, times: list[int]) -> NDArray[Any]:
        return self.origins[feature].row(feature, times)

    def images(self, camera: str, times: list[int]) -> Iterator[NDArray[Any]]:
        return self.origins[camera].images(camera, times)


class Rows(NamedTuple):
    """`positions` has, by a stream's name, the place in its `times` of each row's sample."""

    positions: dict[str, sampling.Positions]
    moments: NDArray[np.int64]
    timing: Timing


def timed_rows(
    streams: list[TimedStream],
    span: Span,
    fps: float,
    *,
    restarting: set[str],
    samples: Samples,
    episode: int,
    findings: Findings,
) -> Rows:
    """Choose each row's samples. The streams in `restarting` need samples inside the span."""
    cover = spans.covered(streams, span, restarting)
    aligned = sampling.align(streams, cover, fps)
    sampling.refuse_stale(streams, aligned)
    spans.report_uncovered(streams, span, cover, episode, findings)
    positions = {stream.name: own for stream, own in zip(streams, aligned.positions, strict=True)}
    timing = Timing(
        span=span,
        cover=cover,
        ticks=aligned.ticks,
        streams=streams,
        used=np.column_stack([stream.times[positions[stream.name]] for stream in streams]),
        uses=list(map(sampling.use_of, streams, aligned.positions, aligned.ages)),
        samples=samples,
        tasks=None,
    )
    return Rows(positions, aligned.moments, timing)
