"""`flip`, `turn` and `channel_order`: turn images upright, and swap red and blue."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.layout import Feature
from episeal.recipe.pictures import entry_for
from episeal.recipe.source import Mapping
from episeal.transforms.pictures import Change, PictureTransform

AXES = {"none": (), "vertical": (0,), "horizontal": (1,), "both": (0, 1)}


class _OfMappedPictures(PictureTransform):
    def mapping(self, name: str | None) -> Mapping | None:
        """Return the source's `features` entry for a feature. It overrides the source's own keys."""
        if name is None or self.level is not self.source:
            return None
        return (self.before.mappings or {}).get(self.before.origins[name].name)


class Flip(_OfMappedPictures):
    def change_of(self, name: str, feature: Feature) -> Change | None:
        mappings = (self.mapping(one) for one in (name, self._views[name]))
        flip = next((mapping.flip for mapping in mappings if mapping and mapping.flip), None)
        default = self.before.flip if self.level is self.source else "none"
        axes, turn = AXES[flip or self.entry(self.level.flip, name) or default], self.entry(self.level.turn, name) or 0
        size = feature.shape[1::-1] if turn % 180 else feature.shape[:2]
        return Change(partial(_flipped, axes, turn // 90), size) if axes or turn else None

    def has_entry(self, name: str) -> bool:
        return any(self.entry(entries, name) is not None for entries in (self.level.flip, self.level.turn))


class SwapColours(_OfMappedPictures):
    """Swaps BGR to RGB at most once. `channel_order` states a fact, so only its most specific entry counts."""

    def change_of(self, name: str, feature: Feature) -> Change | None:
        mapping, last_name = self.mapping(name), self.dataset.rename.get(name, name)
        order = (
            (mapping and mapping.channel_order)
            or entry_for(self.source.channel_order, name)
            or entry_for(self.dataset.channel_order, last_name)
        )
        is_colour = feature.is_camera and feature.shape[2] > 1 and not feature.is_depth
        if not order and self.before.origins[name].name in self.before.traits.unknown_colours:
            self.findings.add(Code.SOURCE_COLOURS, f"the images of `{name}` were taken to be RGB")
        return Change(_swapped, feature.shape[:2], moves_content=False) if is_colour and order == "bgr" else None


def _flipped(axes: tuple[int, ...], turns: int, picture: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.rot90(np.flip(picture, axes), -turns))


def _swapped(picture: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(picture[:, :, ::-1])
