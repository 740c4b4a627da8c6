"""Splits a recording into episodes."""

import itertools
import math

import numpy as np

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.timing import NEVER, SECOND, Cover, Span, TimedStream, Times

ALWAYS = Span(-NEVER, NEVER)
NOTABLE_LOSS = 1.0  # seconds, or a tenth of a short episode


def between_markers(times: Times, starts: list[bool], findings: Findings, *, has_stops: bool) -> list[Span]:
    """Return the spans between markers. `starts` is true for a start marker, and false for a stop marker."""
    spans, opened = list[Span](), None
    for time, is_start in zip(times.tolist(), starts, strict=True):
        if opened is not None:
            if is_start and has_stops:
                findings.add(
                    Code.TIME_MARKERS, "the next episode starts before this one's stop marker", episode=len(spans)
                )
            spans.append(Span(opened, time - 1))
        opened = time if is_start else None
    if opened is not None and has_stops:
        findings.add(Code.TIME_MARKERS, "the recording ends before this episode's stop marker", episode=len(spans))
    return spans if opened is None else [*spans, Span(opened, ALWAYS.end)]


def _regular(streams: list[TimedStream]) -> list[TimedStream]:
    """Return the streams with a finite `max_age`, or all streams if none has one."""
    return [stream for stream in streams if math.isfinite(stream.max_age)] or streams


def between_gaps(streams: list[TimedStream], seconds: float) -> list[Span]:
    """Return the spans between gaps. A gap is a period in which all regular streams are silent."""
    times = np.unique(np.concatenate([stream.times for stream in _regular(streams)]))
    edges = [0, *(np.flatnonzero(np.diff(times) > seconds * SECOND) + 1).tolist(), len(times)]
    return [Span(int(times[first]), int(times[stop - 1])) for first, stop in itertools.pairwise(edges)]


def _first_fresh(stream: TimedStream, start: int) -> int:
    """Return the position of the first sample to use for an episode.

    Some rigs send values only during an episode, so its first sample comes just after the start marker.
    """
    after, age = int(stream.times.searchsorted(start, "right")), stream.max_age * SECOND
    resumes = 0 < after < len(stream.times) and stream.times[after] - start <= age < start - stream.times[after - 1]
    return after if resumes else 0


def covered(streams: list[TimedStream], span: Span, *, is_between_gaps: bool) -> Cover:
    """Return the part of a span that all streams cover. Between gaps, a regular stream needs samples inside it."""
    starts, ends = [(span.start, "the episode")], [(span.end, "the episode")]
    restarting = {stream.name for stream in _regular(streams)} if is_between_gaps else ()
    ending = {stream.name for stream in streams if not stream.until_end} or {stream.name for stream in streams}
    for stream in streams:
        times = stream.times
        if stream.name in restarting:
            times = times[times.searchsorted(span.start) : times.searchsorted(span.end, "right")]
        elif not stream.is_camera:
            times = times[_first_fresh(stream, span.start) :]
        if not len(times):
            raise BadInputError(Code.TIME_OVERLAP, f"{stream.label} has no sample in this episode")
        starts.append((int(times[0]), stream.label))
        ends += [(int(times[-1]), stream.label)] * (stream.name in ending)
    (start, latest), (end, earliest) = max(starts), min(ends)
    if start > end:
        raise BadInputError(
            Code.TIME_OVERLAP, f"{earliest} ends {(start - end) / SECOND:,.3f} s before {latest} begins"
        )
    of_values = (time for (time, _), stream in zip(starts[1:], streams, strict=True) if not stream.is_camera)
    return Cover(start, end, max(of_values, default=ALWAYS.start), latest, earliest)


def report_uncovered(streams: list[TimedStream], span: Span, rows: Cover, number: int, findings: Findings) -> None:
    """Warn when a stream starts late or ends early. A camera that dies would otherwise cut the episode silently."""
    start = max(span.start, min(int(stream.times[0]) for stream in _regular(streams)))
    end = min(span.end, max(int(stream.times[-1]) for stream in streams))
    for lost, what in (
        (rows.start - start, f"{rows.last_to_begin} begins late"),
        (end - rows.end, f"{rows.first_to_end} ends early"),
    ):
        if lost > min(NOTABLE_LOSS * SECOND, max(0.1 * (end - start), 0.25 * SECOND)):
            findings.add(Code.TIME_UNCOVERED, f"{what}, so {lost / SECOND:,.2f} s are left out", episode=number)
