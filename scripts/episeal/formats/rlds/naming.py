"""Which keys of a step become which features: as the recipe says, and otherwise by default names."""

import re
from collections.abc import Iterable

from episeal.formats.footage import camera_feature
from episeal.formats.naming import SMALLEST_SIDE, add_feature, included_whole, refuse_joined_cameras, unreserved
from episeal.formats.reading import Reading
from episeal.formats.rlds.features import INTEGERS, Leaf
from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.model.layout import STATE, Feature
from episeal.model.names import suggestion
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import MappedSettings

TASK_KEYS = (
    "steps/language_instruction",
    "steps/observation/natural_language_instruction",
    "steps/natural_language_instruction",
    "steps/observation/language_instruction",
    "steps/observation/instruction",
    "steps/instruction",
    "language_instruction",
    "episode_metadata/language_instruction",
)
WHOLE_NAMES = {"observation": STATE, "reward": "next.reward"}
MAP_NAME = re.compile(r"depth|seg|mask", re.IGNORECASE)
# The usual order of an end-effector action, which a suggested formula then has.
ACTION_ORDER = ("world_vector", "rotation_delta")


def task_leaf(leaves: Iterable[Leaf]) -> Leaf | None:
    spelling = {
        leaf.key: leaf
        for leaf in leaves
        if not leaf.unfit and (leaf.kind == "text" or (leaf.dtype in INTEGERS and len(leaf.shape) == 1))
    }
    return next((spelling[key] for key in TASK_KEYS if key in spelling), None)


def _storage(leaf: Leaf) -> str:
    """Returns how a key is stored. Only visual images become video; depth and masks stay 16-bit images or numbers."""
    if leaf.kind == "image" and leaf.dtype == "uint16":
        return "image"
    if leaf.dtype == "uint8" and len(leaf.shape) == 3:
        if leaf.kind == "image":
            is_seen = leaf.shape[2] >= 3 or (leaf.shape[2] == 1 and not MAP_NAME.search(leaf.path))
        else:
            is_seen = leaf.shape[2] == 3 and min(leaf.shape[:2]) >= SMALLEST_SIDE
        return "video" if is_seen else leaf.dtype
    return leaf.stored_dtype


def feature_for(leaf: Leaf) -> Feature:
    storage = _storage(leaf)
    if storage == "video":
        return camera_feature(leaf.shape[0], leaf.shape[1], max(leaf.shape[2], 3))
    if storage == "image":
        return camera_feature(*leaf.shape).changed(dtype="image")
    return Feature(dtype=storage, shape=list(leaf.shape) or [1])


def _is_camera(leaf: Leaf) -> bool:
    return _storage(leaf) in ("video", "image")


def default_name(leaf: Leaf) -> str:
    if _is_camera(leaf):
        key = leaf.path.removeprefix("observation/").removeprefix("images/")
        return f"observation.images.{key.replace('/', '.')}"
    return unreserved(WHOLE_NAMES.get(leaf.path) or leaf.path.replace("/", "."))


def _rank(leaf: Leaf) -> tuple[str, int]:
    group, _, part = leaf.path.partition("/")
    if group != "action":
        return group, 0
    return group, ACTION_ORDER.index(part) if part in ACTION_ORDER else len(ACTION_ORDER) + ("gripper" in part)


def _check_recipe(steps: dict[str, Leaf], cameras: set[str], reading: Reading[MappedSettings]) -> None:
    for name, mapping in reading.settings.features.items():
        if name in reading.dropped:
            continue
        for part in mapping.parts:
            if part.array not in steps:
                hint = suggestion(part.array, list(steps))
                raise AbsentPartError(f"`{name}` is made from `{part.array}`, which is not a key of a step: {hint}")
            if unfit := steps[part.array].unfit:
                message = f"`{name}` is made from `{part.array}`, which cannot be included: {unfit}"
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=f"Remove `{name}` from `features`.")
        refuse_joined_cameras(name, mapping, cameras)
        if mapping.size:
            message = f"`size` is only for flat rows of pixels, but RLDS states the shape of `{mapping.parts[0].array}`"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy=f"Remove `size` from `{name}`, or use `resize`.")


def plan_features(steps: dict[str, Leaf], task: Leaf | None, reading: Reading[MappedSettings]) -> dict[str, Mapping]:
    """Maps each feature to its keys.

    Every key but the task's is included whole in some feature. Unfit keys get a name too, so that they can be dropped.
    """
    cameras = {path for path, leaf in steps.items() if _is_camera(leaf)}
    _check_recipe(steps, cameras, reading)
    features = dict(reading.settings.features)
    taken = included_whole(features, cameras)
    for leaf in sorted(steps.values(), key=_rank):
        if leaf.path not in taken and leaf != task:
            add_feature(features, leaf.path, default_name(leaf))
    return features
