"""Opens an episode's files, with one column for each stream that the recipe describes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.alignment import spans
from episeal.alignment.rows import timed_rows
from episeal.formats import splits
from episeal.formats.clocks import gaps_in
from episeal.formats.fingerprints import digest_of_ends, source_fingerprint
from episeal.formats.folders import pairing, traps
from episeal.formats.folders.data_files import DataFile
from episeal.formats.folders.episode_files import EpisodeFiles
from episeal.formats.folders.layouts import layout_for, with_layout
from episeal.formats.folders.lookups import labels_in, task_of
from episeal.formats.folders.samples import ImageArray, ImageFiles, Numbers, Taken
from episeal.formats.folders.side_cars import root_of
from episeal.formats.folders.streams import OpenStream, StreamOpener, report_lost_chunks
from episeal.formats.naming import joined_mapping
from episeal.formats.reading import Reading
from episeal.formats.step_values import StepValues
from episeal.model.codes import Code
from episeal.model.columns import repeated_text
from episeal.model.episode import Episode, Gap, PictureStream, Recording, Traits, Window
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.layout import TASK_COLUMN, Layout, stored_rate
from episeal.model.patterns import SPLIT, TASK, is_series
from episeal.model.recipe_lines import give_a_task, missing_settings
from episeal.model.timing import Span, Timing
from episeal.recipe.labels import Label
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import ArraySettings, FolderSettings

FORMAT = "folders"


def open_recording(reading: Reading[FolderSettings]) -> Recording:
    settings = with_layout(reading.settings, layout_for(reading.path, reading.settings))
    files = EpisodeFiles(root_of(reading), reading.scope.values if reading.scope else {})
    _refuse_missing_settings(reading, settings, files)
    fps = stored_rate(settings.fps or 1)
    labels: dict[str, Label] = dict(files.values)
    task = partial(task_of, settings.task, files, traps.hint_for("task", settings))
    reader_of = partial(StreamReader, reading, settings, files.root, fps=fps, task=task)
    try:
        labels.update(labels_in(files, settings.labels))
        wanted = {name: mapping for name, mapping in settings.features.items() if name not in reading.dropped}
        traps.require_recorded(settings, wanted, files)
        opener = StreamOpener(files, fps, may_pass_video=reading.may_pass_video)
        if not (features := opener.features(settings.features, reading.dropped)):
            raise BadInputError(Code.FEATURE_MISSING, "it has none of the features' files")
        reader = reader_of(features, gaps=partial(_gaps, files, features, fps))
    except BadInputError as bad:
        if bad.code is Code.SOURCE_SETTING:
            raise
        reading.findings.add(bad.code, bad.message, episode=0, file=bad.file, remedy=bad.remedy, is_local=bad.is_local)
        reader = reader_of({})
    recording = reader.recording(files.used)
    numbers = list(recording.lengths)
    return replace(
        recording,
        origin={"format": FORMAT, "layout": settings.layout} | recording.origin,
        traits=traps.with_colours(recording.traits, settings, files.root, reader.streams),
        held_out=splits.held_out({"train": [], str(labels.get(SPLIT, "train")): numbers}),
        labels=dict.fromkeys(numbers, labels),
        unread_labels=frozenset(settings.labels.keys() - files.values.keys()),
    )


def _refuse_missing_settings(reading: Reading[FolderSettings], settings: FolderSettings, files: EpisodeFiles) -> None:
    """`settings` are the reading's, on top of those of its layout."""
    has_task = settings.task or reading.tasks.by_episode or TASK in (*files.values, *settings.labels)
    if examples := missing_settings(settings.fps, has_task, 30):
        hint = "" if settings.fps else traps.hint_for("fps", settings)
        cause = f"its files do not give its {' or '.join(examples)}"
        raise MissingSettingError(f"{cause}. {hint}" if hint else cause, examples)
    if settings.fixed_task != reading.settings.fixed_task:
        remedy = f"Add the source's `layout: {settings.layout}`."
        raise MissingSettingError("a `task` has wildcards only beside `layout` or `features`", remedy=remedy)
    pairing.refuse_idle_sampling_keys(settings)


def _gaps(files: EpisodeFiles, features: dict[str, list[OpenStream]], fps: float) -> list[Gap]:
    """Rows that pair by position may still have times beside them, which show a gap."""
    streams = (stream for own in features.values() for stream in own)
    tables = (stream for stream in streams if stream.arrays and not is_series(stream.part.file or ""))
    gaps: list[Gap] = []
    for name in dict.fromkeys(stream.samples.file for stream in tables):
        file = files.open(name)
        gaps += gaps_in(file.fields, partial(_values_of, file), fps)
    return gaps


def _values_of(file: DataFile, field: str) -> NDArray[Any]:
    return np.atleast_1d(file.array(field).read())


