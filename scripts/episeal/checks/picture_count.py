"""Counts the pictures in a release's video files that belong to none of its episodes."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Findings, counted
from episeal.model.manifest import Shipped


class EpisodeClips(NamedTuple):
    """An episode's clips as a manifest describes them, and which of its source's frames it keeps."""

    record: str
    frames: int
    first: int
    source_frames: int
    clips: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, episode: Shipped) -> "EpisodeClips":
        first, source_frames = episode.details.get("keep_from", 0), episode.origin.get("source_frames", episode.frames)
        return cls(episode.record, episode.frames, first, source_frames, episode.origin.get("videos", {}))

    @classmethod
    def of_row(cls, episode: EpisodeRow) -> "EpisodeClips":
        first, _, source_frames = episode.source_rows or (0, 0, episode.frames)
        return cls(episode.record, episode.frames, first, source_frames, episode.described_clips)


class _Margin(NamedTuple):
    """Frames of a file beside an episode. Adding `shift` gives their numbers in the `source` file.

    `listed` are the trimmed frames that the manifest admits to, by those numbers.
    """

    frames: range
    source: tuple[str, str | None]
    shift: int
    listed: list[int]


class PictureCount:
    """Beside its episodes, a file may hold only the margins that the manifest lists.

    A frame in a margin must be one that another episode keeps, or a trimmed one directly beside a kept frame.
    """

    def __init__(self) -> None:
        self._windows: dict[str, list[range]] = defaultdict(list)
        self._margins: dict[str, list[_Margin]] = defaultdict(list)
        self._kept_in_source: dict[tuple[str, str | None], list[range]] = defaultdict(list)
        self._beside_in_source: set[tuple[tuple[str, str | None], int]] = set()

    def add(self, episode: EpisodeClips, camera: str, file: str, start: int) -> None:
        clip, stop = episode.clips.get(camera, {}), start + episode.frames
        self._windows[file].append(range(start, stop))
        if (source_start := clip.get("source_start")) is None:
            return
        source = episode.record, clip.get("source_file")
        self._kept_in_source[source].append(range(source_start, source_start + episode.frames))
        before, after = clip.get("margins", (0, 0))
        for frames in filter(None, (range(max(start - before, 0), start), range(stop, stop + after))):
            self._margins[file].append(_Margin(frames, source, source_start - start, clip.get("trimmed_frames", [])))
        first = episode.first + clip.get("delay_frames", 0)
        if first > 0:
            self._beside_in_source.add((source, source_start - 1))
        if first + episode.frames < episode.source_frames:
            self._beside_in_source.add((source, source_start + episode.frames))

    def strays(self, file: str, pictures: int) -> int:
        """Return how many of a file's pictures are not accounted for."""
        is_accounted = np.zeros(pictures, bool)
        for frames in self._windows[file]:
            is_accounted[frames.start : frames.stop] = True
        for frames, source, shift, listed in self._margins[file]:
            for frame in (frames.start + np.flatnonzero(~is_accounted[frames.start : frames.stop])).tolist():
                in_source = frame + shift
                is_spare = in_source in listed and (source, in_source) in self._beside_in_source
                is_accounted[frame] = is_spare or any(in_source in kept for kept in self._kept_in_source[source])
        return int((~is_accounted).sum())

    def check(self, pictures: dict[str, int], findings: Findings) -> None:
        """`pictures` has the number of pictures in each file, whether an edit list shows them or not."""
        for file, count in pictures.items():
            if strays := self.strays(file, count):
                message = f"the file holds {counted(strays, 'picture')} of no episode of the release"
                findings.add(Code.PROOF_PICTURES, message, file=file)
