"""`crop`: keeps a rectangle of each image."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.layout import Feature
from episeal.recipe.pictures import Box
from episeal.transforms.pictures import Change, PictureTransform


class Crop(PictureTransform[ops.Crop]):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        if (box := self.op.boxes.get(name)) is None:
            return None
        return Change(partial(cropped, box), list(box[2:]))


def cropped(box: Box, picture: NDArray[Any]) -> NDArray[Any]:
    top, left, height, width = box
    return np.ascontiguousarray(picture[top : top + height, left : left + width])
