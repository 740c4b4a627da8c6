"""`resize`: scales cameras to a height and width."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal import ops
from episeal.model.layout import Feature
from episeal.recipe.pictures import Size
from episeal.transforms.cropping import cropped
from episeal.transforms.pictures import Change, PictureTransform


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
        return cropped((top, left, height, width), inner)
    padded = np.zeros((height, width, *picture.shape[2:]), picture.dtype)
    padded[top : top + inner.shape[0], left : left + inner.shape[1]] = inner
    return padded


def _scaled(picture: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    if picture.ndim == 3:
        return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.LANCZOS))
    # Blending depths would invent a surface between them. Resizing pixel indices works for any numeric type.
    positions = Image.fromarray(np.arange(picture.size, dtype=np.int32).reshape(picture.shape))
    return picture.take(np.asarray(positions.resize((width, height), Image.Resampling.NEAREST)))
