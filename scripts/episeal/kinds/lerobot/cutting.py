"""Decides how to cut a video file that cannot be copied whole."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

LONGEST_WHOLE_SECONDS = 1000
LONGEST_CUT_SECONDS = 800  # well below the 1,024 s from which lerobot up to 0.6.1 fails on rows


@dataclass
class Piece:
    """A new video file: the `spans` of the old file that it joins, and the frame at which each episode `starts`."""

    spans: list[range] = field(default_factory=list)
    starts: dict[int, int] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return sum(map(len, self.spans))

    def growth(self, span: range) -> int:
        return span.stop - max(span.start, self.spans[-1].stop if self.spans else 0)

    def add(self, episode: int, window: range, span: range) -> None:
        if self.spans and span.start <= self.spans[-1].stop:
            span = range(self.spans.pop().start, span.stop)
        self.starts[episode] = self.frames + window.start - span.start
        self.spans.append(span)


def plan_cuts(
    windows: dict[int, range], copyable_span: Callable[[range], range | None], fps: float, allowed: list[range] | None
) -> tuple[list[Piece], list[int]]:
    """Returns the files to copy, and the episodes that must be re-encoded.

    An episode that does not start on a keyframe also needs the frames back to the previous one. If `allowed` is given,
    it may use only those frames, which keeps out the frames of a damaged episode.
    """
    is_allowed = np.zeros(max((frames.stop for frames in allowed or ()), default=0), bool)
    for frames in allowed or ():
        is_allowed[frames.start : frames.stop] = True
    pieces: list[Piece] = []
    to_encode = []
    for episode, window in sorted(windows.items(), key=lambda item: item[1].start):
        span = copyable_span(window)
        if span is None or (allowed and is_allowed[span.start : span.stop].sum() < len(span)):
            to_encode.append(episode)
            continue
        if not pieces or pieces[-1].frames + pieces[-1].growth(span) > LONGEST_CUT_SECONDS * fps:
            pieces.append(Piece())
        pieces[-1].add(episode, window, span)
    return pieces, to_encode
