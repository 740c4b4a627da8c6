"""`channel_order`, `flip`, `turn`, `crop` and `resize`. They work on video, embedded images and numeric depth maps."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, image_column, to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.recipe.pictures import Box, Size
from episeal.transforms.base import OpType, PictureChange, Transform, with_layout
from episeal.video.images import is_deep, lossless, read_picture

AXES = {"vertical": (0,), "horizontal": (1,), "both": (0, 1)}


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


class Flip(PictureTransform[ops.Flip]):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        flip = self.op.flips.get(name)
        return Change(partial(_flipped, AXES[flip]), feature.shape[:2]) if flip else None


class Turn(PictureTransform[ops.Turn]):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        if (degrees := self.op.degrees.get(name)) is None:
            return None
        size = feature.shape[1::-1] if degrees % 180 else feature.shape[:2]
        return Change(partial(_turned, degrees // 90), size)


class SwapColours(PictureTransform[ops.SwapColours]):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        return Change(_swapped, feature.shape[:2], moves_content=False) if name in self.op.cameras else None


def _flipped(axes: tuple[int, ...], picture: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.flip(picture, axes))


def _turned(quarters: int, picture: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.rot90(picture, -quarters))


def _swapped(picture: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(picture[:, :, ::-1])


class Crop(PictureTransform[ops.Crop]):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        if (box := self.op.boxes.get(name)) is None:
            return None
        return Change(partial(_cropped, box), list(box[2:]))


def _cropped(box: Box, picture: NDArray[Any]) -> NDArray[Any]:
    top, left, height, width = box
    return np.ascontiguousarray(picture[top : top + height, left : left + width])


class Resize(PictureTransform[ops.Resize]):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        if (wanted := self.op.sizes.get(name)) is None:
            return None
        return Change(partial(_resized, wanted), list(wanted.size), wanted.moves_content_of(*feature.shape[:2]))


def _resized(wanted: Size, picture: NDArray[Any]) -> NDArray[Any]:
    if wanted.fit == "stretch":
        return _scaled(picture, *wanted.size)
    (height, width), (old_height, old_width) = wanted.size, picture.shape[:2]
    scale = (min if wanted.fit == "pad" else max)(height / old_height, width / old_width)
    inner = _scaled(picture, max(round(old_height * scale), 1), max(round(old_width * scale), 1))
    top, left = abs(height - inner.shape[0]) // 2, abs(width - inner.shape[1]) // 2
    if wanted.fit == "crop":
        return _cropped((top, left, height, width), inner)
    padded = np.zeros((height, width, *picture.shape[2:]), picture.dtype)
    padded[top : top + inner.shape[0], left : left + inner.shape[1]] = inner
    return padded


def _scaled(picture: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    if picture.ndim == 3:
        return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.LANCZOS))
    # Blending depths would invent a surface between them. Resizing pixel indices works for any numeric type.
    positions = Image.fromarray(np.arange(picture.size, dtype=np.int32).reshape(picture.shape))
    return picture.take(np.asarray(positions.resize((width, height), Image.Resampling.NEAREST)))
