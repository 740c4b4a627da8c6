"""`depth`: turns depth maps into lerobot depth cameras, with one lossless image per row."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import image_column, to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import CAMERA_AXES, Feature
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.formulas import reference_to
from episeal.transforms.base import Transform, with_layout
from episeal.video.images import lossless


class ToDepthCameras(Transform[ops.ToDepthCameras]):
    """Runs last, after formulas have changed the unit and the maps have been moved with their cameras."""

    def describe(self, recording: Recording) -> Recording:
        layout, cameras = recording.layout, {}
        for name, unit in self.op.units.items():
            feature = layout.features[name]
            info = feature.info | {"is_depth_map": True, "depth_unit": unit}
            dtype = feature.dtype if feature.is_camera else "image"
            cameras[name] = Feature(dtype=dtype, shape=[*(feature.map_size or ()), 1], names=CAMERA_AXES, info=info)
        self._arrays = [name for name in cameras if layout.features[name].is_numeric]
        return replace(with_layout(recording, features=layout.features | cameras), statistics=None)

    def apply(self, episode: Episode) -> Episode:
        for name in self._arrays:
            maps = to_numpy(episode.rows[name]).reshape(episode.frames, *self.after.layout.features[name].shape[:2])
            if not np.isfinite(maps).all():
                self.findings.add(Code.DEPTH_INVALID, f"NaN and infinities in `{name}` became 0")
            if maps.dtype == np.float64:
                self.findings.add(Code.FEATURE_NARROWED, f"`{name}` became float32, as lerobot's depth images are")
            images = image_column(lossless(one, depth=True) for one in _as_pixels(name, maps))
            episode = episode.with_column(name, images)
        return episode


def _as_pixels(name: str, maps: NDArray[Any]) -> NDArray[Any]:
    """Convert depth maps to uint16 or float32, the types that lerobot reads."""
    if maps.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.nan_to_num(maps.astype(np.float32), copy=False, posinf=0, neginf=0)
    if not (is_held := (pixels := maps.astype(np.uint16, copy=False)) == maps).all():
        line = recipe_line("derive", {name: {"value": f"clip({reference_to(name)}, 0, 65535)", "dtype": "uint16"}})
        raise BadInputError(
            Code.ROWS_VALUE,
            f"`{name}` holds {maps[~is_held][0]}, which is not a valid depth",
            remedy=f"Bound it with {line}.",
        )
    return pixels
