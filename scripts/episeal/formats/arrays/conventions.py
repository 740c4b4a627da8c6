"""How the known tools lay episodes out in a tree. A new layout is one function in `CONVENTIONS`."""

import contextlib
import fnmatch
import itertools
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from natsort import natsorted

from episeal.formats.arrays import SUCCESS
from episeal.formats.arrays.lost_chunks import lost_rows
from episeal.formats.arrays.tree import Tree, brief, plain
from episeal.formats.splits import HELD_OUT_NAME
from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.recipe.labels import Label
from episeal.recipe.pictures import Flip
from episeal.recipe.reading import ArraySettings

DEMO = re.compile(r"data/demo_(\d{1,9})")
TRAJECTORY = re.compile(r"traj_(\d{1,9})")
ENDS = "meta/episode_ends"
# Under these names, an attribute or an array with one text gives the task, and an attribute the rate.
TASK_NAMES = ("language_instruction", "language_raw", "instruction", "lang", "task_description")
LANGUAGE_CODE = re.compile(r"[a-z]{2}([_-][A-Z]{2})?")
RATE_NAMES = ("fps", "frame_rate", "control_freq")
LIBERO_STATE = ("obs/ee_states", "obs/gripper_states")
LIBERO_WIDTHS = [(6,), (2,)]
ROBOSUITE_STATE = ("obs/robot0_eef_pos", "obs/robot0_eef_quat", "obs/robot0_gripper_qpos")
ROTATION_FORMS: dict[tuple[str, ...], str] = {LIBERO_STATE: "rotvec", ROBOSUITE_STATE: "quat_xyzw"}
# In `env_args`: the controllers of robosuite 1.4 and 1.5, and Isaac Lab's environments with relative poses.
DIFFERENCES = re.compile(r'"control_delta":\s*true|"input_type":\s*"delta"|-IK-Rel-')
UMI_ARM = ("eef_pos", "eef_rot_axis_angle", "gripper_width")
UMI_STATES = tuple(tuple(f"robot{arm}_{part}" for arm in range(arms) for part in UMI_ARM) for arms in (2, 1))


@dataclass(frozen=True)
class Span:
    """Where one episode is: a group of its own, or some `rows` of a group that all episodes share."""

    number: int
    group: str
    rows: range | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    task: str | None = None
    labels: dict[str, Label] = field(default_factory=dict)


@dataclass(frozen=True)
class Convention:
    """One tool's layout of episodes.

    `states` are the sets of arrays that can make `observation.state`; the first that is present is used. With
    `copies_state`, those arrays also keep their own features, and the state does not count for splits. Arrays that
    start with one of `once` are not per step, and those in `bookkeeping` describe the storage. `spare_rows` is how many
    rows an array may have after the last action. With `swaps_colours`, its image files may have red and blue swapped.
    """

    name: str
    spans: list[Span]
    states: tuple[tuple[str, ...], ...] = ()
    copies_state: bool = False
    once: tuple[str, ...] = ()
    bookkeeping: tuple[str, ...] = ()
    spare_rows: int = 0
    fps: float | None = None
    task: str | None = None
    flip: Flip = "none"
    swaps_colours: bool = False
    has_differences: bool = False  # as its `actions`
    late: tuple[str, ...] = ()  # how the arrays start that were recorded after their row's action
    attributes: dict[str, Any] = field(default_factory=dict)


def _inside(text: Any, *keys: str) -> Any:
    """Returns a value in an attribute that holds JSON."""
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        value = json.loads(text)
        for key in keys:
            value = value[key]
        return value
    return None


def _rate(value: Any, digits: int = 3) -> float | None:
    """Returns a valid rate or None. It is rounded, as float32 and a step of 0.0166667 s add noise."""
    is_rate = isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf
    return round(value, digits) or None if is_rate else None


def _text(value: Any) -> str | None:
    """Returns the text of a string, or of a list that repeats one string."""
    value = value[0] if isinstance(value, list) and value and value.count(value[0]) == len(value) else value
    return value.strip() or None if isinstance(value, str) else None


def _task_of(tree: Tree, group: str, attributes: dict[str, Any]) -> str | None:
    """Finds a group's task. RoboCasa stores it inside `ep_meta`."""
    said = [_inside(attributes.get("ep_meta"), "lang"), *map(attributes.get, TASK_NAMES)]
    for name in (name for name in TASK_NAMES if name in tree.below(group)):
        if len((array := tree.array(group, name)).shape) <= 1 and array.dtype.kind in "OSUT" and not array.fault:
            said.append(plain(array.read()))
    return next((text for text in map(_text, said) if text and not LANGUAGE_CODE.fullmatch(text)), None)


