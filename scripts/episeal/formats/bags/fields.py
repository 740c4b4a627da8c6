"""Finds the numbers that a path such as `pose.position` or `points[0].positions` names in a message."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.formats.bags.decoding import fields_of
from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.model.recipe_lines import recipe_line

NOT_VALUES = {"header", "timestamp", "stamp", "layout", "covariance", "time_from_start"}
JOINT_NAMES = ("name", "joint_names", "names")
USUAL_FIELDS = ("data", "cmd", "pose", "twist", "wrench", "transform")
FIELDS_LISTED = 30


class Values(NamedTuple):
    """Numbers from one message. With `are_joints`, the `names` come from the message, and may differ in the next."""

    numbers: NDArray[Any]
    names: tuple[str, ...] | None
    are_joints: bool = False


def _is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def usual_field(message: Any) -> str:
    fields = fields_of(message) or {}
    if "points" in fields and "joint_names" in fields:
        return "points.positions"
    if "joints" in fields or ("position" in fields and "name" in fields):
        return "joints.position" if "joints" in fields else "position"
    return next((name for name in USUAL_FIELDS if name in fields), "")


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yields each number, or array of numbers, with its path."""
    if (fields := fields_of(value)) is not None:
        for name, part in fields.items():
            is_constant = not isinstance(value, dict) and hasattr(type(value), name)
            if name not in NOT_VALUES and not name.endswith("_covariance") and not is_constant:
                yield from _leaves(part, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list) and not all(isinstance(one, int | float) for one in value):
        for position, part in enumerate(value):
            yield from _leaves(part, f"{path}.{position}".lstrip("."))
    elif isinstance(value, int | float | list) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    ):
        yield path, value


def numeric_fields(message: Any) -> list[str]:
    return list(dict.fromkeys(re.sub(r"\.\d+", "[0]", path) for path, _ in _leaves(message, "")))[:FIELDS_LISTED]


@functools.cache
def _steps(path: str) -> list[str]:
    return re.findall(r"[^.\[\]\s/]+", path)


def _joint_names(fields: dict[str, Any]) -> list[str] | str | None:
    found = (fields[key] for key in JOINT_NAMES if isinstance(fields.get(key), list | str) and fields[key])
    names = next(found, None)
    return list(map(str, names)) if isinstance(names, list) else names


def value_at(message: Any, path: str, topic: str) -> tuple[Any, list[str] | str | None]:
    """Returns the value at a path, and the joint names found along that path."""
    value = message
    joints: list[str] | str | None = None
    for step in _steps(path):
        if isinstance(value, list) and not re.fullmatch(r"-?\d+", step):
            parts = [fields_of(one) or {} for one in value]
            if value and all(isinstance(one.get("name"), str) and step in one for one in parts):
                given = [one for one in parts if one[step] is not None]
                value, joints = [one[step] for one in given], [one["name"] for one in given]
                continue
            if not value:  # an empty trajectory stops the robot, and commands no position
                return [], joints
            if len(value) > 1:
                message = f"a message on {topic} has {len(value)} entries where `{path}` needs one"
                remedy = "Give the entry's index, as in `points[-1].positions`. A plan's first point is not a target."
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
            value = value[0]
        if (fields := fields_of(value)) is not None and step in fields:
            value, joints = fields[step], _joint_names(fields) or joints
        elif _is_list(value) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
            if isinstance(joints, list) and len(joints) == len(value) and not fields_of(value[int(step)]):
                message = f"`{path}` takes a joint of {topic} by its position, but the order of the joints may change"
                remedy = f"Remove the position, and choose the joint with {recipe_line('names', [joints[int(step)]])}."
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
            value = value[int(step)]
            joints = joints if fields_of(value) else None
        else:
            raise AbsentPartError(
                f"{topic} has no field `{path}`. Its numeric fields are: {', '.join(numeric_fields(message)) or 'none'}"
            )
    return value, joints


def frames_at(message: Any, path: str) -> str:
    """Returns the frames that the messages along a path name, as `parent` or `parent to child`."""
    value, frames = message, ""
    for step in (*_steps(path), ""):
        if isinstance(value, list) and value:
            is_index = re.fullmatch(r"-?\d+", step)
            value = value[int(step) if is_index else 0]
            if is_index:
                continue
        fields = fields_of(value) or {}
        parent = (fields_of(fields.get("header")) or fields).get("frame_id") or fields.get("parent_frame_id")
        named = [str(frame).lstrip("/") for frame in (parent, fields.get("child_frame_id")) if frame]
        frames = " to ".join(named) or frames
        value = fields.get(step)
    return frames


def values_at(message: Any, path: str, topic: str) -> Values:
    value, joints = value_at(message, path, topic)
    leaves = list(_leaves(value, ""))
    if not leaves:
        listed = ", ".join(numeric_fields(message)) or "none"
        raise AbsentPartError(f"`{path or topic}` holds no numbers. The numeric fields of {topic} are: {listed}")
    if leaves[0][0] == "":
        numbers = np.atleast_1d(leaves[0][1])
        names = [joints] if isinstance(joints, str) and not _is_list(value) else joints
        if not isinstance(names, list):
            return Values(numbers, None)
        if len(numbers) not in (0, len(names)) or len(set(names)) < len(names):
            told = f"{len(numbers)} values in `{path}` for the joints {', '.join(map(str, names))}"
            raise BadInputError(Code.BAG_MESSAGE, f"a message on {topic} has {told}")
        return Values(numbers, tuple(names[: len(numbers)]), are_joints=True)
    names = [name + (f".{place}" if _is_list(part) else "") for name, part in leaves for place in range(np.size(part))]
    return Values(np.concatenate([np.atleast_1d(part) for _, part in leaves]), tuple(names))
