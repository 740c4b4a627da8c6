"""`flip`, `turn` and `channel_order`: turn images upright, and swap red and blue."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.layout import Feature
from episeal.transforms.pictures import Change, PictureTransform

AXES = {"vertical": (0,), "horizontal": (1,), "both": (0, 1)}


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
