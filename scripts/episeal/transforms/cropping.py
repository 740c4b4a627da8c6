"""`crop`: keeps a rectangle of each image."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.recipe.pictures import Box, pattern_for
from episeal.transforms.pictures import Change, PictureTransform


class Crop(PictureTransform):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        crops, camera, size = self.level.crop, self._views[name], feature.shape[:2]
        if (box := self.entry(crops, name)) is None:
            return None
        top, left, height, width = box
        is_cameras = camera and pattern_for(crops, name, camera) == pattern_for(crops, camera)
        if camera and is_cameras and (other := self.before.layout.features[camera].shape[:2]) != size:
            message = f"`{camera}` is cropped and has the size {other}, and its depth map `{name}` has {size}"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy=f"Give `{name}` its own entry in `crop`.")
        if top + height > size[0] or left + width > size[1]:
            message = f"`crop` takes {list(box)} of `{name}`, which is {size[0]} high and {size[1]} wide"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy="Give [top, left, height, width] within it.")
        return None if [height, width] == size else Change(partial(cropped, box), [height, width])

    def has_entry(self, name: str) -> bool:
        return self.entry(self.level.crop, name) is not None


def cropped(box: Box, picture: NDArray[Any]) -> NDArray[Any]:
    top, left, height, width = box
    return np.ascontiguousarray(picture[top : top + height, left : left + width])