def _described(tree: Tree, span: Span) -> Span:
    """Adds what an episode's own group says: its task and, for a demo, whether it succeeded."""
    attributes = tree.attributes(span.group)
    success = attributes.get(SUCCESS) if DEMO.fullmatch(span.group) else None
    if isinstance(success, list) and len(success) == 1:  # as from a tensor with one environment
        success = success[0]
    labels = {SUCCESS: success} if isinstance(success, Label) else {}
    return replace(span, task=_task_of(tree, span.group, attributes), labels=labels)


def _simulation_rate(env_args: Any) -> float | None:
    """Returns the control rate. robosuite states it, and Isaac Lab records a row every `decimation` physics steps."""
    step, steps = (_inside(env_args, "sim_args", key) for key in ("dt", "decimation"))
    of_physics = _rate(1 / (step * steps)) if _rate(step, 9) and _rate(steps) else None
    return _rate(_inside(env_args, "env_kwargs", "control_freq"), 15) or of_physics


def cut_at_ends(tree: Tree, ends: str, group: str) -> list[Span]:
    stops = tree.array(ends).read()
    if stops.ndim == 1 and not stops.all() and lost_rows(tree.array(ends), is_vital=True):
        raise BadInputError(Code.FILE_MISSING, f"`{ends}` lacks a chunk", tree.file)
    if stops.ndim != 1 or stops.dtype.kind not in "iu" or (np.diff(stops.astype(np.int64), prepend=0) < 0).any():
        remedy = "It must hold the row after each episode's last, as integers. Correct it, or set `episode_ends`."
        raise BadInputError(Code.EPISODES_INVALID, f"`{ends}` is not a list of ascending rows", tree.file, remedy)
    starts = [0, *stops.tolist()]
    return [Span(number, group, range(starts[number], stop)) for number, stop in enumerate(stops.tolist())]


def _declared(tree: Tree, settings: ArraySettings) -> Convention | None:
    if settings.episode_ends:
        if settings.episode_ends not in tree.names:
            raise AbsentPartError(f"`episode_ends`: there is no array `{settings.episode_ends}`")
        return Convention(
            "declared", cut_at_ends(tree, settings.episode_ends, ""), bookkeeping=(settings.episode_ends,)
        )
    if settings.episode_groups:
        pattern = settings.episode_groups.strip("/")
        groups = [
            name for name in tree.groups if name.count("/") == pattern.count("/") and fnmatch.fnmatchcase(name, pattern)
        ]
        if not groups:
            raise AbsentPartError(f"`episode_groups`: no group matches `{pattern}`")
        return Convention(
            "declared", [Span(number, group, notes={"group": group}) for number, group in enumerate(natsorted(groups))]
        )
    return None


def held_out_by_masks(spans: list[Span]) -> dict[str, list[int]]:
    """robomimic's other masks, such as `20_percent` or `better`, are filters and not splits.

    A filter has its own split, such as `better_valid`. Those count where the file has no plain one.
    """
    found: dict[str, list[int]] = {}
    for span in spans:
        for name in filter(HELD_OUT_NAME.fullmatch, span.notes.get("masks", ())):
            found.setdefault(name, []).append(span.number)
    of_filters = [span.number for span in spans if any(name.endswith("_valid") for name in span.notes.get("masks", ()))]
    if of_filters and not any(name.lower().startswith(("val", "dev")) for name in found):
        taken = set(itertools.chain(*found.values()))
        found["valid"] = [number for number in of_filters if number not in taken]
    return found


