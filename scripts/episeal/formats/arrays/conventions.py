"""How the known tools lay episodes out in a tree. A new layout is one function in `CONVENTIONS`."""

import contextlib
import fnmatch
import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from natsort import natsorted

from episeal.formats.arrays.tree import Tree, brief, plain
from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.recipe.pictures import Flip
from episeal.recipe.source import Source

DEMO = re.compile(r"data/demo_(\d{1,9})")
ENDS = "meta/episode_ends"


@dataclass(frozen=True)
class Span:
    """Where one episode is: a group of its own, or some `rows` of a group that all episodes share."""

    number: int
    group: str
    rows: range | None = None
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Convention:
    """`states` are the sets of arrays that make `observation.state`; the first that is present counts.
    Arrays that start with one of `once` are not per step, and those in `bookkeeping` describe the storage."""

    name: str
    spans: list[Span]
    states: tuple[tuple[str, ...], ...] = ()
    once: tuple[str, ...] = ()
    bookkeeping: tuple[str, ...] = ()
    fps: float | None = None
    task: str | None = None
    flip: Flip = "none"
    attributes: dict[str, Any] = field(default_factory=dict)


def _inside(text: Any, *keys: str) -> Any:
    """A value in an attribute that holds JSON."""
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        value = json.loads(text)
        for key in keys:
            value = value[key]
        return value
    return None


def cut_at_ends(tree: Tree, ends: str, group: str) -> list[Span]:
    stops = tree.array(ends).read()
    if stops.ndim != 1 or stops.dtype.kind not in "iu" or (np.diff(stops.astype(np.int64), prepend=0) < 0).any():
        raise BadInputError(
            Code.EPISODES_INVALID, f"`{ends}` is not a list of ascending rows", tree.file, Code.FILE_MISSING.remedy
        )
    starts = [0, *stops.tolist()]
    return [Span(number, group, range(starts[number], stop)) for number, stop in enumerate(stops.tolist())]


def _declared(tree: Tree, source: Source) -> Convention | None:
    if source.episode_ends:
        if source.episode_ends not in tree.names:
            raise AbsentPartError(f"`episode_ends`: there is no array `{source.episode_ends}`")
        return Convention("declared", cut_at_ends(tree, source.episode_ends, ""), bookkeeping=(source.episode_ends,))
    if source.episode_groups:
        pattern = source.episode_groups.strip("/")
        groups = [
            name for name in tree.groups if name.count("/") == pattern.count("/") and fnmatch.fnmatchcase(name, pattern)
        ]
        if not groups:
            raise AbsentPartError(f"`episode_groups`: no group matches `{pattern}`")
        return Convention(
            "declared", [Span(number, group, notes={"group": group}) for number, group in enumerate(natsorted(groups))]
        )
    return None


def _demos(tree: Tree, _source: Source) -> Convention | None:
    """robomimic, and the two tools that took its layout over."""
    numbered = sorted((int(match[1]), match[0]) for match in map(DEMO.fullmatch, tree.groups) if match)
    for (number, group), (following, other) in itertools.pairwise(numbered):
        if number == following:
            raise BadInputError(
                Code.EPISODES_INVALID,
                f"{group} and {other} have one number",
                tree.file,
                "Set `episode_groups: data/*`.",
            )
    attributes = tree.attributes("data")
    if not numbered and "env_args" not in attributes:
        return None
    masks = {name: set(map(str, plain(tree.array("mask", name).read().ravel()))) for name in tree.below("mask")}
    spans = [
        Span(
            number,
            group,
            notes={"masks": [name for name, demos in masks.items() if group[5:] in demos]} if masks else {},
        )
        for number, group in numbered
    ]
    rate = _inside(attributes.get("env_args"), "env_kwargs", "control_freq")
    common: dict[str, Any] = {
        "spans": spans,
        "fps": rate if isinstance(rate, int | float) and rate > 0 else None,
        "bookkeeping": tuple(f"mask/{name}" for name in masks),
        "attributes": brief(attributes),
    }
    if "problem_info" in attributes:
        task = _inside(attributes["problem_info"], "language_instruction")
        return Convention(
            "libero",
            states=(("obs/ee_states", "obs/gripper_states"),),
            task=task.strip('"') if isinstance(task, str) else None,
            flip="none" if attributes.get("macros_image_convention") == "opencv" else "vertical",
            **common,
        )
    # robomimic calls Isaac Lab's environments type 2, and robosuite's type 1.
    if (
        any(name.startswith("initial_state/") for span in spans[:1] for name in tree.below(span.group))
        or _inside(attributes.get("env_args"), "type") == 2
    ):
        return Convention("isaac-lab", once=("initial_state/",), **common)
    return Convention(
        "robomimic", states=(("obs/robot0_eef_pos", "obs/robot0_eef_quat", "obs/robot0_gripper_qpos"),), **common
    )


def _replay_buffer(tree: Tree, _source: Source) -> Convention | None:
    if ENDS not in tree.names:
        return None
    return Convention(
        "diffusion-policy", cut_at_ends(tree, ENDS, "data"), states=(("state",), ("agent_pos",)), bookkeeping=(ENDS,)
    )


def _aloha(tree: Tree, _source: Source) -> Convention | None:
    if "observations/qpos" not in tree.names:
        return None
    # A JPEG ends by itself, so `compress_len` is not needed; nor does it say which camera each row is of.
    return Convention("aloha", [Span(0, "")], states=(("observations/qpos",),), bookkeeping=("compress_len",))


CONVENTIONS: list[Callable[[Tree, Source], Convention | None]] = [_declared, _demos, _replay_buffer, _aloha]


def convention_of(tree: Tree, source: Source) -> Convention:
    """A tree in no known layout is one episode."""
    return next(filter(None, (detect(tree, source) for detect in CONVENTIONS)), Convention("unknown", [Span(0, "")]))
