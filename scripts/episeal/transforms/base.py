"""What every transform is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.episode import Episode, PictureStream, Recording, Statistics, StoredStatistics, Window
from episeal.model.findings import Findings
from episeal.model.layout import Feature
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets

PictureChange = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True)
class Context:
    """What the transforms of one record share.

    What a user's function returns is known only by trying it. `sample` gives an episode to try it on, as the
    transforms so far leave it, and `returned` keeps what it returned, for the record's other parts.
    """

    source: Source
    dataset: Dataset
    findings: Findings
    sample: Callable[[], Episode]
    returned: dict[bool, dict[str, Feature]]
    dropped_results: set[str]
    source_frames: dict[int, int | None]


class Transform:
    """`level` is the source or the dataset, whichever has this transform's settings.

    `before` and `after` describe the episodes that go in and come out.
    """

    def __init__(self, before: Recording, context: Context, level: Transforms) -> None:
        self.before, self.context, self.level = before, context, level
        self.source, self.dataset, self.findings = context.source, context.dataset, context.findings
        self.after = self.describe(before)

    def describe(self, recording: Recording) -> Recording:
        """Raises if the settings do not fit the recording."""
        return recording

    def apply(self, episode: Episode) -> Episode:
        raise NotImplementedError

    def finish(self) -> None:
        """Reports what is known only once all episodes have gone by."""

    def stream(self, episode: Episode, camera: str, rows: list[int] | None = None) -> PictureStream:
        """A camera's pictures as arrays: those of some rows, or all. Rows ascend, and may repeat."""
        video, wanted = episode.videos[camera], rows or list(range(episode.frames))
        if isinstance(video, Window):
            path, name, depth = (
                video.path,
                self.before.name_of(video.path),
                self.before.layout.features[camera].is_depth,
            )
            frames = [video.start + row for row in wanted]
            return PictureStream(lambda: pictures_at(Packets.scan(path, name), frames, depth=depth))
        read, uses = video.read, np.bincount(wanted)

        def chosen() -> Iterator[NDArray[Any]]:
            for count, picture in zip(uses, read(), strict=False):
                yield from [picture] * count

        return PictureStream(chosen)

    def with_pictures(self, episode: Episode, changes: dict[str, PictureChange]) -> Episode:
        def changed(stream: PictureStream, change: PictureChange) -> PictureStream:
            return PictureStream(lambda: map(change, stream.read()))

        streams = {camera: changed(self.stream(episode, camera), change) for camera, change in changes.items()}
        return replace(episode, videos=episode.videos | streams) if streams else episode

    def with_rows(self, episode: Episode, rows: NDArray[np.intp] | range) -> Episode:
        """Only those rows, each with its pictures and its measured time. For a range, video need not be decoded."""
        is_span, numbers = isinstance(rows, range), np.asarray(rows)
        videos = {
            camera: Window(video.path, video.start + int(numbers[0]))
            if is_span and isinstance(video, Window)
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


def with_layout(recording: Recording, **changes: Any) -> Recording:
    return replace(recording, layout=recording.layout.model_copy(update=changes))


def with_statistics(recording: Recording, change: Callable[[Statistics], Statistics]) -> Recording:
    """What the source says of itself follows its features, so that it can still be judged."""
    if (stored := recording.statistics) is None:
        return recording
    overall = {file: change(statistics) for file, statistics in stored.overall.items()}
    changed = StoredStatistics(overall, lambda number: change(stored.of_episode(number)), stored.episode_file)
    return replace(recording, statistics=changed)
