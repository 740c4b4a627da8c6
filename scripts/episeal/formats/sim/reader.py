"""Opens one simulator episode. It gives one episode for each look, numbered by the look."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from episeal.formats.footage import camera_feature, footage, scan_footage
from episeal.formats.sim import control
from episeal.formats.sim.episode_files import (
    META,
    TRAJECTORY,
    Meta,
    Render,
    Success,
    check_trajectory,
    look_name,
    read_trajectory,
    validated,
    views_by_look,
)
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, repeated_text
from episeal.model.episode import Episode, PictureStream, Reading, Recording, Window
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.layout import TASK_COLUMN, Feature, Layout, is_safe_feature_name
from episeal.model.names import suggestion
from episeal.storage import files

CAMERA_KEY = "observation.images.{}"
SHARED_BY_VIEWS = ("fps", "size", "joint_names", "frame_indices")


def open_recording(reading: Reading) -> Recording:
    names = list(files.list_files(reading.path).files)
    outcome, looks = files.read_json(reading.path, META), views_by_look(names)
    succeeded = bool(validated(Success, outcome, META).success)
    # Decided before anything else is read, so that a broken episode that is not wanted does no harm.
    if not succeeded and not reading.source.include_failures:
        return _filtered(reading, "it did not succeed")
    if not any(name.startswith("imgs/") for name in names):
        return _filtered(reading, "it was not rendered")
    if not looks:
        raise BadInputError(Code.FILE_MISSING, "it has no render record: the render was interrupted", "imgs")
    return _Reader(reading, names, validated(Meta, outcome, META), looks, succeeded).recording()


def _filtered(reading: Reading, reason: str) -> Recording:
    layout = Layout(fps=1, features={})
    return Recording(
        reading.path, layout, {0: None}, lambda: iter(()), {"format": "simulator"}, set(), filtered={0: reason}
    )


class _Reader:
    def __init__(
        self, reading: Reading, names: list[str], meta: Meta, looks: dict[int, dict[str, str]], succeeded: bool
    ) -> None:
        self.reading, self.names, self.meta, self.looks, source = reading, set(names), meta, looks, reading.source
        self.chosen = self._chosen_looks()
        self.all_cameras = list(dict.fromkeys(camera for look in self.chosen for camera in looks[look]))
        self.cameras = [camera for camera in self.all_cameras if CAMERA_KEY.format(camera) not in reading.dropped]
        self.used = {META, TRAJECTORY}
        first_look = looks[self.chosen[0]]
        self.first_view = next(
            (name for camera, name in first_look.items() if camera in self.cameras), next(iter(first_look.values()))
        )
        self.render = render = self._render(self.first_view)
        self.task = source.task or render.task
        if not self.task:
            raise MissingSettingError("the render has no scene_description", {"task": "put the peg in the box"})
        self.rate = self._rate()

        arrays, self.array_names = read_trajectory(reading.path, with_scene=bool(source.idle_filter))
        check_trajectory(arrays, render)
        robot = control.Robot.of(render.joint_names, source.fingers)
        ticks = control.Ticks(np.array(render.frame_indices), render.fps // self.rate)
        self.space = source.control_space or "joint_target"
        self.signals = {
            "observation.state": control.state(arrays, robot, ticks),
            "action": control.action(self.space, arrays, robot, ticks, self.rate),
        }
        if control.COMMANDS in arrays and self.space != "raw_cmd":
            self.signals["raw_command"] = control.commands(arrays, ticks)
        self.keep = control.kept_ticks(arrays, robot, ticks) if source.idle_filter else np.ones(len(ticks.rows), bool)
        self.frames: list[int] = ticks.frames[self.keep].tolist()
        self.notes: dict[str, Any] = {"success": succeeded}
        if source.idle_filter:
            self.notes["dropped_ticks"] = np.flatnonzero(~self.keep).tolist()

    def _chosen_looks(self) -> list[int]:
        known = {look_name(number): number for number in self.looks}
        for name in self.reading.source.looks or ():
            if name not in known:
                raise BadInputError(Code.SOURCE_SETTING, f"it has no look `{name}`: {suggestion(name, known)}")
        return [number for name, number in known.items() if name in (self.reading.source.looks or known)]

    def _render(self, name: str) -> Render:
        self.used.add(name)
        return validated(Render, files.read_json(self.reading.path, name), name)

    def _rate(self) -> int:
        fps, rate = self.render.fps, self.reading.source.rate or self.render.fps
        if rate != int(rate) or fps % rate:
            choices = ", ".join(str(divisor) for divisor in range(1, min(fps, 1000) + 1) if fps % divisor == 0)
            raise BadInputError(Code.SOURCE_SETTING, f"`rate` is {rate:g}; of {fps} fps, the whole rates are {choices}")
        return int(rate)

    def _video(self, look: int, camera: str, feature: Feature) -> Window | PictureStream:
        record = self.looks[look].get(camera)
        if record is None:
            raise BadInputError(Code.FEATURE_MISSING, f"look {look_name(look)} has no camera `{camera}`", "imgs")
        render = self._render(record)
        for key in SHARED_BY_VIEWS:
            if getattr(render, key) != getattr(self.render, key):
                raise BadInputError(
                    Code.FEATURE_CONFLICT, f"its {key} is not that of {self.first_view}", record, Code.VIDEO_SIZE.remedy
                )
        name = "imgs/" + (render.video or record.removeprefix("imgs/render_").removesuffix(".json") + ".mp4")
        if name not in self.names:
            raise BadInputError(Code.FILE_MISSING, "the view's video is absent", name)
        self.used.add(name)
        packets = scan_footage(self.reading.path / name, name, feature)
        if packets.frames != len(render.frame_indices):
            raise BadInputError(
                Code.VIDEO_LENGTH,
                f"it has {packets.frames} frames, and {record} lists {len(render.frame_indices)}",
                name,
            )
        return footage(packets, self.frames, self.rate, may_pass=self.reading.may_pass_video)

    def _episodes(self, layout: Layout) -> Iterator[Episode]:
        columns = {name: from_numpy(self.signals[name].values[self.keep]) for name in layout.values}
        rows = pa.table(columns | {TASK_COLUMN: repeated_text(self.task, len(self.frames))})
        for look in self.chosen:
            with self.reading.findings.catching(episode=look):
                videos = {
                    CAMERA_KEY.format(camera): self._video(look, camera, layout.features[CAMERA_KEY.format(camera)])
                    for camera in self.cameras
                }
                yield Episode(look, rows, videos, file=TRAJECTORY, notes=self.notes, look=look_name(look))

    def recording(self) -> Recording:
        reading, (width, height) = self.reading, self.render.size
        features = {CAMERA_KEY.format(camera): camera_feature(height, width) for camera in self.all_cameras}
        for name in features:
            if not is_safe_feature_name(name):
                raise BadInputError(Code.FEATURE_CONFLICT, f"{name!r} cannot be the name of a feature", "imgs")
        features |= {
            name: Feature(dtype="float32", shape=[len(signal.names)], names=signal.names)
            for name, signal in self.signals.items()
        }
        kept = {name: feature for name, feature in features.items() if name not in reading.dropped}
        layout = Layout(fps=self.rate, robot_type=reading.source.robot_type or self.meta.preset, features=kept)
        if self.meta.controller_changes:
            reading.findings.add(
                Code.CONTROLLER_CHANGED, f"it changed: {self.meta.controller_changes[0]}"[:300], file=META
            )
        return Recording(
            root=reading.path,
            layout=layout,
            lengths=dict.fromkeys(self.looks, len(self.frames)),
            filtered={look: "`looks` does not name its look" for look in self.looks if look not in self.chosen},
            episodes=lambda: self._episodes(layout),
            origin={"format": "simulator", "features": list(features), "arrays": self.array_names},
            used_files=self.used,
            documents={"modality": self._modality(layout), "bake": self._bake()},
        )

    def _modality(self, layout: Layout) -> dict[str, Any]:
        slices = {
            section: {part: {"start": start, "end": end} for part, (start, end) in self.signals[name].parts.items()}
            for section, name in (("state", "observation.state"), ("action", "action"))
            if name in layout.features
        }
        return slices | {
            "video": {camera: {"original_key": CAMERA_KEY.format(camera)} for camera in self.cameras},
            "annotation": {"human.task_description": {"original_key": TASK_COLUMN}},
        }

    def _bake(self) -> dict[str, Any]:
        state, action = self.signals["observation.state"], self.signals["action"]
        return {
            "control_space": self.space,
            "state_names": state.names,
            "action_names": action.names,
            "state_parts": state.parts,
            "action_parts": action.parts,
            "idle_filter": bool(self.reading.source.idle_filter),
            **self.meta.model_dump(include={"controller", "controller_changes", "git_sha"}),
        }
