"""`resize`: scales cameras to a height and width."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.transforms.base import Transform, with_layout


class Resize(Transform):
    def describe(self, recording: Recording) -> Recording:
        self._cameras = {}
        for name, camera in recording.layout.cameras.items():
            pattern = self.dataset.resize_pattern(name)
            if pattern is None or (size := list(self.dataset.resize[pattern])) == camera.shape[:2]:
                continue
            if camera.dtype != "video":
                remedy = "Set `images_to_video: true`. Depth images cannot be resized."
                raise BadInputError(Code.SOURCE_SETTING, f"`resize` needs `{name}` to be video", remedy=remedy)
            self._cameras[name] = camera.changed(shape=[*size, camera.shape[2]])
        return with_layout(recording, features=recording.layout.features | self._cameras)

    def apply(self, episode: Episode) -> Episode:
        return self.with_pictures(episode, {name: partial(_resized, one) for name, one in self._cameras.items()})


def _resized(camera: Feature, picture: NDArray[Any]) -> NDArray[Any]:
    # Between two depths there is no surface, so depth is not blended.
    how = Image.Resampling.NEAREST if camera.is_depth else Image.Resampling.LANCZOS
    return np.asarray(Image.fromarray(picture).resize((camera.shape[1], camera.shape[0]), how))
