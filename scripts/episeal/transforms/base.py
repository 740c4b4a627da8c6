"""The base class of transforms."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from episeal.formats.footage import video_stream
from episeal.model.episode import Episode, PictureStream, Recording, Statistics, StoredStatistics, Window
from episeal.model.findings import Findings

PictureChange = Callable[[NDArray[Any]], NDArray[Any]]


OpType = TypeVar("OpType")


class Transform(Generic[OpType]):
    """Applies one op to a recording's episodes. `before` and `after` describe those that go in and come out."""

    def __init__(self, op: OpType, before: Recording, findings: Findings) -> None:
        self.op = op
        self.before = before
        self.findings = findings
        self.after = self.describe(before)

    def describe(self, recording: Recording) -> Recording:
        """Return the recording as this transform leaves it. Raise if the op does not fit it."""
        return recording

    def apply(self, episode: Episode) -> Episode:
        raise NotImplementedError

    def finish(self) -> None:
        """Report what is known only once all episodes have gone by."""

    def stream(self, episode: Episode, camera: str, rows: list[int] | None = None) -> PictureStream:
        """Return a camera's frames as arrays, for the given rows or for all. Rows ascend, and may repeat."""
        video, wanted = episode.videos[camera], rows or list(range(episode.frames))
        if isinstance(video, Window):
            path, name, depth = (
                video.path,
                self.before.name_of(video.path),
                self.before.layout.features[camera].is_depth,
            )
            return video_stream(path, name, video.frames_of(wanted).tolist(), depth=depth)
        read, uses = video.read, np.bincount(wanted)

        def chosen() -> Iterator[NDArray[Any]]:
            for count, picture in zip(uses, read(), strict=False):
                yield from [picture] * count

        return PictureStream(chosen, seek=lambda row: video.at(wanted[row]))

    def with_pictures(self, episode: Episode, changes: dict[str, PictureChange]) -> Episode:
        def changed(stream: PictureStream, change: PictureChange) -> PictureStream:
            return PictureStream(lambda: map(change, stream.read()), seek=lambda row: change(stream.at(row)))

        streams = {camera: changed(self.stream(episode, camera), change) for camera, change in changes.items()}
        return replace(episode, videos=episode.videos | streams) if streams else episode

    def with_rows(self, episode: Episode, rows: NDArray[np.intp] | range, *, keeps_rate: bool = True) -> Episode:
        """Keep only these rows, each with its frames and its timestamp. At the same rate, video is not decoded."""
        is_span, numbers = isinstance(rows, range), np.asarray(rows)
        videos = {
            camera: _narrowed(video, numbers)
            if keeps_rate and isinstance(video, Window)
            else self.stream(episode, camera, numbers.tolist())
            for camera, video in episode.videos.items()
        }
        return replace(
            episode,
            rows=episode.rows.slice(numbers[0], len(numbers)) if is_span else episode.rows.take(numbers),
            videos=videos,
            counters={name: values[numbers] for name, values in episode.counters.items() if name == "timestamp"},
            kept_rows=episode.source_rows[numbers],
        )


def _narrowed(window: Window, rows: NDArray[np.intp]) -> Window:
    frames = window.frames_of(rows)
    has_gaps = frames[-1] - frames[0] >= len(frames)
    offsets = tuple((frames - frames[0]).tolist()) if has_gaps else ()
    return window._replace(start=int(frames[0]), fills_file=False, offsets=offsets)


def with_layout(recording: Recording, **changes: Any) -> Recording:
    return replace(recording, layout=recording.layout.changed(**changes))


def with_statistics(recording: Recording, change: Callable[[Statistics], Statistics]) -> Recording:
    """Change the source's stored statistics along with its features, so that they can still be checked."""
    if (stored := recording.statistics) is None:
        return recording
    overall = {file: change(statistics) for file, statistics in stored.overall.items()}
    changed = StoredStatistics(overall, lambda number: change(stored.of_episode(number)), stored.episode_file)
    return replace(recording, statistics=changed)
