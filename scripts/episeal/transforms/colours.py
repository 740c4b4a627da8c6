"""`scale` and an image's `slice`: gives the encoder three channels of 8 bits, or refuses to."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.mapping import Mapping
from episeal.transforms.base import PictureChange, Transform, with_layout


class ToColours(Transform[ops.ToColours]):
    def describe(self, recording: Recording) -> Recording:
        layout, features, self._changes = recording.layout, {}, dict[str, PictureChange]()
        unfit: dict[str, Any] = {}
        for name, mapping in self.op.mappings.items():
            camera = layout.features[name]
            channels = slice(*mapping.parts[0].slice or (None,))
            if len(range(camera.shape[2])[channels]) != 3:
                unfit[name] = mapping.given | {"from": [{"array": mapping.parts[0].array, "slice": [0, 3]}]}
            features[name] = camera.changed(shape=[*camera.shape[:2], 3])
            self._changes[name] = partial(_colours, name, mapping, channels)
        if unfit:
            message = f"{', '.join(f'`{name}`' for name in unfit)} would not have 3 channels"
            raise BadInputError(
                Code.SOURCE_SETTING,
                message,
                remedy=f"Choose the colours in the source: {recipe_line('features', unfit)}.",
            )
        return with_layout(recording, features=layout.features | features)

    def apply(self, episode: Episode) -> Episode:
        passing = episode.windows
        return self.with_pictures(episode, {name: one for name, one in self._changes.items() if name not in passing})


def _colours(name: str, mapping: Mapping, channels: slice, picture: NDArray[Any]) -> NDArray[Any]:
    if picture.ndim == 2:
        raise BadInputError(Code.ROWS_VALUE, f"one image holds {picture.dtype} values, but the first holds colours")
    picture = picture[..., channels]
    if picture.dtype == np.uint8:
        return np.ascontiguousarray(picture)
    levels = np.rint(picture * (mapping.scale or 1))
    if not (levels.min() >= 0 and levels.max() <= 255) or (
        mapping.scale is None and not np.array_equal(levels, picture)
    ):
        message = f"its values, {picture.min():.3g} to {picture.max():.3g}, are not levels from 0 to 255"
        raise BadInputError(Code.SOURCE_SETTING, message, remedy=_remedy_for_floats(name, mapping, picture))
    return np.ascontiguousarray(levels, np.uint8)


def _remedy_for_floats(name: str, mapping: Mapping, picture: NDArray[Any]) -> str:
    array = mapping.parts[0].array
    as_numbers = {name.replace("observation.images.", "observation."): {"from": array, "dtype": picture.dtype.name}}
    remedy = f"To keep it as numbers, such as normals or points, give the source {recipe_line('features', as_numbers)}."
    if picture.min() >= 0 and picture.max() <= 255:
        as_colours = {name: mapping.given | {"scale": 255 if picture.max() <= 1 else 1}}
        return f"If it is colour, give the source {recipe_line('features', as_colours)}. {remedy}"
    return remedy
