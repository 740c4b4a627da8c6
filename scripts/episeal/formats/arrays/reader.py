"""Opens an HDF5 file or Zarr store as episodes, with a feature for each array that is wanted."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats import BUFFER_WITH_VIDEOS
from episeal.formats.arrays import pictures
from episeal.formats.arrays.conventions import Span, convention_of
from episeal.formats.arrays.naming import as_rows, plan_features
from episeal.formats.arrays.opening import open_tree
from episeal.formats.arrays.sidecar_videos import SidecarVideos
from episeal.formats.arrays.tree import Array, brief, plain
from episeal.formats.footage import camera_feature
from episeal.model import limits
from episeal.model.codes import Code, drop_or_skip
from episeal.model.columns import feature_of, from_numpy, repeated_text
from episeal.model.episode import Episode, PictureStream, Reading, Recording, Window
from episeal.model.findings import BadInputError, MissingSettingError, some
from episeal.model.layout import TASK_COLUMN, Feature, Layout
from episeal.recipe.source import Mapping
from episeal.storage import files

NOTED_BYTES = 4096
SAMPLES_TRIED = 10


def open_recording(reading: Reading) -> Recording:
    return _Reader(reading).recording()


class _Reader:
    def __init__(self, reading: Reading) -> None:
        self.reading, self.findings, source = reading, reading.findings, reading.source
        inner = reading.path / BUFFER_WITH_VIDEOS
        self.store = inner if inner.is_dir() else reading.path
        self.tree = open_tree(self.store, self.findings)
        self.convention = convention = convention_of(self.tree, source)
        self.sidecars = SidecarVideos(reading) if inner.is_dir() else None
        self.used: set[str] = set()
        self.mappings: dict[str, Mapping] = {}
        self.features: dict[str, Feature] = {}
        self.needed_by: dict[str, str] = {}  # for each array that is read, a feature that needs it
        self.arrays: dict[str, Array] = {}
        if convention.spans:
            self._plan_from_the_majority()
        self.fps, self.task = self._rate_and_task()

    def _rate_and_task(self) -> tuple[float, str]:
        source, convention = self.reading.source, self.convention
        if not convention.spans:
            return 1, ""
        fps, task = source.fps or convention.fps, convention.task or source.task
        if not fps or not task:
            lacking = ({} if fps else {"fps": "50"}) | ({} if task else {"task": "fold the towel"})
            raise MissingSettingError(f"the file does not give its {' or '.join(lacking)}", lacking)
        if convention.fps not in (None, fps):
            self.findings.add(
                Code.SOURCE_RATE, f"the file says {convention.fps:g}, and the recipe {fps:g}", file=self.tree.file
            )
        return int(fps) if fps == int(fps) else fps, task

    def _is_per_step(self, name: str, array: Array) -> bool:
        return bool(array.shape) and not name.startswith(self.convention.once)

    def _below(self, span: Span) -> dict[str, Array]:
        names = (name for name in self.tree.below(span.group) if name not in self.convention.bookkeeping)
        return {name: self.tree.array(span.group, name) for name in names}

    def _form(self, span: Span) -> frozenset[object]:
        # The rows of padded JPEG files have another width in each episode.
        return frozenset(
            (name, str(array.dtype), array.shape[1:] if array.dtype != "uint8" or len(array.shape) != 2 else ())
            for name, array in self._below(span).items()
            if self._is_per_step(name, array)
        )

    def _plan_from_the_majority(self) -> None:
        """One odd or damaged episode must not make all the others look wrong."""
        alike: dict[frozenset[object], list[Span]] = defaultdict(list)
        for span in {span.group: span for span in self.convention.spans}.values():
            if form := self._form(span):
                alike[form].append(span)
        failures = []
        for sample in max(alike.values(), key=len, default=[])[:SAMPLES_TRIED]:
            try:
                return self._plan(sample)
            except BadInputError as bad:
                failures.append(bad)
        raise (
            failures[0]
            if failures
            else BadInputError(Code.SOURCE_FORMAT, "its episodes hold no arrays", self.tree.file)
        )

    def _plan(self, sample: Span) -> None:
        """Takes the features from the first row of an episode."""
        self.arrays = arrays = {
            name: array for name, array in self._below(sample).items() if self._is_per_step(name, array)
        }
        cameras = {name for name, array in arrays.items() if pictures.holds_pictures(array)}
        self.mappings = plan_features(list(arrays), cameras, self.convention, self.reading.source)
        self.features, self.needed_by = (
            {},
            {
                part.array: name
                for name, mapping in self.mappings.items()
                for part in mapping.parts
                if name not in self.reading.dropped
            },
        )
        for path, name in self.needed_by.items():
            array = arrays[path]
            if not array.shape[0]:
                raise BadInputError(Code.ROWS_LENGTH, f"`{array.name}` has no rows", self.tree.file, drop_or_skip(name))
            if path not in cameras:
                self.features[f"/{path}"] = feature_of(as_rows(name, path, array.read(range(1))))
                continue
            self.features[f"/{path}"] = camera_feature(
                *np.atleast_3d(next(pictures.read_pictures(array, range(1)))).shape
            )
            is_stated = self.mappings[name].channel_order or self.reading.source.channel_order
            if self.convention.name == "aloha" and not is_stated and pictures.is_compressed(array):
                self.findings.add(Code.SOURCE_COLOURS, "its JPEG pictures were taken to be RGB", file=self.tree.file)
        for camera in self._sidecar_cameras():
            assert self.sidecars
            self.features[f"/videos/{camera}"] = self.sidecars.feature(camera)

    def _sidecar_cameras(self) -> list[str]:
        return [
            camera for camera in (self.sidecars.cameras if self.sidecars else ()) if camera not in self.reading.dropped
        ]

    def _rows_of(self, span: Span, arrays: dict[str, Array]) -> range:
        """Checks that the episode has the usual arrays, all of one length."""
        if unknown := [
            name for name, array in arrays.items() if self._is_per_step(name, array) and name not in self.arrays
        ]:
            raise BadInputError(
                Code.FEATURE_CONFLICT,
                f"it has `{unknown[0]}`, which most episodes lack",
                remedy=Code.EPISODES_ROWS.remedy,
            )
        used = self.needed_by
        for array, name in used.items():
            if array not in arrays or not arrays[array].shape:
                raise BadInputError(Code.FEATURE_MISSING, f"it has no `{array}`", remedy=drop_or_skip(name))
        reference = self.mappings["action"].parts[0].array
        if span.rows is not None:
            reference, length = "the episode ends", self.convention.spans[-1].rows.stop  # type: ignore[union-attr]
        else:
            length = arrays[reference].shape[0] if reference in arrays else 0
        for array, name in used.items():
            if arrays[array].shape[0] != length:
                raise BadInputError(
                    Code.ROWS_LENGTH,
                    f"`{array}` has {arrays[array].shape[0]} rows, and {reference} {length}",
                    remedy=drop_or_skip(name),
                )
        rows = range(length) if span.rows is None else span.rows
        if not rows:
            raise BadInputError(Code.EPISODES_ROWS, "it has no rows")
        sizes = {
            name: arrays[array].row_bytes * len(rows)
            for array, name in used.items()
            if not self.features[f"/{array}"].is_camera
        }
        if sum(sizes.values()) > limits.EPISODE_BYTES.value:
            raise BadInputError(
                Code.FILE_LIMIT,
                f"its arrays take {sum(sizes.values()):,} bytes",
                remedy=drop_or_skip(max(sizes, key=sizes.__getitem__)),
            )
        return rows

    def _episode(self, span: Span) -> Episode:
        arrays = self._below(span)
        rows = self._rows_of(span, arrays)
        columns = {}
        videos: dict[str, Window | PictureStream] = {}
        for path, name in self.needed_by.items():
            if (feature := self.features[f"/{path}"]).is_camera:
                read = partial(self._pictures, span, path, rows, feature.shape[:2])
                videos[f"/{path}"] = PictureStream(read, [span.group, path, rows.start, rows.stop])
            else:
                columns[f"/{path}"] = from_numpy(as_rows(name, path, arrays[path].read(rows)))
        for camera in self._sidecar_cameras():
            assert self.sidecars
            feature = self.features[f"/videos/{camera}"]
            videos[f"/videos/{camera}"] = self.sidecars.video(camera, feature, span.number, len(rows), self.fps)
        table = pa.table(columns | {TASK_COLUMN: repeated_text(self.task, len(rows))})
        return Episode(span.number, table, videos, file=self.tree.file, notes=self._notes(span, arrays))

    def _pictures(self, span: Span, path: str, rows: range, size: list[int]) -> Iterator[NDArray[Any]]:
        return pictures.read_pictures(self.tree.array(span.group, path), rows, size)

    def _notes(self, span: Span, arrays: dict[str, Array]) -> dict[str, Any]:
        """What the source says once about an episode goes into the manifest."""
        if span.rows is not None:
            return span.notes
        once = {
            name: plain(array.read()) if array.row_bytes * sum(array.shape[:1]) <= NOTED_BYTES else "(too long to keep)"
            for name, array in arrays.items()
            if not self._is_per_step(name, array)
        }
        return span.notes | brief(self.tree.attributes(span.group) | once)

    def episodes(self, numbers: list[int] | None = None) -> Iterator[Episode]:
        spans = {span.number: span for span in self.convention.spans}
        for span in map(spans.__getitem__, numbers or spans):
            with self.findings.catching(episode=span.number, file=self.tree.file):
                yield self._episode(span)
        self.used |= self.sidecars.used if self.sidecars else set()

    def _length(self, span: Span) -> int | None:
        if span.rows is not None:
            return len(span.rows)
        actions = self.mappings["action"].parts[0].array
        return sum(self.tree.array(span.group, actions).shape[:1]) if actions in self.tree.below(span.group) else None

    def recording(self) -> Recording:
        reading, tree, convention = self.reading, self.tree, self.convention
        in_episodes = {
            f"{span.group}/{name}".lstrip("/")
            for span in {s.group: s for s in convention.spans}.values()
            for name in tree.below(span.group)
        }
        if outside := [name for name in tree.names if name not in in_episodes and name not in convention.bookkeeping]:
            self.findings.add(Code.SOURCE_NOT_CARRIED, f"{some(outside)} belongs to no episode", file=tree.file)
        root = reading.path.parent if reading.path.is_file() else reading.path
        self.used = {path.relative_to(root).as_posix() for path in files.list_files(self.store).files.values()}
        made_from = {
            name: mapping.model_dump(mode="json", exclude_none=True) for name, mapping in self.mappings.items()
        }
        origin = {
            "format": convention.name,
            "arrays": {name: {"dtype": str(array.dtype), "shape": array.shape} for name, array in self.arrays.items()},
            "features": made_from
            | {camera: {"from": "videos"} for camera in (self.sidecars.cameras if self.sidecars else ())},
            "arrays_not_carried": outside,
            "attributes": brief(tree.attributes("")) | convention.attributes,
            "cast_max_abs_error": {},
            "upright_flip": convention.flip,
        }
        layout = Layout(fps=self.fps, robot_type=reading.source.robot_type, features=self.features)
        return Recording(
            root,
            layout,
            {span.number: self._length(span) for span in convention.spans},
            self.episodes,
            origin,
            self.used,
            mappings={name: mapping for name, mapping in self.mappings.items() if name not in reading.dropped}
            | {camera: Mapping.of(f"videos/{camera}") for camera in self._sidecar_cameras()},
            flip=convention.flip,
            some_episodes=self.episodes,
        )
