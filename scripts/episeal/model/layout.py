"""What every episode of a recording has in common: rate and features."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt

INDEX_TYPES = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
LANGUAGE_COLUMNS = ("language_persistent", "language_events")
RESERVED_NAMES = {*INDEX_TYPES, "task", *LANGUAGE_COLUMNS}
TASK_COLUMN = "task_index"
CAMERA_AXES = ["height", "width", "channels"]
# These say what kind of image a feature holds. The other words of its name say which camera took it.
DEPTH_WORDS, SEGMENTATION_WORDS = {"depth", "depths"}, {"segmentation", "seg"}
PICTURE_WORDS = {"observation", "obs", "sensor", "data", "image", "images", "rgb", "color", "colour", "map"}
PICTURE_WORDS |= DEPTH_WORDS | SEGMENTATION_WORDS | {"instance", "class", "element", "semantic"}
STATE, ACTION = "observation.state", "action"
MOST_AXES = 5  # of one value of a feature; lerobot reads no more
TIME_TOLERANCE = 1e-4  # seconds; lerobot fails on a row whose image is further away


class Feature(BaseModel):
    """One entry of LeRobot's `features`. Keys that we do not know are kept."""

    model_config = ConfigDict(extra="allow", frozen=True)

    dtype: str
    shape: list[NonNegativeInt]
    names: Any = None

    @property
    def info(self) -> dict[str, Any]:
        info = (self.model_extra or {}).get("info")
        return info if isinstance(info, dict) else {}

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        return bool(self.info.get("is_depth_map"))

    @property
    def is_numeric(self) -> bool:
        return self.dtype.startswith(("float", "int", "uint", "bool"))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def map_size(self) -> list[int] | None:
        """Height and width, if it has one value for each pixel. Anything as small as a pose matrix has no pixels."""
        sides = [side for side in self.shape if side != 1]
        return sides if len(sides) == 2 and len(self.shape) <= 3 and min(sides) > 4 else None

    @property
    def listed_names(self) -> list[str]:
        """The names as one list, whichever of LeRobot's spellings they have."""
        names = self.names
        if isinstance(names, dict):
            if all(isinstance(position, int) for position in names.values()):
                return sorted(names, key=names.__getitem__)
            names = list(names.values())
        if not isinstance(names, list):
            return []
        return [str(name) for part in names for name in (part if isinstance(part, list) else [part])]

    @property
    def channel_names(self) -> list[str]:
        """A name for each channel of the last axis, or its position where it has none."""
        names, width = self.listed_names, self.shape[-1]
        return names if len(names) == width and len(self.shape) == 1 else [str(i) for i in range(width)]

    def changed(self, **keys: Any) -> "Feature":
        return Feature.model_validate(self.model_dump() | keys)


INDEX_FEATURES = {name: Feature(dtype=dtype, shape=[1]) for name, dtype in INDEX_TYPES.items()}


class Layout(BaseModel, frozen=True):
    """The rate and features of a recording.

    `features` leaves out the five index features. `labels` maps each column of text indices, such as `task_index`, to
    the table of those texts: `tasks` or `subtasks`.
    """

    fps: int | float
    robot_type: str | None = None
    features: dict[str, Feature]
    labels: dict[str, str] = {TASK_COLUMN: "tasks"}

    @property
    def all_features(self) -> dict[str, Feature]:
        return self.features | INDEX_FEATURES

    @property
    def cameras(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if feature.is_camera}

    @property
    def videos(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if feature.dtype == "video"}

    @property
    def values(self) -> dict[str, Feature]:
        """The features whose values are stored in columns: all except videos and labels."""
        return {
            name: feature
            for name, feature in self.features.items()
            if feature.dtype != "video" and name not in self.labels
        }

    @property
    def depth_maps(self) -> list[str]:
        return [name for name, feature in self.features.items() if _is_depth_map(name, feature)]

    def views(self, source_names: Mapping[str, str]) -> dict[str, str | None]:
        """Map each camera to None, and each depth map to the camera whose name it shares, now or in the source.

        For example, `top_depth` and `observation.depth.top` both belong to `observation.images.top` or `top_rgb`.
        """
        depths = self.depth_maps
        views: dict[str, str | None] = {name: None for name in self.cameras if name not in depths}
        colours = list(views)
        for name in depths:
            for names in (dict[str, str](), source_names):
                place = _place_of(names.get(name, name))
                alike = [camera for camera in colours if _place_of(names.get(camera, camera)) == place]
                views[name] = alike[0] if len(alike) == 1 else views.get(name)
        return views

    @property
    def measurements(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.values.items() if feature.is_numeric}


def stored_rate(fps: float) -> int | float:
    """Returns a whole rate as an integer, so that `30` and `30.0` give the same files."""
    return int(fps) if fps == int(fps) else fps


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.lower())


def _is_depth_map(name: str, feature: Feature) -> bool:
    is_map = (
        feature.is_numeric and len(feature.shape) > 1 and feature.shape[2:] in ([], [1]) and min(feature.shape[:2]) > 4
    )
    words = set(_words(name))
    if is_map:  # a segmentation also has one value a pixel that must not be blended, so it is moved like depth
        return bool(words & (DEPTH_WORDS | SEGMENTATION_WORDS))
    return feature.is_depth or (feature.is_camera and bool(words & DEPTH_WORDS))


def _place_of(name: str) -> list[str]:
    return [word for word in _words(name) if word not in PICTURE_WORDS]


def is_safe_feature_name(name: str) -> bool:
    """Whether a name is safe as a folder and in a line of SHA256SUMS, where a camera's name ends up."""
    usable = name.isprintable() and name.strip(". ") != "" and len(name.encode()) <= 200
    return usable and not {"/", "\\"} & set(name)
