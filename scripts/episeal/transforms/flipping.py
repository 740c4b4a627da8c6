"""`flip` and `channel_order`: turns pictures upright, and swaps red and blue."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.episode import Episode
from episeal.transforms.base import PictureChange, Transform

AXES = {"none": (), "vertical": (0,), "horizontal": (1,), "both": (0, 1)}


class Flip(Transform):
    def apply(self, episode: Episode) -> Episode:
        changes: dict[str, PictureChange] = {}
        for camera in episode.videos:
            if mapping := (self.before.mappings or {}).get(self.before.origins[camera].name):
                is_swapped = (mapping.channel_order or self.source.channel_order) == "bgr"
                if axes := AXES[mapping.flip or self.source.flip or self.before.flip] + (2,) * is_swapped:
                    changes[camera] = partial(_flipped, axes)
        return self.with_pictures(episode, changes)


def _flipped(axes: tuple[int, ...], picture: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.flip(picture, axes))
