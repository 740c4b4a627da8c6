"""`control_space`, `rate` and `idle_filter`: a simulator's state and action at the output rate.

All of it is float32, to the bit.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.formats.sim.episode_files import BAKE, COMMANDS, POSITIONS, TARGETS
from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy, to_numpy
from episeal.model.episode import Episode, Origin, Recording
from episeal.model.findings import AbsentPartError, BadInputError, MissingSettingError
from episeal.model.layout import TASK_COLUMN
from episeal.model.names import suggestion
from episeal.transforms.base import Transform, with_layout

FRANKA_FINGERS = {"panda_finger_joint1": 0.04, "panda_finger_joint2": 0.04}
JOINT_STILL, GRIPPER_STILL, BODY_STILL, BODY_SLOW, COMMAND_SMALL = 0.002, 0.002, 0.0005, 0.01, 0.1
RIGID_BODY = 13  # position, quaternion, linear and angular velocity
STATE, ACTION = "/computed/state", "/computed/action"
POSE = "the arm's joints, then 1 - mean(finger / travel)"
FORMULAS = {
    "state": f"of robot/joint_pos: {POSE}, clamped to 0..1",
    "joint_target": f"of robot/joint_target: {POSE}",
    "joint_pos": "the state at the next tick",
    "joint_vel": "the arm's change to the next tick times the rate, then the gripper's state at the next tick",
    "raw_cmd": "the command at the tick, as float32",
}

Floats = NDArray[np.float32]
Rows = NDArray[np.intp]


class Signal(NamedTuple):
    """A state or an action. `parts` gives half-open ranges of channels by name."""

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
                    Code.SOURCE_SETTING, f"`fingers` has `{name}`, which is not a joint: {suggestion(name, joints)}"
                )
        return cls(joints, {name: fingers[name] for name in joints if name in fingers})

    @property
    def arm(self) -> list[str]:
        return [name for name in self.joints if name not in self.travel]

    def pose(self, positions: Floats, *, clamp: bool) -> Floats:
        """Return the arm's joints, then the gripper's closedness: 0 is open and 1 closed."""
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
    """A tick is one row of the output: every `stride`-th of the episode's rows."""

    frames: int
    stride: int

    @property
    def rows(self) -> Rows:
        return np.arange(0, self.frames, self.stride)

    @property
    def ahead(self) -> Rows:
        return np.append(self.rows[1:], self.frames - 1)


def commands(arrays: dict[str, NDArray[Any]], ticks: Ticks) -> Signal:
    values = arrays[COMMANDS][ticks.rows]
    return Signal(values, [f"cmd_{i}" for i in range(values.shape[1])], {"raw_cmd": [0, values.shape[1]]})


def state(arrays: dict[str, NDArray[Any]], robot: Robot, ticks: Ticks) -> Signal:
    return robot.signal(robot.pose(arrays[POSITIONS], clamp=True)[ticks.rows], "", "arm_qpos")


def action(space: str, arrays: dict[str, NDArray[Any]], robot: Robot, ticks: Ticks, rate: int) -> Signal:
    if (needed := {"joint_target": TARGETS, "raw_cmd": COMMANDS}.get(space, POSITIONS)) not in arrays:
        raise AbsentPartError(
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
    """Apply the idle filter: of each run of ticks without motion or command, keep only the first."""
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


class Control(Transform[ops.Control]):
    def describe(self, recording: Recording) -> Recording:
        layout = recording.layout
        fps, rate = int(layout.fps), self.op.rate or layout.fps
        if rate != int(rate) or fps % rate:
            choices = ", ".join(str(divisor) for divisor in range(1, min(fps, 1000) + 1) if fps % divisor == 0)
            raise BadInputError(Code.SOURCE_SETTING, f"`rate` is {rate:g}; at {fps} fps, it must be one of {choices}")
        self._rate, self._stride, self._space = int(rate), fps // int(rate), self.op.space
        self._robot = Robot.of(layout.features[f"/{POSITIONS}"].listed_names, self.op.fingers)
        one_row = {name[1:]: np.zeros((1, *one.shape), np.float32) for name, one in layout.measurements.items()}
        signals = self._signals(one_row, Ticks(1, 1))
        features = {name: feature_of(signal.values, signal.names) for name, signal in signals.items()}
        origins = {STATE: Origin(STATE, FORMULAS["state"]), ACTION: Origin(ACTION, FORMULAS[self._space])}
        return replace(
            with_layout(recording, fps=self._rate, features=layout.features | features),
            lengths={number: frames and -(-frames // self._stride) for number, frames in recording.lengths.items()},
            origins=recording.origins | origins,
            documents=self._documents(recording, signals[STATE], signals[ACTION]),
        )

    def _signals(self, arrays: dict[str, NDArray[Any]], ticks: Ticks) -> dict[str, Signal]:
        robot = self._robot
        return {STATE: state(arrays, robot, ticks), ACTION: action(self._space, arrays, robot, ticks, self._rate)}

    def _documents(self, recording: Recording, of_state: Signal, of_action: Signal) -> dict[str, Any]:
        wanted = recording.mappings or {}
        slices = {
            section: {part: {"start": start, "end": end} for part, (start, end) in signal.parts.items()}
            for section, name, signal in (("state", "observation.state", of_state), ("action", "action", of_action))
            if name in wanted
        }
        cameras = [name for name in wanted if name.startswith("observation.images.")]
        modality = slices | {
            "video": {name.removeprefix("observation.images."): {"original_key": name} for name in cameras},
            "annotation": {"human.task_description": {"original_key": TASK_COLUMN}},
        }
        bake = {
            "control_space": self._space,
            "state_names": of_state.names,
            "action_names": of_action.names,
            "state_parts": of_state.parts,
            "action_parts": of_action.parts,
            "idle_filter": self.op.idle_filter,
        }
        return {"modality": modality, BAKE: bake | recording.documents[BAKE]}

    def apply(self, episode: Episode) -> Episode:
        arrays = {name[1:]: to_numpy(episode.rows[name]).astype(np.float32) for name in self.before.layout.measurements}
        ticks, notes = Ticks(episode.frames, self._stride), episode.notes
        keep = np.ones(len(ticks.rows), bool)
        if self.op.idle_filter:
            keep = kept_ticks(arrays, self._robot, ticks)
            notes = notes | {"dropped_ticks": np.flatnonzero(~keep).tolist()}
        if self._stride > 1 or not keep.all():
            episode = self.with_rows(episode, ticks.rows[keep], keeps_rate=False)
        rows = episode.rows
        for name, signal in self._signals(arrays, ticks).items():
            rows = rows.append_column(name, from_numpy(signal.values[keep]))
        return replace(episode, rows=rows, notes=notes)
