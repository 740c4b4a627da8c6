"""Opens a LeRobot dataset of any version, and reports where it contradicts itself."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.clocks import gaps_in
from episeal.formats.fingerprints import source_fingerprint
from episeal.formats.lerobot import features, labels, modality, paths, rows, scores
from episeal.formats.lerobot.cameras import CameraFiles
from episeal.formats.lerobot.data_files import DataFiles, Place
from episeal.formats.lerobot.episode_table import Listed, opener, position_of, read_episode_table
from episeal.formats.lerobot.info import check_totals, read_info, with_version_of_layout
from episeal.formats.lerobot.rereading import Rereader
from episeal.formats.lerobot.splits import read_held_out, split_files
from episeal.formats.lerobot.stored_statistics import read_stored_statistics
from episeal.formats.reading import Reading
from episeal.formats.segments import AGIBOT_COLUMN, are_agibot_segments, subtasks_in
from episeal.model.codes import Code
from episeal.model.columns import distinct_texts, is_list, repeated_text
from episeal.model.episode import Episode, Recording, Reread, Traits
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import INDEX_TYPES, PERSISTENT, TASK_COLUMN, Feature, Layout, is_safe_feature_name
from episeal.model.names import close_match, suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.model.scores import is_score_file
from episeal.model.subtasks import Subtasks
from episeal.recipe.reading import LeRobotSettings
from episeal.storage import files
from episeal.video.images import sample_picture
from episeal.video.packets import Packets


def open_recording(reading: Reading[LeRobotSettings]) -> Recording:
    return _Reader(reading).recording()


class _Reader:
    def __init__(self, reading: Reading[LeRobotSettings]) -> None:
        root, settings, dropped, findings = reading.path, reading.settings, reading.dropped, reading.findings
        self.root, self.settings, self.dropped, self.findings = root, settings, dropped, findings
        self.given_tasks = reading.tasks
        listing = files.list_files(root)
        self.names = list(listing.files)
        self.info = with_version_of_layout(
            read_info(root, findings, dropped, settings.robot_type), self.names, findings
        )
        self.tables = {"tasks": self._task_table()}
        self._open_table = opener(root)
        self._open_data = opener(root)
        self.entries = read_episode_table(root, self.names, self.info, self._open_table, findings)
        self.data = DataFiles(root, self.names, self.info, self.entries, self._open_data, findings)
        for name in listing.misleading:
            if name.startswith(("data/", "meta/episodes/")):
                findings.add(
                    Code.FILE_STRAY, "a file manager left this file, and lerobot mistakes it for data", file=name
                )
        self.lengths = {
            entry.number: len(place.rows) if (place := self.data.places.get(entry.number)) else entry.whole("length")
            for entry in self.entries
        }
        self.cameras: dict[str, CameraFiles] = {}
        self._scan = lru_cache(len(self.info.features))(Packets.scan)
        self.lacks_features = False
        self.deep: set[str] = set()
        self.sideways: set[str] = set()
        self._integers: dict[str, set[int]] = {}  # some values of each column that may hold task indices
        self.modality = files.read_json(root, paths.MODALITY) if paths.MODALITY in self.names else None
        modality.remove_features(self.modality, dropped)
        self.layout = self._layout(settings)
        self._rereader = Rereader(reading, self.info, self.layout, self.names, self.tables["tasks"].texts)
        self.scores = self._open_scores()

    def _open_scores(self) -> dict[str, scores.ScoreFile]:
        opened = {}
        for name in self.names:
            if not is_score_file(name) or name in self.dropped:
                continue
            first_indices = dict(zip(self.lengths, self._first_indices.tolist(), strict=False))
            # A scorer copies the stated totals, which may be wrong.
            totals = {
                key: max(self._totals[key], stated if isinstance(stated, int) else 0)
                for key, stated in self.info.model_dump(include={"total_episodes", "total_frames"}).items()
            }
            try:
                opened[name] = scores.ScoreFile(self.root, name, self.lengths, first_indices, totals)
            except BadInputError as bad:
                remedy = f"Score the dataset again, or {scores.leaving_out(name)}"
                self.findings.add(bad.code, bad.message, file=name, remedy=remedy)
        return opened

    @property
    def _totals(self) -> dict[str, int]:
        return {
            "total_episodes": len(self.entries),
            "total_frames": sum(length or 0 for length in self.lengths.values()),
            "total_tasks": len(self.tables["tasks"].texts),
        }

    def _task_table(self) -> labels.LabelTable:
        try:
            return labels.read_label_table(self.root, "tasks", self.info.is_v2, self.findings)
        except BadInputError as bad:
            if not self.given_tasks.task:
                raise
            self.findings.add(Code.TASKS_IGNORED, bad.message, file=bad.file)
            return labels.LabelTable(bad.file or "the task table", {}, in_order=True)

    def _stored(self, place: Place) -> pa.Table:
        return self._open_data(place.file).slice(place.rows)

    def _samples(self) -> dict[str, pa.Table]:
        """Returns a few rows of the last and the first readable episode, by file."""
        samples = {}
        places = list(self.data.places.values())
        for ordered in (places[::-1], places):
            for place in ordered:
                with contextlib.suppress(BadInputError):  # reported with the episode
                    stored = self._stored(place)
                    samples[place.file] = stored.take([0, len(stored) - 1])
                    break
        return dict(sorted(samples.items()))

    def _layout(self, settings: LeRobotSettings) -> Layout:
        samples = self._samples()
        self.lists_of_one = [
            name
            for sample in list(samples.values())[:1]
            for name, feature in self.info.features.items()
            if feature.shape == [1]
            and feature.is_numeric
            and name in sample.column_names
            and is_list(sample[name].type)
        ]
        if samples:
            file, sample = next(iter(samples.items()))
            features.check_standard_columns(self.info.features, sample, file, self.findings)
        found = {}
        for name, declared in self.info.features.items():
            if samples and name not in (*INDEX_TYPES, *self.dropped):
                try:
                    found[name] = self._feature(name, features.with_one_spelling(declared), list(samples.values()))
                except BadInputError as bad:
                    self.findings.add(bad.code, bad.message, file=bad.file, remedy=bad.remedy)
                    self.lacks_features = True
        chosen = settings.task_columns and [name for name in settings.task_columns if name not in self.dropped]
        numbered = labels.label_columns(found, chosen if samples else [], modality.annotation_columns(self.modality))
        if "subtasks" in numbered.values():
            if any(name.startswith("meta/subtasks.") for name in self.names):
                self.tables["subtasks"] = labels.read_label_table(self.root, "subtasks", self.info.is_v2, self.findings)
            else:
                del numbered[labels.SUBTASK_COLUMN]
        for name in labels.possible_label_columns(found) if settings.task_columns != [] else ():
            for sample in samples.values() if name not in numbered else ():
                try:
                    values = rows.counter_column(sample, name).tolist()
                except (BadInputError, KeyError):  # an integer column's fault is reported with the episode
                    if "float" in found[name].dtype:
                        self._integers.pop(name, None)
                        break
                else:
                    self._integers.setdefault(name, set()).update(values)
        found |= {name: found[name].changed(dtype="int64", shape=[1]) for name in numbered if name in found}
        return Layout(
            fps=self.info.rate, robot_type=settings.robot_type or self.info.robot_type, features=found, labels=numbered
        )

    def _no_column(self, name: str, stored: pa.Table, file: str) -> BadInputError:
        message, line = f"`{name}` is declared, but has no column", recipe_line("drop_features", [name])
        remedy = f"Restore it, or leave it out with {line}."
        if others := [column for column in stored.column_names if column not in (*self.info.features, *INDEX_TYPES)]:
            other = close_match(name, others) or "` or `".join(others)
            message += f". It may be the undeclared column `{other}`"
            remedy = f"If so, give it one name in {paths.INFO} and in all data files. If not, leave it out with {line}."
        return BadInputError(Code.FEATURE_MISSING, message, file, remedy)

    def _feature(self, name: str, feature: Feature, samples: list[pa.Table]) -> Feature:
        if not is_safe_feature_name(name):
            raise BadInputError(Code.FEATURE_CONFLICT, f"{name!r} cannot be the name of a feature", paths.INFO)
        if feature.dtype != "video":
            if not any(name in sample.column_names for sample in samples):
                raise self._no_column(name, samples[0], paths.INFO)
            feature = features.as_stored(name, feature, samples, self.findings)
            columns = (sample[name] for sample in samples if feature.dtype == "image" and name in sample.column_names)
            if any(is_deep for _, is_deep in filter(None, map(sample_picture, columns))):
                self.deep.add(name)
            return features.with_flat_names(name, feature, self.findings)
        camera = CameraFiles(self.root, self.names, self.info, name, self.findings)
        camera.locate(self.entries, self.lengths)
        self.cameras[name], streams = camera, camera.streams()
        if streams and streams[0].rotation.transposes:
            self.sideways.add(name)
        return features.as_streamed(name, feature, streams, self.info.rate, self.findings)

    @cached_property
    def _first_indices(self) -> NDArray[np.int64]:
        """The global index of each entry's first row, as far as the lengths before it are known."""
        known = itertools.takewhile(lambda length: length is not None, self.lengths.values())
        return np.cumsum([0, *known])

    def some_episodes(self, numbers: Iterable[int]) -> Iterator[Episode]:
        for number in numbers:
            place = self.data.places.get(number)
            if place and all(number in camera.windows for camera in self.cameras.values()):
                position = position_of(self.entries, number)
                first_index = int(self._first_indices[position]) if position < len(self._first_indices) else None
                with self.findings.catching(episode=number, file=place.file):
                    yield self._episode(self.entries[position], place, first_index)

    def _reread(self, number: int) -> Reread | None:
        return self._rereader.episode(self.entries[position_of(self.entries, number)], self.data.places[number].file)

    def episodes(self) -> Iterator[Episode]:
        used_tasks: set[int] = set()
        for episode in self.some_episodes(self.lengths):
            for name, table in self.layout.labels.items():
                if table == "tasks" and name in episode.counters:
                    used_tasks.update(episode.counters[name].tolist())
            yield episode
        tasks = self.tables["tasks"]
        unused = [number for number in tasks.texts if number not in used_tasks]
        if unused and used_tasks and not self.findings.faulty_episodes:
            message = f"no row uses {len(unused)} of its {len(tasks.texts)} tasks, such as {tasks.texts[unused[0]]!r}"
            self.findings.add(Code.TASKS_UNUSED, message, file=tasks.file)
            self._report_possible_labels(set(unused))

    def _report_possible_labels(self, unused: set[int]) -> None:
        suspects = [
            name
            for name, values in self._integers.items()
            if labels.may_number_tasks(
                name, values, self.tables["tasks"], unused, is_ruled_out=bool(self.settings.task_columns)
            )
        ]
        is_stated = self.settings.task_columns is not None
        labels.report_possible_labels(suspects, self.layout.labels, self.findings, is_stated=is_stated)
        self._integers = {name: values for name, values in self._integers.items() if name not in suspects}

    def _episode(self, entry: Listed, place: Place, first_index: int | None) -> Episode:
        stored, layout = self._stored(place), self.layout
        present, values = stored.column_names, layout.values
        for name in present:
            declared = self.info.features.get(name)
            if name not in INDEX_TYPES and name not in self.dropped and (declared is None or declared.dtype == "video"):
                self.findings.add(Code.FEATURE_UNDECLARED, f"the column `{name}` is not declared", file="data")
        counted = [name for name in {**INDEX_TYPES, **layout.labels} if name in present]
        counters = {name: rows.counter_column(stored, name) for name in counted}
        rows.check_counting(counters, first_index, entry.number, place.file, self.findings)
        self._check_row_range(entry, first_index, len(stored))

        for name in (*values, *layout.labels):
            if name != TASK_COLUMN and name not in present:
                raise self._no_column(name, stored, place.file)
        columns = {name: rows.value_column(stored, name, feature) for name, feature in values.items()}
        for name, table in layout.labels.items():
            if name != TASK_COLUMN:
                columns[name] = rows.text_column(counters[name], name, self.tables[table])
        annotations = [text for name in layout.labels if name in columns for text in distinct_texts(columns[name])]
        columns[TASK_COLUMN] = self._tasks(entry, counters.get(TASK_COLUMN), len(stored), annotations)
        videos = {name: camera.windows[entry.number] for name, camera in self.cameras.items()}
        notes = entry.notes
        return Episode(
            entry.number,
            pa.Table.from_arrays(list(columns.values()), names=list(columns)),
            {**videos},
            counters,
            place.file,
            notes,
            metadata=dict(notes),
            fingerprint=self._fingerprint(entry, stored),
            gaps=gaps_in(present, partial(rows.plain_column, stored), layout.fps),
            subtasks=self._subtasks(notes, entry.file),
            scores={name: own for name, file in self.scores.items() if (own := file.of(entry.number)) is not None},
        )

    def _subtasks(self, notes: dict[str, Any], file: str) -> Subtasks:
        """AgiBot's segments are taken unasked, unless they are dropped or the source has subtasks in lerobot's form."""
        origin = self.settings.subtasks
        if origin is None and AGIBOT_COLUMN not in self.dropped and PERSISTENT not in self.info.features:
            segments = notes.get(AGIBOT_COLUMN)
            return subtasks_in(segments, AGIBOT_COLUMN) if are_agibot_segments(segments) else ()
        if not (origin and origin.field) or (origin.optional and origin.field not in notes):
            return ()
        if origin.field not in notes:
            message = f"the episode has no column `{origin.field}`: {suggestion(origin.field, notes)}"
            remedy = "Correct the `field` of `subtasks`. If only some episodes have it, add `optional: true`."
            raise BadInputError(Code.FEATURE_MISSING, message, file, remedy)
        return subtasks_in(notes[origin.field], f"`{origin.field}`", file)

    def _fingerprint(self, entry: Listed, stored: pa.Table) -> str:
        """lerobot's tools encode video again, so images count only if the floats are placeholders, such as zeros."""
        floats = [values for values in rows.float_values(stored) if len(values)]
        is_recorded = any((values != values[0]).any() for values in floats)
        return source_fingerprint([*floats, *(() if is_recorded else self._first_pictures(entry, stored))], len(stored))

    def _first_pictures(self, entry: Listed, stored: pa.Table) -> Iterator[bytes]:
        for name, feature in self.info.features.items():
            if feature.dtype == "image" and name in stored.column_names:
                with contextlib.suppress(LookupError, TypeError):
                    yield bytes(stored[name][0].as_py()["bytes"])
        for camera in self._declared_cameras:
            with contextlib.suppress(BadInputError, LookupError):  # a camera that matters reports its own faults
                window = camera.windows[entry.number]
                packets = self._scan(window.path, window.path.name)
                yield packets.digest(range(window.start, window.start + 1)).encode()

    @cached_property
    def _declared_cameras(self) -> list[CameraFiles]:
        """The video cameras, with those that the recipe drops."""
        cameras = []
        for name, feature in self.info.features.items():
            if feature.dtype == "video":
                with contextlib.suppress(BadInputError):
                    camera = CameraFiles(self.root, self.names, self.info, name, Findings())
                    camera.locate(self.entries, self.lengths)
                    cameras.append(camera)
        return cameras

    def _tasks(self, entry: Listed, numbers: NDArray[Any] | None, frames: int, annotations: list[str]) -> pa.Array:
        table = self.tables["tasks"]
        try:
            tasks = rows.only_task(entry, frames) if numbers is None else rows.text_column(numbers, TASK_COLUMN, table)
            rows.check_listed_tasks(entry, distinct_texts(tasks), annotations, table, self.findings)
        except BadInputError as bad:
            if not (replacement := self.given_tasks.given_for(entry.number)):
                raise
            if table.texts:
                self.findings.add(Code.TASKS_IGNORED, bad.message, episode=entry.number)
            return repeated_text(replacement, frames)
        return tasks

    def _check_row_range(self, entry: Listed, first_index: int | None, frames: int) -> None:
        listed = entry.whole("dataset_from_index"), entry.whole("dataset_to_index")
        if (
            not self.info.is_v2
            and first_index is not None
            and listed != (actual := (first_index, first_index + frames))
        ):
            message = (
                f"the episode's rows are {actual[0]} to {actual[1]}, but the table says {listed[0]} to {listed[1]}"
            )
            self.findings.add(Code.EPISODES_POINTER, message, episode=entry.number, file=entry.file)

    def recording(self) -> Recording:
        info, findings = self.info, self.findings
        check_totals(info, self._totals, findings)
        # A record that is converted in parts never sees all its rows, so the episode table says which tasks are used.
        listed, tasks = {task for entry in self.entries for task in entry.tasks or ()}, self.tables["tasks"].texts
        self._report_possible_labels({number for number, text in tasks.items() if listed and text not in listed})
        if self.data.places:
            for misfit in modality.misfits(self.modality, info.features | self.layout.all_features):
                findings.add(Code.INFO_MODALITY, misfit, file=paths.MODALITY)
        statistics = read_stored_statistics(self.root, info, self.entries, self._open_table, findings)
        data_files = {place.file for place in self.data.places.values()}
        videos = {window.path for camera in self.cameras.values() for window in camera.windows.values()}
        video_files = {path.relative_to(self.root).as_posix() for path in videos}
        metadata = {paths.INFO, paths.MODALITY, *statistics.overall}
        metadata |= {table.file for table in self.tables.values()} | {entry.file for entry in self.entries}
        lists = split_files(self.names)
        robots = files.read_json(self.root, paths.ROBOTS) if paths.ROBOTS in self.names else None
        metadata |= {*lists.values(), paths.ROBOTS, *self.scores}
        documents = {"modality": self.modality, "tools": info.tools, "robots": robots}
        documents[scores.SCORES] = {name: file.description for name, file in self.scores.items()} or None
        return Recording(
            root=self.root,
            layout=self.layout,
            lacks_features=self.lacks_features,
            lengths=dict(sorted((self.lengths | self.data.unlisted).items())),
            episodes=self.episodes,
            some_episodes=self.some_episodes,
            reread=self._reread,
            origin=self._origin(len(data_files), len(video_files)),
            used_files=metadata | data_files | video_files,
            statistics=statistics,
            labels={entry.number: own for entry in self.entries if (own := entry.labels)},
            held_out=read_held_out(self.root, lists, info.splits, self.lengths, findings),
            traits=Traits(deep=frozenset(self.deep), sideways=frozenset(self.sideways)),
            documents={name: content for name, content in documents.items() if content is not None},
            score_types={name: file.type for name, file in self.scores.items()},
        )

    def _origin(self, data_files: int, video_files: int) -> dict[str, Any]:
        info = self.info
        return {
            "format": "lerobot",
            **info.model_dump(
                include={"codebase_version", "robot_type", "data_path", "video_path", "splits", "chunks_size"}
            ),
            "fps": info.rate,
            "data_file_count": data_files,
            "video_file_count": video_files,
            "features": {name: feature.model_dump() for name, feature in info.features.items()},
            "lists_of_one": self.lists_of_one,
            "unknown_info_keys": info.model_extra,
        }
