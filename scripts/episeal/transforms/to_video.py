"""`images_to_video` and `reencode`: sends frames to the encoder that would otherwise pass through."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.episode import Episode, PictureStream, Recording, Window
from episeal.model.findings import BadInputError
from episeal.transforms.base import Transform, with_layout
from episeal.video.images import is_deep, read_picture
from episeal.video.packets import SPARSE_INTERVAL, scan


class ToVideo(Transform[ops.ToVideo]):
    """Always re-encodes a video that has rotation metadata, since only some decoders apply it."""

    def describe(self, recording: Recording) -> Recording:
        layout, traits = recording.layout, recording.traits
        self._scan = lru_cache(len(layout.videos))(scan)
        self._embedded = {
            name: camera.changed(dtype="video", shape=[*camera.shape[:2], 3], info=camera.info)
            for name, camera in layout.cameras.items()
            if name in self.op.embedded
        }
        upright = {
            name: camera.changed(shape=[*camera.shape[1::-1], *camera.shape[2:]])
            for name, camera in layout.videos.items()
            if name in traits.sideways
        }
        return with_layout(recording, features=layout.features | self._embedded | upright)

    def apply(self, episode: Episode) -> Episode:
        streams = {
            name: PictureStream.of(partial(_decoded, size=camera.shape[:2]), episode.rows[name])
            for name, camera in self._embedded.items()
        }
        for name, window in episode.windows.items():
            if self._needs_encoding(name, window):
                streams[name] = self.stream(episode, name)
        if not streams:
            return episode
        return replace(episode, rows=episode.rows.drop_columns(list(self._embedded)), videos=episode.videos | streams)

    def _needs_encoding(self, camera: str, window: Window) -> bool:
        packets = self._scan(window.path, self.before.name_of(window.path))
        if not (self.op.codec or packets.stream.is_rotated or camera in self.before.traits.sideways):
            return False
        feature, stream = self.after.layout.features[camera], packets.stream
        if list(stream.shown_size) != feature.shape[:2]:
            message = "the video is shown as {1}x{0}, but the camera is {3}x{2}".format(
                *stream.shown_size, *feature.shape
            )
            raise BadInputError(Code.VIDEO_SIZE, message, packets.name)
        if stream.is_rotated:
            self.findings.add(Code.VIDEO_ROTATED, f"`{camera}` was encoded again, upright", file=packets.name)
            return True
        is_sparse = packets.keyframe_interval > SPARSE_INTERVAL
        return bool(self.op.codec) and (is_sparse or (stream.codec != self.op.codec and not feature.is_depth))


def _decoded(column: pa.ChunkedArray, size: list[int]) -> Iterator[NDArray[Any]]:
    for row, cell in enumerate(column):
        if is_deep(content := cell["bytes"].as_py()):
            raise BadInputError(Code.ROWS_VALUE, f"image {row} has over 8 bits per channel, but the first has 8")
        picture = read_picture(content)
        if list(picture.shape[:2]) != size:
            raise BadInputError(Code.VIDEO_SIZE, f"image {row} is {picture.shape[1]}x{picture.shape[0]}")
        yield picture