class StreamReader:
    """Makes one episode from opened streams, or several if `episode_gap` cuts them.

    `differences` are the arrays that a known layout declares to be differences for one sample.
    """

    def __init__(
        self,
        reading: Reading,
        settings: FolderSettings | ArraySettings,
        root: Path,
        features: dict[str, list[OpenStream]],
        *,
        fps: float,
        task: Callable[[], str | None],
        gaps: Callable[[], list[Gap]] = list,
        first_number: int = 0,
        differences: Collection[str] = (),
    ) -> None:
        self.reading, self.findings, self.settings = reading, reading.findings, settings
        self.root = root
        self.fps = fps
        self.features = features
        self.streams = [stream for own in features.values() for stream in own]
        self._own_task = task
        self._gaps = gaps
        self._first_number = first_number
        self._differences = differences
        self.timed: list[pairing.TimedSamples] = []
        self.spans = [spans.ALWAYS]
        if settings.is_timed:
            self.timed = pairing.timed_streams(
                self.streams, fps, self.findings, max_age=settings.max_age, spare_frames=settings.spare_frames or 0
            )
        steps = [own.steps(is_differences=own.source.part.array in differences) for own in self.timed]
        self._step_values = StepValues(steps, fps, self.findings)
        self._step_values.check_differences()
        if settings.episode_gap and self.timed:
            self.spans = spans.between_gaps([own.timed for own in self.timed], settings.episode_gap, [])

    def _by_position(self, number: int) -> tuple[dict[str, Taken], int]:
        rows = pairing.common_length(self.streams, self.fps, self.settings.spare_frames or 0, number, self.findings)
        return {stream.name: stream.samples.take(list(range(rows))) for stream in self.streams}, rows

    def _by_time(self, number: int, span: Span) -> tuple[dict[str, Taken], Timing]:
        streams = [own.timed for own in self.timed]
        restarting = {stream.name for stream in spans.regular(streams)} if self.settings.episode_gap else set()
        samples = pairing.SamplesByTime(self.timed)
        rows = timed_rows(
            streams, span, self.fps, restarting=restarting, samples=samples, episode=number, findings=self.findings
        )
        self._step_values.check_outcomes(rows.positions, span, number)
        by_name = {own.timed.name: own for own in self.timed}
        timing = rows.timing._replace(take=lambda name, positions: by_name[name].take(positions))
        return {name: own.take(rows.positions[name]) for name, own in by_name.items()}, timing

    def _task(self, number: int) -> str:
        task = self.reading.tasks.given_for(number) or self._own_task()
        if not task:
            remedy = f"{give_a_task(number)} under `per_record`, or a `new_task` in the review sheet."
            raise BadInputError(Code.TASKS_UNKNOWN, "the episode's task is empty", remedy=remedy)
        return task

    def _episode(self, number: int, span: Span) -> Episode:
        if self.timed:
            taken, timing = self._by_time(number, span)
            frames = len(timing.ticks)
            gaps: tuple[Gap, ...] = ()
        else:
            taken, frames = self._by_position(number)
            timing = None
            gaps = tuple(gap for gap in self._gaps() if gap.row < frames)
        report_lost_chunks(self.streams, number, self.findings)
        videos = {f"/{name}": own for name, own in taken.items() if isinstance(own, Window | PictureStream)}
        columns = {f"/{name}": own for name, own in taken.items() if f"/{name}" not in videos}
        rows = pa.table(columns | {TASK_COLUMN: repeated_text(self._task(number), frames)})
        place = repr((number - self._first_number, len(self.spans))).encode()
        fingerprint = source_fingerprint([*self._identifying(self.streams[0]), place], frames)
        file = self.streams[0].samples.file
        return Episode(number, rows, videos, file=file, timing=timing, fingerprint=fingerprint, gaps=gaps)

    def _identifying(self, stream: OpenStream) -> list[bytes | NDArray[Any]]:
        samples = stream.samples
        if isinstance(samples, Numbers):
            return [samples.values]
        if isinstance(samples, ImageArray | ImageFiles):
            return list(samples.again([0, len(samples) - 1]))
        return [digest_of_ends(self.root / samples.file)]

    def episodes(self) -> Iterator[Episode]:
        for number, span in enumerate(self.spans if self.streams else (), self._first_number):
            with self.findings.catching(episode=number):
                yield self._episode(number, span)

    def _mapping(self, name: str, streams: list[OpenStream]) -> Mapping:
        columns = [(stream.name, stream.part, stream.samples.feature) for stream in streams]
        return joined_mapping(name, self.settings.features[name], columns)

    def recording(self, used_files: set[str]) -> Recording:
        settings, numbers = self.settings, list(range(len(self.spans)))
        present = {
            name: own for name, own in settings.features.items() if name in (*self.features, *self.reading.dropped)
        }
        origin: dict[str, Any] = {
            "features": {name: mapping.given for name, mapping in present.items()},
            "arrays": {
                stream.name: {"dtype": str(stream.arrays[0].dtype), "shape": stream.arrays[0].shape}
                for stream in self.streams
                if stream.arrays
            },
            "cast_max_abs_error": {},
        }
        features = {f"/{stream.name}": stream.samples.feature for stream in self.streams}
        deep = {stream.feature_name for stream in self.streams if stream.samples.feature.dtype == "image"}
        differences = {stream.feature_name for stream in self.streams if stream.part.array in self._differences}
        return Recording(
            self.root,
            Layout(fps=self.fps, robot_type=settings.robot_type, features=features),
            dict.fromkeys(numbers),
            self.episodes,
            origin,
            used_files,
            lacks_features=not self.streams,
            mappings={name: self._mapping(name, streams) for name, streams in self.features.items()},
            traits=Traits(deep=frozenset(deep), differences=frozenset(differences)),
            reread=None if self.timed else lambda _number: pairing.reread_by_position(self.streams),
        )
