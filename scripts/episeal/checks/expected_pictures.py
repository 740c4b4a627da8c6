"""The frames that an encoded clip must show: the reader's frames for the stored rows, changed as the recipe says."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from episeal.checks.framing import Framing
from episeal.checks.windows import VideoFiles, check_window
from episeal.model.episode import Episode, PictureStream, Recording, Window
from episeal.video.decode import pictures_at
from episeal.video.images import read_picture


class ExpectedPictures(NamedTuple):
    """The frames that one clip must show.

    They are determined by `identity` and the bytes of `file` or `files`, or of the whole source if there is neither.
    """

    read: Callable[[], Iterator[NDArray[Any]]]
    identity: Any
    file: str | None
    files: tuple[str, ...] = ()

    def first_digest(self) -> str:
        return hashlib.sha256(next(self.read()).tobytes()).hexdigest()


def expected_pictures(
    recording: Recording, episode: Episode, camera: str, rows: list[int], framing: Framing, videos: VideoFiles
) -> ExpectedPictures:
    """Return a clip's expected frames. `recording`, `episode` and `camera` are as the reader gave them."""
    stream = _of_rows(recording, episode, camera, rows, videos)
    is_depth = recording.layout.features[camera].is_depth

    def read() -> Iterator[NDArray[Any]]:
        for picture in stream.read():
            yield framing.moved(picture if is_depth else framing.colours(picture))

    return ExpectedPictures(read, [stream.selection, rows, framing.identity, is_depth], stream.file, stream.files)


def released_pictures(release: Recording, episode: Episode, camera: str, videos: VideoFiles) -> ExpectedPictures:
    """Return the frames that an export must have of one of a release's videos."""
    framing = Framing(release.layout.features[camera].shape[:2])
    return expected_pictures(release, episode, camera, list(range(episode.frames)), framing, videos)


def _of_rows(recording: Recording, episode: Episode, camera: str, rows: list[int], videos: VideoFiles) -> PictureStream:
    video, layout = episode.videos.get(camera), recording.layout
    if video is None:
        contents = episode.rows[camera].take(rows).combine_chunks().field("bytes")
        digests = [hashlib.sha256(cell.as_buffer()).hexdigest() for cell in contents]
        return PictureStream(lambda: (read_picture(cell.as_py()) for cell in contents), digests)
    if isinstance(video, Window):
        feature = layout.features[camera]
        packets = videos.packets(camera, video.path, recording.name_of(video.path))
        window = check_window(packets, video, episode.frames, feature, layout.fps)
        frames = [window[row] for row in rows]
        return PictureStream(lambda: pictures_at(packets, frames, depth=feature.is_depth), window.start, packets.name)
    if timing := episode.timing:
        name = camera.removeprefix("/")
        stream = next(place for place, stream in enumerate(timing.streams) if stream.feature == name)
        return video._replace(read=partial(timing.samples.images, name, timing.used[rows, stream].tolist()))
    read, uses, every_row = video.read, Counter(rows), range(episode.frames)
    return video._replace(
        read=lambda: (picture for row, picture in zip(every_row, read(), strict=True) for _ in range(uses[row]))
    )
