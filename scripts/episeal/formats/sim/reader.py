"""Opens one simulator episode. It gives one episode for each look, numbered by the look, with a row for each frame."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from episeal.formats.fingerprints import source_fingerprint
from episeal.formats.footage import camera_feature, footage, scan_footage
from episeal.formats.reading import Reading
from episeal.formats.sim.episode_files import (
    BAKE,
    COMMANDS,
    META,
    POSITIONS,
    SIMULATOR,
    TARGETS,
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
from episeal.formats.sim.rereading import reread
from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy, repeated_text
from episeal.model.episode import Episode, PictureStream, Recording, Window
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.model.layout import TASK_COLUMN, Feature, Layout, is_safe_feature_name
from episeal.model.misnamed import Lookalikes
from episeal.model.names import suggestion
from episeal.model.recipe_lines import drop_or_skip
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import CampaignSettings
from episeal.storage import files

CAMERA_KEY = "observation.images.{}"
SHARED_BY_VIEWS = ("fps", "size", "joint_names", "frame_indices")


def open_recording(reading: Reading[CampaignSettings]) -> Recording:
    names = list(files.list_files(reading.path).files)
    outcome, looks = files.read_json(reading.path, META), views_by_look(names)
    succeeded = bool(validated(Success, outcome, META).success)
    # Decided before anything else is read, so that a broken episode that is not wanted does no harm.
    if not succeeded and not reading.settings.include_failures:
        return _filtered(reading, "it did not succeed")
    if not any(name.startswith("imgs/") for name in names):
        return _filtered(reading, "it was not rendered")
    if not looks:
        raise BadInputError(Code.FILE_MISSING, "the episode has no render record: the render was interrupted", "imgs")
    return _Reader(reading, names, validated(Meta, outcome, META), looks, succeeded).recording()


def _filtered(reading: Reading[CampaignSettings], reason: str) -> Recording:
    layout = Layout(fps=1, features={})
    return Recording(
        reading.path, layout, {0: None}, lambda: iter(()), {"format": SIMULATOR}, set(), filtered={0: reason}
    )


class _Reader:
    def __init__(
        self,
        reading: Reading[CampaignSettings],
        names: list[str],
        meta: Meta,
        looks: dict[int, dict[str, str]],
        succeeded: bool,
    ) -> None:
        self.reading, self.names, self.meta, self.looks, settings = reading, set(names), meta, looks, reading.settings
        self.chosen = self._chosen_looks()
        self.all_cameras = list(dict.fromkeys(camera for look in self.chosen for camera in looks[look]))
        self.cameras = [camera for camera in self.all_cameras if CAMERA_KEY.format(camera) not in reading.dropped]
        self.used = {META, TRAJECTORY}
        first_look = looks[self.chosen[0]]
        self.first_view = next(
            (name for camera, name in first_look.items() if camera in self.cameras), next(iter(first_look.values()))
        )
        self.render = render = self._render(self.first_view)
        self.task = render.task or reading.tasks.task or ""
        if not self.task:
            raise AbsentPartError("the render has no scene_description", {"task": "put the peg in the box"})
        arrays, self.array_names = read_trajectory(reading.path, with_scene=bool(settings.idle_filter))
        check_trajectory(arrays, render)
        rows = {name: values[render.frame_indices] for name, values in arrays.items() if values.ndim and values.size}
        self.arrays = {name: values[:, None] if values.ndim == 1 else values for name, values in rows.items()}
        self.notes: dict[str, Any] = {"success": succeeded}

    def _chosen_looks(self) -> list[int]:
        known = {look_name(number): number for number in self.looks}
        for name in self.reading.settings.looks or ():
            if name not in known:
                raise AbsentPartError(f"the episode has no look `{name}`: {suggestion(name, known)}")
        return [number for name, number in known.items() if name in (self.reading.settings.looks or known)]

    def _render(self, name: str) -> Render:
        self.used.add(name)
        return validated(Render, files.read_json(self.reading.path, name), name)

    def _video(self, look: int, camera: str, feature: Feature) -> Window | PictureStream:
        record = self.looks[look].get(camera)
        if record is None:
            message = f"look {look_name(look)} has no camera `{camera}`, only {', '.join(self.looks[look])}"
            remedy = f"Give it one name in all looks, or render it. {drop_or_skip(CAMERA_KEY.format(camera))}"
            raise BadInputError(Code.FEATURE_MISSING, message, "imgs", remedy)
        render = self._render(record)
        for key in SHARED_BY_VIEWS:
            if getattr(render, key) != getattr(self.render, key):
                raise BadInputError(
                    Code.FEATURE_CONFLICT, f"`{key}` differs from {self.first_view}", record, Code.VIDEO_SIZE.remedy
                )
        name = "imgs/" + (render.video or record.removeprefix("imgs/render_").removesuffix(".json") + ".mp4")
        if name not in self.names:
            raise Lookalikes(self.names).absent(name, "the view's video is absent")
        self.used.add(name)
        packets = scan_footage(self.reading.path / name, name, feature)
        if packets.frames != len(render.frame_indices):
            raise BadInputError(
                Code.VIDEO_LENGTH,
                f"the video has {packets.frames} frames, but {record} lists {len(render.frame_indices)}",
                name,
            )
        return footage(packets, list(range(packets.frames)), render.fps, may_pass=self.reading.may_pass_video)

    def _episodes(self, camera_form: Feature) -> Iterator[Episode]:
        columns = {f"/{name}": from_numpy(values) for name, values in self.arrays.items()}
        rows = pa.table(columns | {TASK_COLUMN: repeated_text(self.task, len(self.render.frame_indices))})
        frames = self.render.frame_indices
        recorded = [files.sha256_of(self.reading.path / TRAJECTORY).encode(), repr(list(frames)).encode()]
        for look in self.chosen:
            fingerprint = source_fingerprint([*recorded, look_name(look).encode()], len(frames))
            with self.reading.findings.catching(episode=look):
                videos = {f"/imgs/{camera}": self._video(look, camera, camera_form) for camera in self.cameras}
                yield Episode(
                    look, rows, videos, file=TRAJECTORY, notes=self.notes, look=look_name(look), fingerprint=fingerprint
                )

    def recording(self) -> Recording:
        reading, render = self.reading, self.render
        names, camera_form = list(map(CAMERA_KEY.format, self.all_cameras)), camera_feature(*render.size[::-1])
        for name in names:
            if not is_safe_feature_name(name):
                raise BadInputError(Code.FEATURE_CONFLICT, f"{name!r} cannot be the name of a feature", "imgs")
        features = {f"/imgs/{camera}": camera_form for camera in self.cameras} | {
            f"/{name}": feature_of(values, render.joint_names if name in (POSITIONS, TARGETS) else None)
            for name, values in self.arrays.items()
        }
        if self.meta.controller_changes:
            message = f"the controller changed: {self.meta.controller_changes[0]}"[:300]
            reading.findings.add(Code.CONTROLLER_CHANGED, message, file=META)
        mappings = {CAMERA_KEY.format(camera): Mapping.of(f"imgs/{camera}") for camera in self.cameras}
        # The files hold neither of these. The control transform computes them.
        signals = {"observation.state": Mapping.of("computed/state"), "action": Mapping.of("computed/action")}
        if COMMANDS in self.arrays and reading.settings.control_space != "raw_cmd":
            channels = [f"cmd_{i}" for i in range(self.arrays[COMMANDS].shape[1])]
            signals["raw_command"] = Mapping.of(COMMANDS, names=channels, dtype="float32")
        return Recording(
            root=reading.path,
            layout=Layout(
                fps=render.fps, robot_type=reading.settings.robot_type or self.meta.preset, features=features
            ),
            lengths=dict.fromkeys(self.looks, len(render.frame_indices)),
            filtered={look: "`looks` does not name its look" for look in self.looks if look not in self.chosen},
            episodes=lambda: self._episodes(camera_form),
            origin={"format": SIMULATOR, "features": [*names, *signals], "arrays": self.array_names},
            used_files=self.used,
            reread=partial(reread, reading.path, self.first_view, self.cameras, list(self.arrays)),
            documents={BAKE: self.meta.model_dump(include={"controller", "controller_changes", "git_sha"})},
            mappings=mappings | {name: mapping for name, mapping in signals.items() if name not in reading.dropped},
        )
