"""From a trajectory to state and action at the output rate. All of it is float32, to the bit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.names import suggestion

FRANKA_FINGERS = {"panda_finger_joint1": 0.04, "panda_finger_joint2": 0.04}
JOINT_STILL, GRIPPER_STILL, BODY_STILL, BODY_SLOW, COMMAND_SMALL = 0.002, 0.002, 0.0005, 0.01, 0.1
RIGID_BODY = 13  # position, quaternion, linear and angular velocity
POSITIONS, TARGETS, COMMANDS = "robot/joint_pos", "robot/joint_target", "action"

Floats = NDArray[np.float32]
Rows = NDArray[np.intp]


class Signal(NamedTuple):
    """`parts` gives half-open ranges of channels by name."""

    values: Floats
    names: list[str]
    parts: dict[str, list[int]]


@dataclass(frozen=True)
class Robot:
    joints: list[str]
    travel: dict[str, float]

    @classmethod
    def of(cls, joints: list[str], fingers: dict[str, float] | None) -> "Robot":
        if fingers is None:
            found = [name for name in joints if "finger" in name.lower() or "gripper" in name.lower()]
            if unknown := [name for name in found if name not in FRANKA_FINGERS]:
                example = "{" + ", ".join(f"{name}: 0.04" for name in found) + "}"
                raise MissingSettingError(f"the travel of finger `{unknown[0]}` is not known", {"fingers": example})
            fingers = {name: FRANKA_FINGERS[name] for name in found}
        for name in fingers:
            if name not in joints:
                raise BadInputError(
                    Code.SOURCE_SETTING, f"`fingers` has `{name}`, which is no joint: {suggestion(name, joints)}"
                )
        return cls(joints, {name: fingers[name] for name in joints if name in fingers})

    @property
    def arm(self) -> list[str]:
        return [name for name in self.joints if name not in self.travel]

    def pose(self, positions: Floats, *, clamp: bool) -> Floats:
        """The arm's joints, then the gripper's closedness: 0 is open and 1 closed."""
        closed = np.zeros(len(positions), np.float32)
        if self.travel:
            fingers = positions[:, [self.joints.index(name) for name in self.travel]]
            opening = (fingers / np.array(list(self.travel.values()), np.float32)).mean(axis=1)
            closed = 1 - (np.clip(opening, 0, 1) if clamp else opening)
        return np.column_stack([positions[:, [self.joints.index(name) for name in self.arm]], closed])

    def signal(self, values: Floats, suffix: str, arm_part: str, gripper_part: str = "gripper_qpos") -> Signal:
        arm = len(self.arm)
        names = [*(name + suffix for name in self.arm), "gripper"]
        return Signal(values, names, {arm_part: [0, arm], gripper_part: [arm, arm + 1]})


@dataclass(frozen=True)
class Ticks:
    """A tick is one row of the output: every `stride`-th frame of the video, and the row that it shows."""

    frame_rows: Rows
    stride: int

    @property
    def frames(self) -> Rows:
        return np.arange(0, len(self.frame_rows), self.stride)

    @property
    def rows(self) -> Rows:
        return self.frame_rows[:: self.stride]

    @property
    def ahead(self) -> Rows:
        return np.append(self.rows[1:], self.frame_rows[-1])


def commands(arrays: dict[str, NDArray[Any]], ticks: Ticks) -> Signal:
    values = arrays[COMMANDS][ticks.rows]
    return Signal(values, [f"cmd_{i}" for i in range(values.shape[1])], {"raw_cmd": [0, values.shape[1]]})


def state(arrays: dict[str, NDArray[Any]], robot: Robot, ticks: Ticks) -> Signal:
    return robot.signal(robot.pose(arrays[POSITIONS], clamp=True)[ticks.rows], "", "arm_qpos")


def action(space: str, arrays: dict[str, NDArray[Any]], robot: Robot, ticks: Ticks, rate: int) -> Signal:
    if (needed := {"joint_target": TARGETS, "raw_cmd": COMMANDS}.get(space, POSITIONS)) not in arrays:
        raise MissingSettingError(
            f"control space {space} needs `{needed}`, which traj.npz lacks", {"control_space": "joint_pos"}
        )
    if space == "raw_cmd":
        return commands(arrays, ticks)
    if space == "joint_target":
        return robot.signal(
            robot.pose(arrays[TARGETS], clamp=False)[ticks.rows], "_target", "arm_qpos_target", "gripper_target"
        )
    pose = robot.pose(arrays[POSITIONS], clamp=True)
    values = pose[ticks.ahead]
    if space == "joint_pos":
        return robot.signal(values, "", "arm_qpos")
    values[:, :-1] = (values[:, :-1] - pose[ticks.rows, :-1]) * np.float32(rate)
    return robot.signal(values, "_vel", "arm_qvel")


def kept_ticks(arrays: dict[str, NDArray[Any]], robot: Robot, ticks: Ticks) -> NDArray[np.bool_]:
    """The idle filter: of each run of ticks in which nothing moves or is commanded, only the first stays."""
    now = ticks.rows
    then = np.append(now[1:], now[-1])
    pose = robot.pose(arrays[POSITIONS], clamp=True)
    moved = np.abs(pose[then] - pose[now])
    idle = (moved[:, :-1] < JOINT_STILL).all(axis=1) & (moved[:, -1] < GRIPPER_STILL)
    for name, array in arrays.items():
        if name.startswith("scene/") and array.ndim > 1 and array.shape[-1] == RIGID_BODY:
            bodies = array.reshape(len(array), -1, RIGID_BODY)
            idle &= (np.abs(bodies[then, :, :3] - bodies[now, :, :3]) < BODY_STILL).all(axis=(1, 2))
            idle &= (np.abs(bodies[now, :, 7:]) < BODY_SLOW).all(axis=(1, 2))
    if COMMANDS in arrays:
        idle &= (np.abs(arrays[COMMANDS][now, :6]) < COMMAND_SMALL).all(axis=1)
    return np.append(True, ~(idle[1:] & idle[:-1]))
