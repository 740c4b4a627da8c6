"""meta/robots.json: which episodes, channels and cameras belong to each robot in a release of several."""

import itertools
import re
from typing import Any

from pydantic import BaseModel

from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.work.build import Build

ROBOTS, ROBOT_STATISTICS = "meta/robots.json", "meta/robots/{}.stats.json"


class RealChannels(BaseModel):
    """The positions of a padded feature's real channels, and the names that they had."""

    real: list[int]
    names: list[str] | None


class Robot(BaseModel):
    """One robot of a release. Records that agree in all these fields count as the same robot."""

    robot_type: str | None
    cameras: list[str]
    channels: dict[str, RealChannels]

    @classmethod
    def of(cls, layout: Layout, padding: dict[str, list[bool]]) -> "Robot":
        channels = {}
        for name, is_padding in sorted(padding.items()):
            real, names = (
                [place for place, flag in enumerate(is_padding) if not flag],
                layout.features[name].listed_names,
            )
            channels[name] = RealChannels(real=real, names=[names[place] for place in real] if names else None)
        return cls(robot_type=layout.robot_type, cameras=sorted(layout.cameras), channels=channels)


def describes_robots(build: Build) -> bool:
    plan = build.plan
    is_padded = any("pad" in derived.formula.functions for level in plan.levels for derived in level.derive.values())
    types = {summary.robot_type for summary in build.summaries} - {None}
    return is_padded or bool(plan.dataset.missing_cameras) or len(types) > 1


def name_among(robots: dict[str, Robot], robot: Robot) -> str:
    """Returns a robot's name, and adds the robot if it is new. The name is safe to use as a file name."""
    if known := next((name for name, other in robots.items() if other == robot), None):
        return known
    stem = re.sub(r"[^a-z0-9_-]+", "_", (robot.robot_type or "").lower())[:60].strip("_-") or "robot"
    names = (f"{stem}-{number}" if number > 1 else stem for number in itertools.count(1))
    robots[name := next(name for name in names if name not in robots)] = robot
    return name


def clashing_names(layouts: dict[str, Layout], robots: dict[str, Robot], findings: Findings) -> set[str]:
    """Returns the padded features whose channels the robots name differently. The release omits those names.

    The same names in a different order are refused instead, as they mean one robot with its joints mixed up.
    """
    clashing = set()
    for name in sorted({name for robot in robots.values() for name in robot.channels}):
        features = [layout.features[name] for layout in layouts.values() if name in layout.features]
        orders = {tuple(feature.listed_names) for feature in features}
        if len(orders) > 1 and len(set(map(frozenset, orders))) == len(orders):
            clashing.add(name)
            remedy = f"{ROBOTS} has each robot's own. To name the shared channels, give the formula `names`."
            findings.add(Code.DERIVED_NAMES, f"the robots name the channels of `{name}` differently", remedy=remedy)
    return clashing


def described(robots: dict[str, Robot], episodes: dict[str, list[int]]) -> dict[str, Any]:
    entries = {
        name: robot.model_dump() | {"statistics": ROBOT_STATISTICS.format(name), "episodes": episodes[name]}
        for name, robot in robots.items()
        if name in episodes
    }
    return {"format_version": 1, "robots": entries}
