"""A robot's joints, for `forward`. They are read with the recipe, and travel in the plan.

Nothing else of the file is kept. Its comments and its meshes' names often hold local paths, and change no pose.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from pydantic import BaseModel, FiniteFloat

from episeal.model.names import suggestion
from episeal.recipe.named_files import name_in_release

Vector = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Mimic(BaseModel, frozen=True):
    joint: str
    multiplier: FiniteFloat
    offset: FiniteFloat


class Joint(BaseModel, frozen=True):
    """`limit` has the attributes of that element, such as `lower` and `upper`."""

    name: str
    type: Literal["revolute", "continuous", "prismatic", "fixed", "floating", "planar"]
    parent: str
    child: str
    xyz: Vector
    rpy: Vector
    axis: Vector
    limit: dict[str, float] = {}
    mimic: Mimic | None = None

    def element(self) -> ElementTree.Element:
        def spaced(vector: Vector) -> str:
            return " ".join(map(str, vector))

        parts = {
            "parent": {"link": self.parent},
            "child": {"link": self.child},
            "origin": {"xyz": spaced(self.xyz), "rpy": spaced(self.rpy)},
            "axis": {"xyz": spaced(self.axis)},
            "limit": {key: str(value) for key, value in self.limit.items()},
            "mimic": {key: str(value) for key, value in self.mimic or ()},
        }
        element = ElementTree.Element("joint", name=self.name, type=self.type)
        element.extend(ElementTree.Element(tag, attributes) for tag, attributes in parts.items() if attributes)
        return element


class Drive(NamedTuple):
    """A joint's position is `multiplier * position of leader + offset`. Most joints are their own leader."""

    leader: Joint
    multiplier: float = 1
    offset: float = 0


class Urdf(BaseModel, frozen=True):
    """`file` has no folder, so that a release is the same wherever it is built. Methods raise ValueError."""

    file: str
    joints: list[Joint]

    @property
    def links(self) -> list[str]:
        return list(dict.fromkeys(link for joint in self.joints for link in (joint.parent, joint.child)))

    def require_tree(self) -> None:
        for what, names in (
            ("are named", [joint.name for joint in self.joints]),
            ("have the child", [joint.child for joint in self.joints]),
        ):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"several joints of {self.file} {what} `{repeated[0]}`. Keep one of them.")
        children = {joint.child for joint in self.joints}
        if len(roots := [link for link in self.links if link not in children]) > 1:
            raise ValueError(f"in {self.file}, no joints lead from `{roots[0]}` to `{roots[1]}`. Connect them.")

    def chain(self, link: str) -> list[tuple[Joint, Drive | None]]:
        """Return the joints from the root to a link, each with what moves it."""
        if link not in self.links:
            raise ValueError(f"{self.file} has no link `{link}`: {suggestion(link, reversed(self.links))}")
        return [(joint, self._drive(joint)) for joint in self._joints_above(link)][::-1]

    def _joints_above(self, link: str) -> Iterator[Joint]:
        unvisited = {joint.child: joint for joint in self.joints}
        while link in unvisited:
            yield (joint := unvisited.pop(link))
            link = joint.parent
        if any(joint.child == link for joint in self.joints):
            raise ValueError(f"in {self.file}, the joints form a loop at `{link}`. A URDF must be a tree.")

    def _drive(self, joint: Joint) -> Drive | None:
        if joint.type == "fixed":
            return None
        if joint.type in ("floating", "planar"):
            raise ValueError(
                f"`{joint.name}` in {self.file} is {joint.type}, so one channel cannot give its position. "
                "Make it fixed, for poses seen from its child."
            )
        if not any(joint.axis):
            raise ValueError(f"the axis of `{joint.name}` in {self.file} is zero. Give it a direction.")
        unvisited = {other.name: other for other in self.joints if other.type != "fixed"}
        drive = Drive(unvisited.pop(joint.name))
        while mimic := drive.leader.mimic:
            if mimic.joint not in unvisited:
                raise ValueError(
                    f"`{drive.leader.name}` in {self.file} mimics `{mimic.joint}`, which is absent, is fixed, "
                    "or mimics it in turn. Correct its <mimic>."
                )
            offset = drive.offset + drive.multiplier * mimic.offset
            drive = Drive(unvisited.pop(mimic.joint), drive.multiplier * mimic.multiplier, offset)
        return drive

    @property
    def text(self) -> str:
        """A URDF of these joints. Reading it gives exactly them again."""
        robot = ElementTree.Element("robot", name="robot")
        robot.extend(ElementTree.Element("link", name=link) for link in self.links)
        robot.extend(joint.element() for joint in self.joints)
        ElementTree.indent(robot)
        return ElementTree.tostring(robot, encoding="unicode") + "\n"

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def copy_in_release(self) -> str:
        return name_in_release(self.file, self.sha256, ".urdf")
