"""Works out how the recipe changes a camera's frames. comparison.py says why this is separate."""

import fnmatch
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.checks.lineage import Lineage
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source

Value = TypeVar("Value")
Move = tuple[Any, ...]
"""The name of a recipe key, followed by its values."""


class Framing(NamedTuple):
    """The changes to one camera's frames.

    `moves` lists, in order, only those that change something. `size` is the height and width after them.
    """

    channels: list[int]
    scale: float
    is_bgr: bool
    moves: list[Move]
    size: list[int]

    @property
    def changes_pictures(self) -> bool:
        return self.is_bgr or bool(self.moves)

    def colours(self, picture: NDArray[Any]) -> NDArray[Any]:
        """Return the image as 8-bit RGB."""
        if picture.ndim != 3:
            raise BadInputError(Code.VIDEO_DIFFERS, f"its source holds {picture.dtype} values, not colours")
        if (channels := self.channels[:: -1 if self.is_bgr else 1]) != list(range(picture.shape[2])):
            picture = picture[:, :, channels]
        if picture.dtype == np.uint8:
            return picture
        levels = np.round(picture * self.scale)
        if not ((levels >= 0) & (levels <= 255)).all():
            raise BadInputError(Code.VIDEO_DIFFERS, "its source has values that 8 bits cannot hold")
        return np.asarray(levels, np.uint8)

    def moved(self, picture: NDArray[Any]) -> NDArray[Any]:
        """Apply the moves with Pillow. For depth it moves pixel indices, which start at 1 so that padding gets 0."""
        if not self.moves:
            return np.ascontiguousarray(picture)
        if picture.ndim == 3:
            return np.asarray(_moved(Image.fromarray(picture), self.moves, Image.Resampling.LANCZOS))
        numbers = Image.fromarray(np.arange(1, picture.size + 1, dtype=np.int32).reshape(picture.shape))
        return np.take(np.insert(picture, 0, 0), np.asarray(_moved(numbers, self.moves, Image.Resampling.NEAREST)))


def _moved(image: Image.Image, moves: list[Move], how: Image.Resampling) -> Image.Image:
    for move in moves:
        match move:
            case ("flip", flip):
                if flip in ("vertical", "both"):
                    image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
                if flip in ("horizontal", "both"):
                    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            case ("turn", degrees):
                image = image.transpose(Image.Transpose[f"ROTATE_{360 - degrees}"])  # Pillow turns anticlockwise
            case ("crop", top, left, height, width):
                image = image.crop((left, top, left + width, top + height))
            case ("resize", height, width, "stretch"):
                image = image.resize((width, height), how)
            case ("resize", height, width, fit):
                scale = sorted([height / image.height, width / image.width])[fit == "crop"]
                inner = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)), how)
                image = Image.new(image.mode, (width, height))
                image.paste(inner, (int((width - inner.width) / 2), int((height - inner.height) / 2)))
    return image


def _entry(entries: Mapping[str, Value], name: str, camera: str | None = None) -> Value | None:
    if name in entries:
        return entries[name]
    for pattern, value in entries.items():
        if fnmatch.fnmatchcase(name, pattern) and not (camera and fnmatch.fnmatchcase(camera, pattern)):
            return value
    return _entry(entries, camera) if camera else None


def framings(features: dict[str, Lineage], read: Recording, source: Source, dataset: Dataset) -> dict[str, Framing]:
    """Return the framing of each stored camera and depth map."""
    cameras: dict[str, dict[int, Lineage | None]] = defaultdict(dict)
    for position in range(2):
        last_names = {lineage.names[position]: name for name, lineage in features.items()}
        layout = read.layout.model_copy(update={"features": {n: features[last_names[n]].original for n in last_names}})
        for view, camera in layout.views({name: features[last_names[name]].old_name for name in last_names}).items():
            cameras[last_names[view]][position] = features[last_names[camera]] if camera else None
    return {name: _framing(features[name], cameras[name], read, source, dataset) for name in cameras}


def _framing(
    view: Lineage, cameras: dict[int, Lineage | None], read: Recording, source: Source, dataset: Dataset
) -> Framing:
    """Return one feature's framing.

    `cameras` has a key for each level (source, dataset) at which the feature counts as an image. For a depth map, the
    value is its camera at that level.
    """
    original, moves = view.original, list[Move]()
    height, width = original.shape[1::-1] if view.old_name in read.traits.sideways else original.shape[:2]
    for position, camera in cameras.items():
        level, names = (source, dataset)[position], (view.names[position], camera and camera.names[position])
        flip = _entry(level.flip, *names)
        if level is source:
            flip = view.mapping.flip or (camera and camera.mapping.flip) or flip or read.flip
        if flip not in (None, "none"):
            moves.append(("flip", flip))
        if turn := _entry(level.turn, *names):
            moves.append(("turn", turn))
            height, width = (height, width) if turn == 180 else (width, height)
        if (box := _entry(level.crop, *names)) and box[2:] != (height, width):
            moves.append(("crop", *box))
            height, width = box[2:]
        if (resize := _entry(level.resize, *names)) and resize.size != (height, width):
            moves.append(("resize", *resize.size, resize.fit))
            height, width = resize.size
    is_colour = original.is_camera and not original.is_depth and original.shape[2] > 1
    stated = (_entry(level.channel_order, name) for level, name in zip((source, dataset), view.names, strict=True))
    is_bgr = is_colour and (view.mapping.channel_order or next(filter(None, stated), None)) == "bgr"
    channels = list(range(original.shape[2])[view.parts[0][1]]) if is_colour and read.mappings else [0, 1, 2]
    return Framing(channels, view.mapping.scale or 1, is_bgr, moves, [height, width])
