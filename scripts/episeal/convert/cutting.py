"""Decides how to cut a video file that cannot be copied whole."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.episode_row import EpisodeRow
from episeal.video.packets import Packets

LONGEST_WHOLE_SECONDS = 1000
LONGEST_CUT_SECONDS = 800  # well below the 1,024 s from which lerobot up to 0.6.1 fails on rows


class FramesInFile(NamedTuple):
    """An episode's frames in a file. Adding `shift` gives their numbers in the source's file.

    `beside` are the trimmed frames directly before and after them, by those numbers.
    """

    frames: range
    shift: int
    beside: list[int]

    @classmethod
    def of(cls, episode: EpisodeRow, camera: str) -> "FramesInFile":
        clip = episode.clips[camera]
        in_source = clip.source_start or 0
        first, last, total = episode.source_rows or (0, 0, 1)
        before = [in_source - 1] if first + clip.delay_frames > 0 else []
        after = [in_source + episode.frames] if last + clip.delay_frames < total - 1 else []
        return cls(range(clip.start, clip.start + episode.frames), in_source - clip.start, before + after)


class Cut(NamedTuple):
    """Where an episode is in a new file, with what it needs to decode. `Clip` has fields of the same names."""

    start: int
    margins: tuple[int, int]
    trimmed_frames: list[int]


@dataclass
class Piece:
    """A new video file: the `spans` of the old file that it joins, and its episodes."""

    spans: list[range] = field(default_factory=list)
    cuts: dict[int, Cut] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return sum(map(len, self.spans))

    def growth(self, span: range) -> int:
        return span.stop - max(span.start, self.spans[-1].stop if self.spans else 0)

    def add(self, episode: int, window: range, span: range, trimmed_frames: list[int]) -> None:
        margins = window.start - span.start, span.stop - window.stop
        if self.spans and span.start <= self.spans[-1].stop:
            span = range(self.spans.pop().start, span.stop)
        self.cuts[episode] = Cut(self.frames + window.start - span.start, margins, trimmed_frames)
        self.spans.append(span)


def plan_cuts(packets: Packets, uses: dict[int, FramesInFile], fps: float) -> tuple[list[Piece], list[int]]:
    """Returns the files to copy, and the episodes that must be re-encoded.

    An episode that does not start on a keyframe also needs the frames back to the previous one. It is copied only if
    those are kept frames, or a trimmed frame directly beside one, so that nothing else that was left out stays.
    """
    is_kept = np.zeros(max(packets.pictures, *(use.frames.stop for use in uses.values())), bool)
    for use in uses.values():
        is_kept[use.frames.start : use.frames.stop] = True
    beside = {frame for use in uses.values() for frame in use.beside}
    pieces: list[Piece] = []
    to_encode = []
    for episode, (window, shift, _) in sorted(uses.items(), key=lambda item: item[1].frames.start):
        span = packets.copyable_span(window)
        not_kept = [] if span is None else _not_kept(is_kept, range(span.start, packets.reach_of(span)))
        if span is None or not all(frame in span and frame + shift in beside for frame in not_kept):
            to_encode.append(episode)
            continue
        if not pieces or pieces[-1].frames + pieces[-1].growth(span) > LONGEST_CUT_SECONDS * fps:
            pieces.append(Piece())
        pieces[-1].add(episode, window, span, [frame + shift for frame in not_kept])
    return pieces, to_encode


def _not_kept(is_kept: NDArray[np.bool_], frames: range) -> list[int]:
    return [frames.start + int(offset) for offset in np.flatnonzero(~is_kept[frames.start : frames.stop])]
