"""`scale` and a picture's `slice`: gives the encoder three channels of 8 bits, or refuses to."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.recipe.source import Mapping
from episeal.transforms.base import PictureChange, Transform, with_layout

NOT_COLOUR = "Depth cannot be encoded as colour. Leave it out with `drop_features`."


class ToColours(Transform):
    def describe(self, recording: Recording) -> Recording:
        layout, features, self._changes = recording.layout, {}, dict[str, PictureChange]()
        for name, camera in layout.videos.items():
            if camera.is_depth:
                continue
            mapping = (recording.mappings or {}).get(recording.origins[name].name, Mapping.of(name))
            channels = slice(*mapping.parts[0].slice or (None,))
            if camera.shape[2] == 1:
                raise BadInputError(Code.FEATURE_CONFLICT, f"`{name}` holds values of over 8 bits", remedy=NOT_COLOUR)
            if (count := len(range(camera.shape[2])[channels])) != 3:
                remedy = "Choose the colours in the source's `features`, as in {from: [{array: ..., slice: [0, 3]}]}."
                raise BadInputError(Code.SOURCE_SETTING, f"`{name}`: it has {count} channels", remedy=remedy)
            features[name] = camera.changed(shape=[*camera.shape[:2], 3])
            self._changes[name] = partial(_colours, channels, mapping.scale)
        return with_layout(recording, features=layout.features | features)

    def apply(self, episode: Episode) -> Episode:
        passing = episode.windows
        return self.with_pictures(episode, {name: one for name, one in self._changes.items() if name not in passing})


def _colours(channels: slice, scale: float | None, picture: NDArray[Any]) -> NDArray[Any]:
    if picture.ndim == 2:
        raise BadInputError(Code.FEATURE_CONFLICT, f"it holds {picture.dtype} values", remedy=NOT_COLOUR)
    picture = picture[..., channels]
    if picture.dtype == np.uint8:
        return np.ascontiguousarray(picture)
    levels = np.rint(picture * (scale or 1))
    if not (levels.min() >= 0 and levels.max() <= 255) or (scale is None and not np.array_equal(levels, picture)):
        message = f"its values, {picture.min():.3g} to {picture.max():.3g}, are not levels from 0 to 255"
        remedy = "Give its `scale` in the source's `features`: 255 for values from 0 to 1, or 1 to round them."
        raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
    return np.ascontiguousarray(levels, np.uint8)
