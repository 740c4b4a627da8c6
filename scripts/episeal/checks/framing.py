"""Works out how the ops change a camera's frames. comparison.py says why this is separate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal import ops
from episeal.model.codes import Code
from episeal.model.findings import BadInputError

Move = tuple[Any, ...]
"""The kind of a move, followed by its values."""


class Framing(NamedTuple):
    """The changes to one camera's frames. `size` is the height and width after the `moves`."""

    size: list[int]
    channels: Sequence[int] = (0, 1, 2)
    scale: float = 1
    is_bgr: bool = False
    moves: Sequence[Move] = ()

    def after(self, op: ops.Op, name: str) -> "Framing":
        match op:
            case ops.SwapColours() if name in op.cameras:
                return self._replace(is_bgr=True)
            case ops.Flip() if name in op.flips:
                return self._with(("flip", op.flips[name]), self.size)
            case ops.Turn() if name in op.degrees:
                return self._with(("turn", op.degrees[name]), self.size if op.degrees[name] == 180 else self.size[::-1])
            case ops.Crop() if name in op.boxes:
                return self._with(("crop", *op.boxes[name]), op.boxes[name][2:])
            case ops.Resize() if name in op.sizes:
                return self._with(("resize", *op.sizes[name].size, op.sizes[name].fit), op.sizes[name].size)
        return self

    def _with(self, move: Move, size: Sequence[int]) -> "Framing":
        return self._replace(moves=[*self.moves, move], size=list(size))

    @property
    def identity(self) -> list[Any]:
        """Its part in a clip's cache key."""
        return [self.channels, self.scale, self.is_bgr, self.moves, self.size]

    @property
    def changes_pictures(self) -> bool:
        return self.is_bgr or bool(self.moves)

    def colours(self, picture: NDArray[Any]) -> NDArray[Any]:
        """Return the image as 8-bit RGB."""
        if picture.ndim != 3:
            raise BadInputError(Code.VIDEO_DIFFERS, f"its source holds {picture.dtype} values, not colours")
        if (channels := list(self.channels[:: -1 if self.is_bgr else 1])) != list(range(picture.shape[2])):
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


def _moved(image: Image.Image, moves: Sequence[Move], how: Image.Resampling) -> Image.Image:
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
