"""What every episode of a recording has in common: rate and features."""

import math
import re
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationInfo, field_validator

INDEX_TYPES = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
PERSISTENT = "language_persistent"
LANGUAGE_COLUMNS = (PERSISTENT, "language_events")
RESERVED_NAMES = {*INDEX_TYPES, "task", *LANGUAGE_COLUMNS}
TASK_COLUMN = "task_index"
CAMERA_AXES = ["height", "width", "channels"]
DEPTH_WORDS = {"depth", "depths"}
MASK_WORDS = {"segmentation", "seg"}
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


class Role(StrEnum):
    """What a feature means, whichever way it is stored."""

    CAMERA = "camera"
    DEPTH = "depth"
    MASK = "mask"  # a segmentation
    FLAG = "flag"  # a state that holds or does not, such as a closed gripper
    START = "start"  # marks an episode's first row
    END = "end"  # marks its last
    EVENT = "event"  # a step led to something, such as a success
    REWARD = "reward"
    DISCOUNT = "discount"
    TEXT = "text"
    MEASUREMENT = "measurement"
    LOOKAHEAD = "lookahead"  # a copy of the next row's measurement


OUTCOMES = (Role.START, Role.END, Role.EVENT, Role.REWARD, Role.DISCOUNT)
# The whole last part of a name, as lerobot, RLDS, robomimic, D4RL, Gymnasium and ManiSkill have it.
OUTCOME_NAMES = {
    Role.START: r"is_first",
    Role.END: r"is_last|(is_|episode_)?(dones?|truncated|truncations?|timeouts?)",
    Role.EVENT: r"(\w+_)?(success(es|ful)?|succeeded)|(is_)?(fail(ed|ure)?|termina(ls?|ted|tions?|te_episode))",
    Role.DISCOUNT: r"discounts?",
}
REWARD = re.compile(r"reward|(\b|_)rews?(\b|_)", re.IGNORECASE)
# Words for a total of rewards, or for something that describes a reward.
NO_STEP_REWARD = re.compile(
    r"observation|total|cumulative|sum|max|min|mean|avg|average|std|return|go|episode|mc"
    r"|prob(s|ability|abilities)?|logits?|class|label|type|id|index|mask|scale|weights?|coef(f|ficient)?|threshold"
)
# `linear` and `angular` are the parts of a twist, unless the name also says `delta`.
VELOCITY = re.compile(r"(?<!le)(?<!tra)vel|speed|twist|^(?!.*delta).*(linear|angular)|(\b|_)[vw][xyz]\b", re.IGNORECASE)
DIFFERENCE = re.compile(r"delta|displacement|increment|(\b|_)d([xyz]|r[xyz]|roll|pitch|yaw)\b", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.lower())


def role_of(name: str, feature: Feature, earlier: Role | None) -> Role:
    """Return the role that a feature's form and name give it. Nothing else reads a role from a name.

    A depth map, mask, flag or outcome keeps its `earlier` role under any name, for as long as its form allows.
    """
    earlier = None if name in (STATE, ACTION) else earlier  # a policy takes these for measurements
    words = set(words_of(name))
    shape = feature.shape
    is_map = feature.is_numeric and len(shape) > 1 and shape[2:] in ([], [1]) and min(shape[:2]) > 4
    if feature.is_depth or ((is_map or feature.is_camera) and (earlier is Role.DEPTH or words & DEPTH_WORDS)):
        return Role.DEPTH
    if is_map and (earlier is Role.MASK or words & MASK_WORDS):
        return Role.MASK
    if not feature.is_numeric:
        return Role.CAMERA if feature.is_camera else Role.TEXT
    if earlier is Role.REWARD or (REWARD.search(name) and not any(map(NO_STEP_REWARD.fullmatch, words))):
        return Role.REWARD
    is_next = name.startswith("next.")
    if name.startswith("next.observation"):
        return Role.LOOKAHEAD
    if feature.dtype != "bool" and feature.size > 1:
        return Role.LOOKAHEAD if is_next else Role.MEASUREMENT
    for role, pattern in OUTCOME_NAMES.items():
        if re.fullmatch(pattern, name.lower().rpartition(".")[2].removesuffix("_flag")):
            return role
    if earlier in OUTCOMES:
        return earlier
    if is_next:
        return Role.LOOKAHEAD if feature.dtype.startswith("float") else Role.EVENT
    return Role.FLAG if feature.dtype == "bool" or earlier is Role.FLAG else Role.MEASUREMENT


class Layout(BaseModel, frozen=True):
    """The rate and features of a recording.

    `features` leaves out the five index features. `labels` maps each column of text indices, such as `task_index`, to
    the table of those texts: `tasks` or `subtasks`. Each feature gets its entry in `roles` when a layout is made.
    """

    fps: int | float
    robot_type: str | None = None
    features: dict[str, Feature]
    labels: dict[str, str] = {TASK_COLUMN: "tasks"}
    roles: dict[str, Role] = Field({}, validate_default=True)

    @field_validator("roles")
    @classmethod
    def _of_each_feature(cls, known: dict[str, Role], fields: ValidationInfo) -> dict[str, Role]:
        features = fields.data.get("features", {})
        labels = fields.data.get("labels", {})  # an episode has their texts, not the indices
        return {
            name: Role.TEXT if name in labels else role_of(name, feature, known.get(name))
            for name, feature in features.items()
        }

    def changed(self, **keys: Any) -> "Layout":
        return Layout.model_validate(dict(self) | keys)

    def with_role(self, *roles: Role) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if self.roles[name] in roles}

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
        """The depth maps and the masks. Both have one value for each pixel, which must not be blended."""
        return list(self.with_role(Role.DEPTH, Role.MASK))

    @property
    def measurements(self) -> dict[str, Feature]:
        return {
            name: feature for name, feature in self.features.items() if feature.is_numeric and name not in self.labels
        }


def stored_rate(fps: float) -> int | float:
    """Returns a whole rate as an integer, so that `30` and `30.0` give the same files."""
    return int(fps) if fps == int(fps) else fps


def is_safe_feature_name(name: str) -> bool:
    """Whether a name is safe as a folder and in a line of SHA256SUMS, where a camera's name ends up."""
    usable = name.isprintable() and name.strip(". ") != "" and len(name.encode()) <= 200
    return usable and not {"/", "\\"} & set(name)
