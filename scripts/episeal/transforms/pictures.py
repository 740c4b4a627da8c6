"""The base of the image transforms. They work on video, embedded images and numeric depth maps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from episeal.model.codes import Code
from episeal.model.columns import from_numpy, image_column, to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.recipe.pictures import entry_for
from episeal.transforms.base import PictureChange, Transform, with_layout
from episeal.video.images import is_deep, lossless, read_picture

Value = TypeVar("Value")


class Change(NamedTuple):
    """A change to each image, and the resulting height and width. Depth is passed as (height, width).

    With `moves_content`, points move relative to the image's edges, as in a crop but not a plain resize.
    """

    function: PictureChange
    size: list[int]
    moves_content: bool = True


class PictureTransform(Transform):
    """Changes video as it streams to the encoder, so a camera is encoded once however many transforms apply."""

    def change_of(self, name: str, feature: Feature) -> Change | None:
        raise NotImplementedError

    def entry(self, entries: Mapping[str, Value], name: str) -> Value | None:
        return entry_for(entries, name, self._views[name])

    def describe(self, recording: Recording) -> Recording:
        layout = recording.layout
        self._views = layout.views({name: origin.name for name, origin in recording.origins.items()})
        self.changes = {name: one for name in self._views if (one := self.change_of(name, layout.features[name]))}
        if not self.changes:
            return recording
        features = {}
        for name, change in self.changes.items():
            feature = layout.features[name]
            channels = [3] if feature.is_camera and feature.shape[2] > 1 else feature.shape[2:]
            features[name] = feature.changed(shape=[*change.size, *channels])
        self._report_unmoved_depth()
        return replace(with_layout(recording, features=layout.features | features), statistics=None)

    def _report_unmoved_depth(self) -> None:
        layout = self.before.layout
        for name in layout.depth_maps:
            if self._views[name] is None and name not in self.changes and not self.has_entry(name):
                self.findings.add(
                    Code.DEPTH_UNMOVED, f"`{name}` matches no camera by name, so it is not changed along with one"
                )
        moved = [layout.features[name].shape[:2] for name, change in self.changes.items() if change.moves_content]
        for name, feature in layout.measurements.items():
            if name not in self._views and (feature.shape[:2] in moved or feature.shape[-2:] in moved):
                remedy = (
                    "Only depth and segmentation follow a camera, by their names. Move it with `transform`, or drop it."
                )
                self.findings.add(
                    Code.DEPTH_UNMOVED, f"`{name}` has a value for each pixel, and stays as it was", remedy=remedy
                )

    def has_entry(self, name: str) -> bool:
        """Whether the recipe says what becomes of these images."""
        return True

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
