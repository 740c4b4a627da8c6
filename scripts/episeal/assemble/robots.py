"""meta/robots.json: which episodes, channels and cameras belong to each robot in a release of several."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from episeal.convert.payload import Payload
from episeal.formats.lerobot.paths import ROBOTS
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import Feature, Layout
from episeal.model.record import Record
from episeal.recipe.formulas import reference_to
from episeal.work.build import Build

ROBOT_STATISTICS = "meta/robots/{}.stats.json"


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
    has_robots = any(summary.has_robots for summary in build.summaries)
    return has_robots or is_padded or bool(plan.dataset.missing_cameras) or len(types) > 1


def named_robots(record: Record, payload: Payload, robots: dict[str, Robot], findings: Findings) -> dict[int, str]:
    """Returns the name of each episode's robot. An earlier release has robots of its own."""
    whole = Robot.of(payload.layout, payload.padding)
    numbers = {episode.number for episode in record.episodes if episode.kept}
    names: dict[int, str] = {}
    try:
        for robot, episodes in _robots_of_release(record, payload, whole):
            if own := numbers.intersection(episodes):
                names |= dict.fromkeys(own, _name_among(robots, robot))
    except (LookupError, TypeError, ValueError, AttributeError):
        message = f"the source's {ROBOTS} is damaged, or the recipe changes the channels that it describes"
        findings.add(Code.ROBOTS_LOST, message, record=record.id)
    if others := numbers - names.keys():
        names |= dict.fromkeys(others, _name_among(robots, whole))
    return names


def _robots_of_release(record: Record, payload: Payload, whole: Robot) -> Iterator[tuple[Robot, list[int]]]:
    """Yields the source's robots with the features' new names. Raises if their padding cannot be followed."""
    if ROBOTS not in record.source_files:
        return
    if record.account is None:
        raise LookupError(record.id)
    recorded = {name: record.account.earlier(name).recorded for name in payload.layout.features}
    for entry in payload.documents["robots"]["robots"].values():
        old = Robot.model_validate(entry)
        channels = {name: old.channels[was] for name, was in recorded.items() if was in old.channels}
        for name in channels:
            feature = Feature.model_validate(record.origin["features"][recorded[name]])
            if not _keeps_its_channels(name, feature, payload):
                raise ValueError(name)
        cameras = [name for name in whole.cameras if recorded[name] in old.cameras]
        yield Robot(robot_type=old.robot_type, cameras=cameras, channels=whole.channels | channels), entry["episodes"]


def _keeps_its_channels(name: str, recorded: Feature, payload: Payload) -> bool:
    """Whether each channel is where it was. Padding the feature again moves none."""
    formula = payload.formulas.get(name)
    is_padded_again = formula and re.fullmatch(rf"pad\({re.escape(reference_to(name))}, *\d+\)", formula)
    names = payload.layout.features[name].listed_names[: len(recorded.listed_names)]
    return names == recorded.listed_names and (formula is None or bool(is_padded_again))


def _name_among(robots: dict[str, Robot], robot: Robot) -> str:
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
