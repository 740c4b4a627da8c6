"""What every transform is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from episeal.model.episode import Episode, PictureStream, Recording, Statistics, StoredStatistics, Window
from episeal.model.findings import Findings
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets

PictureChange = Callable[[NDArray[Any]], NDArray[Any]]


class Transform:
    """`before` and `after` describe the episodes that go in and come out."""

    def __init__(self, before: Recording, source: Source, dataset: Dataset, findings: Findings) -> None:
        self.before, self.source, self.dataset, self.findings = before, source, dataset, findings
        self.after = self.describe(before)

    def describe(self, recording: Recording) -> Recording:
        """Raises if the settings do not fit the recording."""
        return recording

    def apply(self, episode: Episode) -> Episode:
        raise NotImplementedError

    def finish(self) -> None:
        """Reports what is known only once all episodes have gone by."""

    def stream(self, episode: Episode, camera: str, rows: list[int] | None = None) -> PictureStream:
        """A camera's pictures as arrays: those of some rows, or all."""
        video, wanted = episode.videos[camera], rows or list(range(episode.frames))
        if isinstance(video, Window):
            path, name, depth = (
                video.path,
                self.before.name_of(video.path),
                self.before.layout.features[camera].is_depth,
            )
            frames = [video.start + row for row in wanted]
            return PictureStream(lambda: pictures_at(Packets.scan(path, name), frames, depth=depth))
        read, kept = video.read, set(wanted)
        return PictureStream(lambda: (picture for row, picture in enumerate(read()) if row in kept))

    def with_pictures(self, episode: Episode, changes: dict[str, PictureChange]) -> Episode:
        def changed(stream: PictureStream, change: PictureChange) -> PictureStream:
            return PictureStream(lambda: map(change, stream.read()))

        streams = {camera: changed(self.stream(episode, camera), change) for camera, change in changes.items()}
        return replace(episode, videos=episode.videos | streams)

    def with_rows(self, episode: Episode, rows: NDArray[Any]) -> Episode:
        """Only those rows, each with its pictures and its measured time."""
        return replace(
            episode,
            rows=episode.rows.take(rows),
            videos={camera: self.stream(episode, camera, rows.tolist()) for camera in episode.videos},
            counters={name: values[rows] for name, values in episode.counters.items() if name == "timestamp"},
            kept_rows=episode.source_rows[rows],
        )


def with_layout(recording: Recording, **changes: Any) -> Recording:
    return replace(recording, layout=recording.layout.model_copy(update=changes))


def with_statistics(recording: Recording, change: Callable[[Statistics], Statistics]) -> Recording:
    """What the source says of itself follows its features, so that it can still be judged."""
    if (stored := recording.statistics) is None:
        return recording
    overall = {file: change(statistics) for file, statistics in stored.overall.items()}
    changed = StoredStatistics(overall, lambda number: change(stored.of_episode(number)), stored.episode_file)
    return replace(recording, statistics=changed)
