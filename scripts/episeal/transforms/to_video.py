"""`images_to_video` and `reencode`: hands pictures to the encoder that would otherwise pass through."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.episode import Episode, PictureStream, Recording
from episeal.model.findings import BadInputError
from episeal.recipe.encoding import Encoding
from episeal.transforms.base import Transform, with_layout
from episeal.video.images import read_picture
from episeal.video.packets import probe


class ToVideo(Transform):
    def describe(self, recording: Recording) -> Recording:
        layout, self._probe = recording.layout, cache(probe)
        self._embedded = {
            name: camera.changed(dtype="video", shape=[*camera.shape[:2], 3], info=camera.info)
            for name, camera in layout.cameras.items()
            if self.dataset.images_to_video and camera.dtype == "image" and not camera.is_depth
        }
        return with_layout(recording, features=layout.features | self._embedded)

    def apply(self, episode: Episode) -> Episode:
        streams = {
            name: PictureStream(partial(_decoded, episode.rows[name], camera.shape[:2]))
            for name, camera in self._embedded.items()
        }
        for name, window in episode.windows.items() if self.dataset.reencode else ():
            codec = self._probe(window.path, self.before.name_of(window.path))[0].codec
            if codec != (self.dataset.encoding or Encoding()).codec and not self.before.layout.features[name].is_depth:
                streams[name] = self.stream(episode, name)
        return replace(episode, rows=episode.rows.drop_columns(list(self._embedded)), videos=episode.videos | streams)


def _decoded(column: pa.ChunkedArray, size: list[int]) -> Iterator[NDArray[Any]]:
    for row, cell in enumerate(column):
        picture = read_picture(cell["bytes"].as_py())
        if list(picture.shape[:2]) != size:
            raise BadInputError(Code.VIDEO_SIZE, f"picture {row} is {picture.shape[1]}x{picture.shape[0]}")
        yield picture
