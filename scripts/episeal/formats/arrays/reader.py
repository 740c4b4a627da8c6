"""Opens an HDF5 file or Zarr store as episodes, with a feature for each array that is wanted."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.arrays import pictures, rereading
from episeal.formats.arrays.columns import Columns, camera_arrays, plan_columns
from episeal.formats.arrays.conventions import ENDS, TASK_NAMES, Span, convention_of, held_out_by_masks
from episeal.formats.arrays.lost_chunks import lost_rows, report_lost_rows
from episeal.formats.arrays.naming import as_rows, default_name
from episeal.formats.arrays.opening import open_tree, store_in
from episeal.formats.arrays.side_streams import SideStreams
from episeal.formats.arrays.sidecar_videos import SidecarVideos
from episeal.formats.arrays.timed_reader import TimedReader
from episeal.formats.arrays.tree import Array, brief, plain
from episeal.formats.clocks import MOST_CLOCKS, gaps_in
from episeal.formats.fingerprints import source_fingerprint
from episeal.formats.folders.by_time import refuse_idle_sampling_keys
from episeal.formats.folders.side_cars import SideCars
from episeal.formats.reading import Reading
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, repeated_text
from episeal.model.episode import Episode, PictureStream, Recording, Reread, Window
from episeal.model.findings import AbsentPartError, BadInputError, MissingSettingError, counted, some
from episeal.model.layout import ACTION, STATE, TASK_COLUMN, Feature, Layout, stored_rate
from episeal.model.names import close_match
from episeal.model.recipe_lines import drop_or_skip, give_a_task, missing_settings
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import ArraySettings

NOTED_BYTES = 4096
LARGEST_HASHED_ROW = 2048
SAMPLES_TRIED = 10
RATE_ROUNDING = 1e-6


def open_recording(reading: Reading[ArraySettings]) -> Recording:
    refuse_idle_sampling_keys(reading.settings)
    return (TimedReader if reading.settings.is_timed else _Reader)(reading).recording()


def _identifying_values(
    arrays: dict[str, Array], rows: range, known: dict[str, NDArray[Any]]
) -> Iterator[NDArray[Any]]:
    """Yields the rows of each array of numbers, wanted or not. Of images and the like, it yields only the first."""
    for path, array in arrays.items():
        if array.dtype.kind in "biuf" and array.shape and array.shape[0] >= rows.stop:
            count = len(rows) if array.row_bytes <= LARGEST_HASHED_ROW else 1
            with suppress(BadInputError):  # an array that matters reports its own faults
                yield known[path][:count] if path in known else array.read(rows[:count])


class _Reader:
    def __init__(self, reading: Reading[ArraySettings]) -> None:
        self.reading, self.findings, settings = reading, reading.findings, reading.settings
        self.store = store_in(reading.path)
        self.tree = open_tree(self.store)
        self.convention = convention = convention_of(self.tree, settings)
        self._spans = {span.number: span for span in convention.spans}
        self.sidecars = SidecarVideos(reading) if self.store != reading.path else None
        self.described = SideCars(reading, list(self._spans))
        self.used = self.described.used
        self.columns = Columns()
        self._lost: dict[tuple[str, str], list[range]] = {}  # by group and array, as episodes may share a group
        self.rare: dict[str, str] = {}  # the arrays that only a few episodes have, with their default names
        self.fps = stored_rate(settings.fps or convention.fps or 1)
        if convention.spans:
            self._plan()
        has_streams = settings.feature_patterns and convention.spans
        self.side_streams = SideStreams(reading, convention, self.described, self.fps) if has_streams else None
        for number, fault in self.described.faults.items():
            self.findings.add(
                fault.code, fault.message, episode=number, file=fault.file, remedy=fault.remedy, is_local=fault.is_local
            )
        if convention.fps and abs(convention.fps - self.fps) > RATE_ROUNDING:
            message = f"the file says {convention.fps:g} fps, but the recipe says {self.fps:g}"
            self.findings.add(Code.SOURCE_RATE, message, file=self.tree.file)

    def _plan(self) -> None:
        """Plans the columns, and reports all missing settings together with all unreadable arrays."""
        settings, convention, causes = self.reading.settings, self.convention, []
        has_task = self.reading.tasks.task or convention.task or any(span.task for span in convention.spans)
        examples = missing_settings(settings.fps or convention.fps, has_task or self.described.give_tasks, 50)
        if examples:
            causes.append(f"the file does not give its {' or '.join(examples)}")
        error = MissingSettingError if examples else AbsentPartError
        try:
            self.columns = self._columns_of_the_majority()
        except AbsentPartError as absent:
            causes.append(absent.message)
        self.findings.extend(one.model_copy(update={"file": self.tree.file}) for one in self.columns.findings)
        # A known layout may lack actions, as UMI's does. An unknown one may not hold episodes at all.
        is_known = convention.name not in ("unknown", "declared")
        if self.columns.mappings and not (
            is_known or ACTION in {*self.columns.mappings, *settings.features, *self.reading.made}
        ):
            causes.append(
                f"none of its arrays is called action or actions; they are {', '.join(list(self.columns.arrays)[:40])}"
            )
            examples["features"] = "{action: ARRAY}"
        if causes:
            raise error("; and ".join(causes), examples)

    def _is_per_step(self, name: str, array: Array) -> bool:
        is_task = name in TASK_NAMES and array.shape == (1,) and name not in self.columns.arrays
        return bool(array.shape) and not name.startswith(self.convention.once) and not is_task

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

    def _per_step(self, span: Span) -> dict[str, Array]:
        return {name: array for name, array in self._below(span).items() if self._is_per_step(name, array)}

    def _columns_of_the_majority(self) -> Columns:
        """Plans the columns from the most common form of episode, so that an odd one cannot fail the rest."""
        alike: dict[frozenset[object], list[Span]] = defaultdict(list)
        for span in {span.group: span for span in self.convention.spans}.values():
            if form := self._form(span):
                alike[form].append(span)
        if not alike:
            raise BadInputError(Code.SOURCE_FORMAT, "its episodes hold no arrays", self.tree.file)
        tried = []
        for sample in max(alike.values(), key=len)[:SAMPLES_TRIED]:
            tried.append(plan_columns(self._per_step(sample), self.convention, self.reading))
            if not tried[-1].findings.faulty_episodes:
                break
        columns = tried[0] if tried[-1].findings.faulty_episodes else tried[-1]
        for first, *_ in alike.values():
            rare = {name: array for name, array in self._per_step(first).items() if name not in columns.arrays}
            cameras = camera_arrays(rare, self.convention, self.reading)
            self.rare |= {name: default_name(name, cameras, self.convention) for name in rare}
        return columns

    @cached_property
    def _sidecar_features(self) -> dict[str, Feature]:
        if not (self.sidecars and self.convention.spans):
            return {}
        return {name: self.sidecars.feature(name) for name in self.sidecars.cameras if name not in self.reading.dropped}

    def _length(self, span: Span) -> int | None:
        """Returns an episode's length: that of its actions, or else the most common among the arrays read."""
        if span.rows is not None:
            return len(span.rows)
        present, needed = self.tree.below(span.group), self.columns.needed_by
        of_action = (
            [part.array for part in self.columns.mappings[ACTION].parts[:1]] if ACTION in self.columns.mappings else []
        )
        arrays = [self.tree.array(span.group, path) for path in of_action if path in present]
        if not arrays or (of_action[0] not in needed and (arrays[0].fault or not self.convention.spare_rows)):
            arrays = [self.tree.array(span.group, path) for path in needed if path in present]
        lengths = Counter(sum(array.shape[:1]) for array in arrays)
        return min(lengths, key=lambda length: (-lengths[length], length), default=None)

    def _check_lengths(self, span: Span, arrays: dict[str, Array], length: int) -> None:
        stated, used = self.reading.settings.spare_frames, self.columns.needed_by
        spare = {path: arrays[path].shape[0] - length for path in used if arrays[path].shape[0] != length}
        allowed = self.convention.spare_rows if stated is None else stated
        if odd := [path for path, rows in spare.items() if not 0 < rows <= allowed]:
            told = some([f"`{path}` has {arrays[path].shape[0]} rows" for path in odd])
            remedy = drop_or_skip(
                *(name for name, one in self.columns.mappings.items() if any(part.array in odd for part in one.parts))
            )
            if ACTION in self.reading.made and ACTION in used.values():
                remedy = f"The recipe replaces `{ACTION}`, so drop the file's: `drop_features: [{ACTION}]`. {remedy}"
            elif min(spare.values()) > 0:
                line = f"`spare_frames: {max(spare.values())}`"
                remedy = f"If the extra rows come after the last action, set the source's {line}. {remedy}"
            reference = (
                "the episodes end at"
                if span.rows
                else f"{ACTION} has"
                if ACTION in used.values()
                else "the other arrays have"
            )
            raise BadInputError(Code.ROWS_LENGTH, f"{told}, but {reference} {length}", remedy=remedy)
        if spare:
            message = (
                f"the final observation was left out: {counted(max(spare.values()), 'row')} of {some(list(spare))}"
            )
            self.findings.add(
                Code.SPARE_FRAMES, message, episode=None if span.rows else span.number, file=self.tree.file
            )

    def _rows_of(self, span: Span, arrays: dict[str, Array]) -> range:
        """Returns an episode's rows, after checking that it has the usual arrays, all of one length."""
        used = self.columns.needed_by
        absent = [path for path in used if path not in arrays or not arrays[path].shape]
        if absent and (other := close_match(absent[0], arrays.keys() & self.rare.keys())):
            message = f"the episode has `{other}`, where most episodes have `{absent[0]}`"
            remedy = (
                "If they mean the same, rename it in the file. If not, leave the episode out with `on_error: skip`."
            )
            raise BadInputError(Code.FEATURE_MISSING, message, remedy=remedy)
        if unusual := [path for path in arrays if path in self.rare and self.rare[path] not in self.reading.dropped]:
            message = f"the episode has {some([f'`{path}`' for path in unusual])}, which most episodes lack"
            raise BadInputError(
                Code.FEATURE_CONFLICT, message, remedy=drop_or_skip(*map(self.rare.__getitem__, unusual))
            )
        if absent:
            message = f"the episode has no {some([f'`{path}`' for path in absent])}"
            raise BadInputError(Code.FEATURE_MISSING, message, remedy=drop_or_skip(*map(used.__getitem__, absent)))
        for fault in filter(None, (arrays[path].fault for path in used)):
            raise fault
        last = self.convention.spans[-1].rows
        length = last.stop if last is not None else self._length(span) or 0
        self._check_lengths(span, arrays, length)
        rows = range(length) if span.rows is None else span.rows
        if not rows:
            raise BadInputError(Code.EPISODES_ROWS, "the episode has no rows")
        sizes = {
            name: arrays[array].row_bytes * len(rows)
            for array, name in used.items()
            if not self.columns.features[array].is_camera
        }
        if sum(sizes.values()) > limits.EPISODE_BYTES.value:
            raise BadInputError(
                Code.FILE_LIMIT,
                f"the episode's arrays take {sum(sizes.values()):,} bytes",
                remedy=drop_or_skip(max(sizes, key=sizes.__getitem__)),
            )
        return rows

    def _episode(self, span: Span) -> Episode:
        if fault := self.described.faults.get(span.number):
            raise fault
        arrays = self._below(span)
        rows = self._rows_of(span, arrays)
        columns, read_whole = {}, {}
        videos: dict[str, Window | PictureStream] = {}
        own_task = self.described.tasks.get(span.number) or span.task or self.convention.task
        if not (task := own_task or self.reading.tasks.given_for(span.number)):
            remedy = f"{give_a_task(span.number)}."
            raise BadInputError(Code.TASKS_UNKNOWN, "the episode has no task, though other episodes do", remedy=remedy)
        for path, name in self.columns.needed_by.items():
            if (span.group, path) not in self._lost:
                self._lost[span.group, path] = self._lost_rows(path, arrays)
            report_lost_rows(path, self._lost[span.group, path], rows, span.number, self.findings)
            feature = self.columns.features[path]
            if feature.dtype == "video":
                read = partial(self._pictures, span, path, size=feature.shape[:2])
                selection = [span.group, path, rows.start, rows.stop, self.columns.flat_sizes.get(path)]
                videos[f"/{path}"] = PictureStream.of(read, rows, selection)
            elif feature.dtype == "image":
                columns[f"/{path}"] = pictures.read_files(arrays[path], rows, self.columns.flat_sizes.get(path))
            else:
                read_whole[path] = arrays[path].read(rows)
                columns[f"/{path}"] = from_numpy(as_rows(name, path, read_whole[path]))
        for camera, feature in self._sidecar_features.items():
            assert self.sidecars
            videos[f"/videos/{camera}"] = self.sidecars.video(camera, feature, span.number, len(rows), self.fps)
        for column, taken in self.side_streams.take(span.number, len(rows)).items() if self.side_streams else ():
            (videos if isinstance(taken, Window | PictureStream) else columns)[column] = taken
        table = pa.table(columns | {TASK_COLUMN: repeated_text(task, len(rows))})
        fingerprint = source_fingerprint(_identifying_values(arrays, rows, read_whole), len(rows))
        notes = self._notes(span, arrays)
        narrow = [
            path
            for path, array in arrays.items()
            if math.prod(array.shape[1:]) <= MOST_CLOCKS and self._is_per_step(path, array)
        ]
        gaps = gaps_in(narrow, lambda path: arrays[path].read(rows), self.fps)
        return Episode(
            span.number,
            table,
            videos,
            file=self.tree.file,
            notes=notes,
            fingerprint=fingerprint,
            gaps=gaps,
            subtasks=self.described.subtasks.get(span.number, ()),
        )

    def _arrays_of(self, feature: str) -> list[str]:
        mapping = self.columns.mappings.get(feature)
        return [part.array for part in mapping.parts] if mapping else []

    def _lost_rows(self, path: str, arrays: dict[str, Array]) -> list[range]:
        of_action, of_state = self._arrays_of(ACTION), self._arrays_of(STATE)
        is_vital = path in (*of_action, *of_state) or self.columns.features[path].is_camera
        is_command = path in of_action and path not in of_state
        states = [arrays[name] for name in of_state if is_command and name in arrays]
        return lost_rows(arrays[path], is_vital=is_vital, states=states)

    def _pictures(self, span: Span, path: str, rows: range, size: list[int]) -> Iterator[NDArray[Any]]:
        return pictures.read_pictures(self.tree.array(span.group, path), rows, self.columns.flat_sizes.get(path), size)

    def _notes(self, span: Span, arrays: dict[str, Array]) -> dict[str, Any]:
        """Returns the source's per-episode values, for the manifest."""
        if span.rows is not None:
            return span.notes
        once = {
            name: plain(array.read()) if array.row_bytes * sum(array.shape[:1]) <= NOTED_BYTES else "(too long to keep)"
            for name, array in arrays.items()
            if not self._is_per_step(name, array)
        }
        return span.notes | brief(self.tree.attributes(span.group) | once)

    def _reread(self, number: int) -> Reread:
        span, counted = self._spans[number], list(self.columns.needed_by)
        if self.convention.spare_rows and ACTION in self.columns.mappings:
            counted.append(self.columns.mappings[ACTION].parts[0].array)
        ends = None if span.rows is None else self.reading.settings.episode_ends or ENDS
        rows = rereading.stated_rows(self.tree, span.group, number, ends, counted)
        stems = self.sidecars.stems if self.sidecars else {}
        videos = {f"/videos/{name}": (f"videos/{number}/{stems[name]}.mp4", 0) for name in self._sidecar_features}
        again = rereading.reread(self.tree, span.group, rows, self.columns, videos)
        return self.side_streams.reread(number, again) if self.side_streams else again

    def episodes(self, numbers: list[int] | None = None) -> Iterator[Episode]:
        for span in map(self._spans.__getitem__, self._spans if numbers is None else numbers):
            with self.findings.catching(episode=span.number, file=self.tree.file):
                yield self._episode(span)
        self.used |= self.sidecars.used if self.sidecars else set()

    def recording(self) -> Recording:
        reading, tree, convention = self.reading, self.tree, self.convention
        in_episodes = {
            f"{span.group}/{name}".lstrip("/")
            for span in {s.group: s for s in convention.spans}.values()
            for name in tree.below(span.group)
        }
        if outside := [name for name in tree.names if name not in in_episodes and name not in convention.bookkeeping]:
            tree.require_readable(
                name for name in outside if tree.array(name).dtype.itemsize == 0
            )  # it may be an episode
            self.findings.add(Code.SOURCE_NOT_CARRIED, f"no episode includes {some(outside)}", file=tree.file)
        self.described.use_store(self.store)
        made_from = {
            name: mapping.model_dump(mode="json", exclude_none=True) for name, mapping in self.columns.mappings.items()
        }
        made_from |= {name: own.given for name, own in reading.settings.features.items() if "file" in own.origins}
        # A recipe may drop the array that holds the task, though it gives no feature.
        texts = {name: name for span in convention.spans[:1] for name in TASK_NAMES if name in tree.below(span.group)}
        origin = {
            "format": convention.name,
            "arrays": {
                name: {"dtype": str(array.dtype), "shape": array.shape} for name, array in self.columns.arrays.items()
            },
            "features": {name: {"from": [{"array": path}]} for path, name in (self.rare | texts).items()}
            | made_from
            | {camera: {"from": "videos"} for camera in (self.sidecars.cameras if self.sidecars else ())},
            "arrays_not_carried": outside,
            "attributes": brief(tree.attributes("")) | convention.attributes,
            "cast_max_abs_error": {},
            "upright_flip": convention.flip,
        }
        features = {f"/{path}": feature for path, feature in self.columns.features.items()}
        features |= {f"/videos/{camera}": feature for camera, feature in self._sidecar_features.items()}
        layout = Layout(fps=self.fps, robot_type=reading.settings.robot_type, features=features)
        recording = Recording(
            self.described.root,
            layout,
            {span.number: self._length(span) for span in convention.spans},
            self.episodes,
            origin,
            self.used,
            held_out=self.described.held_out(held_out_by_masks(convention.spans)),
            labels=self.described.labels_over({span.number: span.labels for span in convention.spans}),
            unread_labels=self.described.unread_labels,
            lacks_features=bool(self.columns.findings.faulty_episodes),
            mappings={name: mapping for name, mapping in self.columns.mappings.items() if name not in reading.dropped}
            | {camera: Mapping.of(f"videos/{camera}") for camera in self._sidecar_features},
            traits=self.columns.traits(convention, reading),
            flip=convention.flip,
            some_episodes=self.episodes,
            reread=self._reread,
        )
        return self.side_streams.added_to(recording) if self.side_streams else recording