def _demos(tree: Tree, settings: ArraySettings) -> Convention | None:
    """Detects the layout of robomimic, and of the tools that adopted it."""
    numbered = sorted((int(match[1]), match[0]) for match in map(DEMO.fullmatch, tree.groups) if match)
    for (number, group), (following, other) in itertools.pairwise(numbered):
        if number == following and not (settings.episode_groups or settings.episode_ends):
            remedy = 'Set the source\'s `episode_groups: "data/*"`.'
            raise BadInputError(Code.EPISODES_INVALID, f"{group} and {other} have the same number", tree.file, remedy)
    attributes = tree.attributes("data")
    if not numbered and "env_args" not in attributes:
        return None
    masks = {name: set(map(str, plain(tree.array("mask", name).read().ravel()))) for name in tree.below("mask")}
    spans = [
        Span(number, group, notes={"masks": [name for name in masks if group[5:] in masks[name]]} if masks else {})
        for number, group in numbered
    ]
    task = _inside(attributes.get("problem_info"), "language_instruction")
    demos = Convention(
        "robomimic",
        spans,
        states=(ROBOSUITE_STATE, ("obs/flat",)),
        fps=_simulation_rate(attributes.get("env_args")),
        task=task.strip('"') if isinstance(task, str) else None,
        bookkeeping=tuple(f"mask/{name}" for name in masks),
        has_differences=bool(DIFFERENCES.search(str(attributes.get("env_args")))),
        attributes=brief(attributes),
    )
    arrays = tree.below(spans[0].group) if spans else []
    # Scripts that replay LIBERO, such as OpenVLA's, write its arrays without its attributes.
    widths = [tree.array(spans[0].group, name).shape[1:] for name in LIBERO_STATE if name in arrays]
    if "problem_info" in attributes or widths == LIBERO_WIDTHS:
        flip: Flip = "none" if attributes.get("macros_image_convention") == "opencv" else "vertical"
        is_replayed = "problem_info" not in attributes
        states = (ROBOSUITE_STATE,) if is_replayed and set(ROBOSUITE_STATE) <= set(arrays) else (LIBERO_STATE,)
        # LIBERO stores what each step returned. robomimic's extraction does not, and adds `next_obs`.
        groups = {name.partition("/")[0] for name in arrays}
        is_late = not is_replayed and "obs" in groups and "next_obs" not in groups
        return replace(
            demos,
            late=("obs/", "robot_states") if is_late else (),
            has_differences=True,
            name="libero",
            states=states,
            copies_state=is_replayed and LIBERO_STATE in states,
            flip=flip,
        )
    if any(name.startswith("initial_state/") for name in arrays) or _inside(attributes.get("env_args"), "sim_args"):
        return replace(demos, name="isaac-lab", states=(), once=("initial_state/",))
    return replace(demos, copies_state="obs/flat" in arrays and not set(ROBOSUITE_STATE) <= set(arrays))


def _maniskill(tree: Tree, _settings: ArraySettings) -> Convention | None:
    """Detects ManiSkill, whose observations and simulator states have an extra row for the last action's result."""
    groups = {int(match[1]): match[0] for match in map(TRAJECTORY.fullmatch, tree.groups) if match}
    if not any("actions" in tree.below(group) for group in groups.values()):
        return None
    spans = [Span(number, groups[number]) for number in sorted(groups)]
    states = (("obs/agent/qpos",), ("obs",))
    return Convention("maniskill", spans, states=states, copies_state=True, once=("env_init_state",), spare_rows=1)


def _replay_buffer(tree: Tree, settings: ArraySettings) -> Convention | None:
    if ENDS not in tree.names or settings.episode_ends or settings.episode_groups:
        return None
    buffer = Convention("diffusion-policy", cut_at_ends(tree, ENDS, "data"), bookkeeping=(ENDS,))
    if {"state", "agent_pos"} & set(tree.below("data")):
        return replace(buffer, states=(("state",), ("agent_pos",)))
    return replace(buffer, states=(("robot_eef_pose",), *UMI_STATES), copies_state=True)


def _aloha(tree: Tree, _settings: ArraySettings) -> Convention | None:
    if "observations/qpos" not in tree.names:
        return None
    # `compress_len` is not used: a JPEG marks its own end, and the array does not name each row's camera.
    return Convention("aloha", [Span(0, "")], states=(("observations/qpos",),), bookkeeping=("compress_len",))


def _swaps_colours(tree: Tree) -> bool:
    """Returns whether a recorder wrote the tree that gives RGB to OpenCV's encoder, which expects BGR.

    ALOHA's does, and so do RoboTwin's and those that took over ALOHA's attribute `compress`, such as RoboMIND's.
    """
    marks = ("/observations/qpos", "/compress_len", "/joint_action/left_arm", "/joint_action/vector")
    return "compress" in tree.attributes("") or any(f"/{name}".endswith(marks) for name in tree.names)


CONVENTIONS: list[Callable[[Tree, ArraySettings], Convention | None]] = [_demos, _maniskill, _replay_buffer, _aloha]


def convention_of(tree: Tree, settings: ArraySettings) -> Convention:
    """Detects a tree's layout. An unknown layout is one episode. Declared episodes keep a known layout's settings."""
    found = next(filter(None, (detect(tree, settings) for detect in CONVENTIONS)), Convention("unknown", [Span(0, "")]))
    if declared := _declared(tree, settings):
        is_known = settings.episode_groups and {one.group for one in declared.spans} & {
            one.group for one in found.spans
        }
        kept = ("states", "once", "spare_rows", "fps", "task", "flip", "late", "has_differences", "attributes")
        said = {key: getattr(found, key) for key in kept if is_known}
        found = replace(declared, copies_state=True, **said)
    attributes = tree.attributes("")
    return replace(
        found,
        spans=[span if span.rows is not None else _described(tree, span) for span in found.spans],
        fps=found.fps or next(filter(None, (_rate(attributes.get(name)) for name in RATE_NAMES)), None),
        task=found.task or _task_of(tree, "", attributes),
        swaps_colours=_swaps_colours(tree),
    )
