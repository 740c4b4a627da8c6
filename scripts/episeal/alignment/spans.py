"""Splits a recording into episodes."""

import itertools
import math

import numpy as np

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, MissingSettingError
from episeal.model.layout import ACTION
from episeal.model.timing import NEVER, SECOND, Cover, Span, TimedStream, Times

ALWAYS = Span(-NEVER, NEVER)
NOTABLE_LOSS = 1.0  # seconds, or a tenth of a short episode
MOST_LOST, MOST_LOST_AT_END = 0.25, 0.1  # shares of an episode. Only a sensor is held to the second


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


def regular(streams: list[TimedStream]) -> list[TimedStream]:
    """Return the streams with a finite `max_age`, or all streams if none has one."""
    return [stream for stream in streams if math.isfinite(stream.max_age)] or streams


def between_gaps(streams: list[TimedStream], seconds: float, pauses: list[int]) -> list[Span]:
    """Return the spans between gaps. In a gap, all regular streams are silent, or a simulator `pauses`."""
    times = np.unique(np.concatenate([stream.times for stream in regular(streams)]))
    after_gaps = np.flatnonzero(np.diff(times) > seconds * SECOND) + 1
    edges = sorted({0, *after_gaps.tolist(), *times.searchsorted(pauses, "right").tolist(), len(times)})
    return [Span(int(times[first]), int(times[stop - 1])) for first, stop in itertools.pairwise(edges)]


def _first_fresh(stream: TimedStream, start: int) -> int:
    """Return the position of the first sample to use for an episode.

    Some rigs send values only during an episode, so its first sample comes just after the start marker.
    """
    after, age = int(stream.times.searchsorted(start, "right")), stream.max_age * SECOND
    resumes = 0 < after < len(stream.times) and stream.times[after] - start <= age < start - stream.times[after - 1]
    return after if resumes else 0


def covered(streams: list[TimedStream], span: Span, restarting: set[str]) -> Cover:
    """Return the part of a span that all streams cover. The streams in `restarting` need samples inside it."""
    starts, ends = [(span.start, "the episode")], [(span.end, "the episode")]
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
    """Report a stream that starts late or ends early. A camera that dies would otherwise cut the episode silently."""
    start = max(span.start, min(int(stream.times[0]) for stream in regular(streams)))
    end = min(span.end, max(int(stream.times[-1]) for stream in streams))
    by_label = {stream.label: stream for stream in streams}
    for lost, label, is_end in (
        (rows.start - start, rows.last_to_begin, False),
        (end - rows.end, rows.first_to_end, True),
    ):
        if lost <= min(NOTABLE_LOSS * SECOND, max(0.1 * (end - start), 0.25 * SECOND)):
            continue
        stream = by_label[label]
        message = f"{label} {'ends early' if is_end else 'begins late'}, so {lost / SECOND:,.2f} s are left out"
        share = lost / (end - start) if lost > NOTABLE_LOSS * SECOND else 0
        is_held = math.isinf(stream.max_age)
        if is_held and is_end and stream.until_end is None and share > MOST_LOST:
            remedy = "Give that feature `until_end: true` to hold its last value, or `until_end: false` to end there."
            raise MissingSettingError(message, remedy=remedy)
        # Commands flow only while the operator works, so they mark the demonstration.
        is_sensor = not is_held and not stream.feature.startswith(ACTION)
        is_cut_short = is_sensor and share > (MOST_LOST_AT_END if is_end else MOST_LOST)
        findings.add(Code.TIME_CUT_SHORT if is_cut_short else Code.TIME_UNCOVERED, message, episode=number)
