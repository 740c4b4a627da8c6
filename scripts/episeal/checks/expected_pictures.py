"""What an encoded clip must show: the reader's pictures of the stored rows, framed as the recipe says."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.checks.windows import VideoFiles, check_window
from episeal.model.codes import Code
from episeal.model.episode import Episode, PictureStream, Recording, Window
from episeal.model.findings import BadInputError
from episeal.video.decode import pictures_at
from episeal.video.images import read_picture


class Framing(NamedTuple):
    channels: list[int]
    scale: float
    flip: str
    is_bgr: bool
    size: list[int]


class ExpectedPictures(NamedTuple):
    """`identity` and the bytes of `file`, or of the whole source if it is None, determine the pictures."""

    read: Callable[[], Iterator[NDArray[Any]]]
    identity: Any
    file: str | None

    def first_digest(self) -> str:
        return hashlib.sha256(next(self.read()).tobytes()).hexdigest()


def expected_pictures(
    recording: Recording, episode: Episode, camera: str, rows: list[int], framing: Framing, videos: VideoFiles
) -> ExpectedPictures:
    """`recording`, `episode` and `camera` are the reader's."""
    stream = _of_rows(recording, episode, camera, rows, videos)
    is_depth = recording.layout.features[camera].is_depth

    def read() -> Iterator[NDArray[Any]]:
        for picture in stream.read():
            yield _scaled(picture, framing, Image.Resampling.NEAREST) if is_depth else _framed(picture, framing)

    return ExpectedPictures(read, [stream.selection, rows, framing, is_depth], stream.file)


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
    read, is_kept = video.read, np.isin(np.arange(episode.frames), rows)
    return video._replace(read=lambda: (picture for picture, kept in zip(read(), is_kept, strict=True) if kept))


def _framed(picture: NDArray[Any], framing: Framing) -> NDArray[Any]:
    if picture.ndim != 3:
        raise BadInputError(Code.VIDEO_DIFFERS, f"its source holds {picture.dtype} values, not colours")
    if (channels := framing.channels[:: -1 if framing.is_bgr else 1]) != list(range(picture.shape[2])):
        picture = picture[:, :, channels]
    if picture.dtype != np.uint8:
        levels = np.round(picture * framing.scale)
        if not ((levels >= 0) & (levels <= 255)).all():
            raise BadInputError(Code.VIDEO_DIFFERS, "its source has values that 8 bits cannot hold")
        picture = levels.astype(np.uint8)
    if framing.flip in ("vertical", "both"):
        picture = picture[::-1]
    if framing.flip in ("horizontal", "both"):
        picture = picture[:, ::-1]
    return _scaled(np.ascontiguousarray(picture), framing, Image.Resampling.LANCZOS)


def _scaled(picture: NDArray[Any], framing: Framing, how: Image.Resampling) -> NDArray[Any]:
    height, width = framing.size
    return (
        picture
        if picture.shape[:2] == (height, width)
        else np.asarray(Image.fromarray(picture).resize((width, height), how))
    )
