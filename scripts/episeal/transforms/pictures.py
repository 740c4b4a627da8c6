"""The base of the image transforms. They work on video, embedded images and numeric depth maps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from episeal.model.codes import Code
from episeal.model.columns import from_numpy, image_column, to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.transforms.base import OpType, PictureChange, Transform, with_layout
from episeal.video.images import is_deep, lossless, read_picture


class Change(NamedTuple):
    """A change to each image, and the resulting height and width. Depth is passed as (height, width).

    With `moves_content`, points move relative to the image's edges, as in a crop but not a plain resize.
    """

    function: PictureChange
    size: list[int]
    moves_content: bool = True


class PictureTransform(Transform[OpType]):
    """Changes video as it streams to the encoder, so a camera is encoded once however many transforms apply."""

    def change_of(self, name: str, feature: Feature) -> Change | None:
        raise NotImplementedError

    def describe(self, recording: Recording) -> Recording:
        features = dict(recording.layout.features)
        self.changes = {name: change for name in features if (change := self.change_of(name, features[name]))}
        for name, change in self.changes.items():
            feature = features[name]
            channels = [3] if feature.is_camera and feature.shape[2] > 1 else feature.shape[2:]
            features[name] = feature.changed(shape=[*change.size, *channels])
        return replace(with_layout(recording, features=features), statistics=None)

    def apply(self, episode: Episode) -> Episode:
        for name, change in self.changes.items():
            feature = self.before.layout.features[name]
            if feature.dtype == "image":
                episode = episode.with_column(name, _embedded(name, feature, episode.rows[name], change))
            elif feature.is_numeric:
                maps = to_numpy(episode.rows[name]).reshape(episode.frames, *feature.shape[:2])
                changed = np.stack([change.function(picture) for picture in maps])
                episode = episode.with_column(
                    name, from_numpy(changed.reshape(-1, *self.after.layout.features[name].shape))
                )
        videos = {name: change.function for name, change in self.changes.items() if name in episode.videos}
        return self.with_pictures(episode, videos)


def _embedded(name: str, feature: Feature, column: pa.ChunkedArray, change: Change) -> pa.Array:
    cells = []
    for row, cell in enumerate(column):
        picture = read_picture(content := cell["bytes"].as_py(), rgb=feature.shape[2] > 1)
        if picture.ndim == 3 and is_deep(content):
            message = f"`{name}` has several channels of 16 bits, which can only be passed through unchanged"
            raise BadInputError(
                Code.SOURCE_SETTING, message, remedy="Change only the other cameras, by name, or drop it."
            )
        if list(picture.shape[:2]) != feature.shape[:2]:
            raise BadInputError(Code.VIDEO_SIZE, f"image {row} of `{name}` is {picture.shape[1]}x{picture.shape[0]}")
        cells.append(lossless(change.function(picture), depth=feature.is_depth))
    return image_column(cells)
