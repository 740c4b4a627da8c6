"""The pose of one TF frame in another, composed along the tree of `/tf` and `/tf_static`."""

from array import array
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from episeal.formats.bags.containers import Channel
from episeal.formats.bags.decoding import fields_of, stamp_of
from episeal.formats.bags.fields import values_at
from episeal.formats.bags.taps import Samples, Tap
from episeal.model.codes import Code
from episeal.model.columns import feature_of
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.model.layout import Feature
from episeal.recipe.mapping import Stream

Edge = tuple[str, str]
NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]


def transforms_in(message: Any) -> dict[Edge, Any]:
    """Returns the transforms by (parent, child). Foxglove names the parent in the transform, and ROS in its header."""
    listed, found = (fields_of(message) or {}).get("transforms"), {}
    for one in listed if isinstance(listed, list) else [message]:
        fields = fields_of(one) or {}
        parent = fields.get("parent_frame_id") or (fields_of(fields.get("header")) or {}).get("frame_id")
        if parent and (child := fields.get("child_frame_id")):
            found[str(parent).lstrip("/"), str(child).lstrip("/")] = one
    return found


class PoseTap(Tap):
    """Makes a pose feature from TF messages. Each moving edge is a stream with its own timestamps."""

    def __init__(self, name: str, mapping: Stream) -> None:
        super().__init__(name, mapping)
        self._moving: dict[Edge, tuple[array[int], array[int]]] = defaultdict(lambda: (array("q"), array("q")))
        self._fixed: dict[Edge, set[tuple[float, ...]]] = defaultdict(set)
        self._chain: list[tuple[Edge, bool]] = []

    def _pose(self, transform: Any) -> list[float]:
        whole = (fields_of(transform) or {}).get("transform", transform)
        paths = [*(f"translation.{axis}" for axis in "xyz"), *(f"rotation.{axis}" for axis in "xyzw")]
        return [float(values_at(whole, path, self.topic).numbers[0]) for path in paths]

    def take(self, number: int, message: Any, channel: Channel) -> None:
        for edge, transform in transforms_in(message).items():
            if channel.topic.endswith("_static"):
                self._fixed[edge].add(tuple(self._pose(transform)))
            else:
                self._moving[edge][0].append(number)
                self._moving[edge][1].append(stamp_of(transform))

    def _way_up(self, frame: str) -> list[Edge]:
        way, edges = list[Edge](), dict.fromkeys([*self._moving, *self._fixed])
        if not any(frame in edge for edge in edges):
            known = ", ".join(sorted({one for edge in edges for one in edge})) or "none"
            raise AbsentPartError(f"{self.topic} has no frame `{frame}`. Its frames are: {known}")
        while above := [edge for edge in edges if edge[1] == frame]:
            if above[1:]:
                parents = " and ".join(f"`{parent}`" for parent, _ in above)
                remedy = "Take the pose from frames that keep their parents, or add the record to `exclude`."
                message = f"the parent of `{frame}` on {self.topic} changes: it has {parents}"
                raise BadInputError(Code.BAG_MESSAGE, message, remedy=remedy)
            if above[0] in way:
                raise BadInputError(Code.BAG_MESSAGE, f"the frames of {self.topic} do not form a tree at `{frame}`")
            way.append(above[0])
            frame = above[0][0]
        return way

    def samples(self) -> list[Samples]:
        parent, child = (frame.lstrip("/") for frame in self.mapping.frames or ())
        up, down = self._way_up(parent), self._way_up(child)
        if (up[-1][0] if up else parent) != (down[-1][0] if down else child):
            message = f"nothing links `{parent}` to `{child}`. {self.topic}_static is sent once, so the bag may lack it"
            raise AbsentPartError(message)
        self._chain = [(edge, True) for edge in up if edge not in down] + [
            (edge, False) for edge in down[::-1] if edge not in up
        ]
        for edge, _ in self._chain:
            if len(self._fixed.get(edge, ())) + (edge in self._moving) > 1:
                raise BadInputError(Code.BAG_MESSAGE, f"the static transform from `{edge[0]}` to `{edge[1]}` changes")
        self._edges = [edge for edge, _ in self._chain if edge in self._moving]
        if not self._edges:
            raise BadInputError(Code.SOURCE_SETTING, f"`{child}` is fixed to `{parent}`, so `{self.name}` is constant")
        return [
            Samples(" to ".join(edge), *(np.array(column, np.int64) for column in self._moving[edge]))
            for edge in self._edges
        ]

    def stamp(self, message: Any, stream: int) -> int:
        return stamp_of(transforms_in(message)[self._edges[stream]])

    def by_name(self, message: Any, stream: int) -> dict[str, float]:
        return dict(zip(NAMES, self._pose(transforms_in(message)[self._edges[stream]]), strict=True))

    def row(self, messages: list[Any]) -> NDArray[Any]:
        poses = {edge: self._pose(transforms_in(one)[edge]) for edge, one in zip(self._edges, messages, strict=True)}
        position, rotation = np.zeros(3), Rotation.identity()
        for edge, is_reversed in self._chain:
            pose = np.array(poses.get(edge) or next(iter(self._fixed[edge])))
            if not abs(np.linalg.norm(pose[3:]) - 1) < 0.01:
                raise BadInputError(
                    Code.BAG_MESSAGE, f"the rotation from `{edge[0]}` to `{edge[1]}` is {pose[3:].tolist()}"
                )
            shift, turn = pose[:3], Rotation.from_quat(pose[3:])
            if is_reversed:
                shift, turn = -turn.inv().apply(shift), turn.inv()
            position, rotation = position + rotation.apply(shift), rotation * turn
        return np.concatenate([position, rotation.as_quat()])

    def feature(self, messages: list[Any]) -> Feature:
        return feature_of(self.row(messages)[None], self.mapping.names or NAMES)
