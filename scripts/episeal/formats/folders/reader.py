"""Opens an episode's files, with one column for each stream that the recipe describes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.alignment import sampling, spans
from episeal.formats import splits
from episeal.formats.arrays.lost_chunks import lost_rows, report_lost_rows
from episeal.formats.clocks import gaps_in
from episeal.formats.fingerprints import digest_of_ends, source_fingerprint
from episeal.formats.folders import pairing, traps
from episeal.formats.folders.episode_files import EpisodeFiles
from episeal.formats.folders.layouts import layout_for, with_layout
from episeal.formats.folders.lookups import look_up, task_of
from episeal.formats.folders.samples import ImageArray, ImageFiles, Numbers, Taken
from episeal.formats.folders.streams import OpenStream, StreamOpener
from episeal.formats.naming import joined_names
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.columns import repeated_text
from episeal.model.episode import Episode, Gap, PictureStream, Recording, Traits, Window
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.layout import ACTION, STATE, TASK_COLUMN, Layout, stored_rate
from episeal.model.patterns import SPLIT, TASK, is_series
from episeal.model.recipe_lines import give_a_task, missing_settings
from episeal.model.timing import Span, Timing
from episeal.recipe.labels import Label
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import FolderSettings

FORMAT = "folders"


def open_recording(reading: Reading[FolderSettings]) -> Recording:
    return _Reader(reading).recording()


class _Reader:
    """The files are one episode, unless `episode_gap` cuts them."""

    def __init__(self, reading: Reading[FolderSettings]) -> None:
        self.reading, self.findings = reading, reading.findings
        self.settings = with_layout(reading.settings, layout_for(reading.path, reading.settings))
        self.files = EpisodeFiles(reading.path, reading.scope.values if reading.scope else {})
        self._refuse_missing_settings()
        self.fps = stored_rate(self.settings.fps or 1)
        self.labels: dict[str, Label] = dict(self.files.values)
        self.unread_labels = set(self.settings.labels)
        self.features: dict[str, list[OpenStream]] = {}
        self.streams: list[OpenStream] = []
        self.timed: list[pairing.TimedSamples] = []
        self.spans = [spans.ALWAYS]
        self.is_open = False
        try:
            self._open()
        except BadInputError as bad:
            if bad.code is Code.SOURCE_SETTING:
                raise
            self.findings.add(bad.code, bad.message, episode=0, file=bad.file, remedy=bad.remedy)

    def _refuse_missing_settings(self) -> None:
        settings = self.settings
        has_task = settings.task or self.reading.tasks.by_episode or TASK in (*self.files.values, *settings.labels)
        if examples := missing_settings(settings.fps, has_task, 30):
            hint = "" if settings.fps else traps.hint_for("fps", settings)
            cause = f"its files do not give its {' or '.join(examples)}"
            raise MissingSettingError(f"{cause}. {hint}" if hint else cause, examples)
        if settings.fixed_task != self.reading.settings.fixed_task:
            remedy = f"Add the source's `layout: {settings.layout}`."
            raise MissingSettingError("a `task` has wildcards only beside `layout` or `features`", remedy=remedy)
        if not settings.is_timed and (keys := settings.sampling_keys):
            raise MissingSettingError(f"`{min(keys)}` does nothing, as no feature has a `time`", remedy="Remove it.")

    def _open(self) -> None:
        settings = self.settings
        for name, lookup in settings.labels.items():
            if (value := look_up(lookup, self.files)) is not None:
                self.labels[name] = value
            self.unread_labels.remove(name)
            self.files.values[name] = "" if value is None else str(value)
        opener = StreamOpener(self.files, self.fps, may_pass_video=self.reading.may_pass_video)
        wanted = {name: mapping for name, mapping in settings.features.items() if name not in self.reading.dropped}
        traps.require_recorded(settings, wanted, self.files)
        features = {name: opener.streams_of(name, mapping) for name, mapping in wanted.items()}
        streams = [stream for own in features.values() for stream in own]
        if not streams:
            raise BadInputError(Code.FEATURE_MISSING, "it has none of the features' files")
        if settings.is_timed:
            self.timed = [
                pairing.timed_samples(stream, self.fps, settings.max_age, self.findings) for stream in streams
            ]
            stamped = [own.timed for own in self.timed if own.source.stamps is not None]
            pairing.check_clocks(streams, stamped, self.fps, settings.spare_frames or 0)
        if settings.episode_gap:
            self.spans = spans.between_gaps([own.timed for own in self.timed], settings.episode_gap, [])
        self.features = {name: own for name, own in features.items() if own}
        self.streams, self.is_open = streams, True

    def _by_position(self, number: int) -> tuple[dict[str, Taken], int]:
        rows = pairing.common_length(self.streams, self.settings.spare_frames or 0, number, self.findings)
        return {stream.name: stream.samples.take(list(range(rows))) for stream in self.streams}, rows

    def _by_time(self, number: int, span: Span) -> tuple[dict[str, Taken], Timing]:
        streams = [own.timed for own in self.timed]
        restarting = {stream.name for stream in spans.regular(streams)} if self.settings.episode_gap else set()
        cover = spans.covered(streams, span, restarting)
        aligned = sampling.align(streams, cover, self.fps)
        sampling.refuse_stale(streams, aligned)
        spans.report_uncovered(streams, span, cover, number, self.findings)
        chosen = list(zip(self.timed, aligned.positions, strict=True))
        timing = Timing(
            span=span,
            cover=cover,
            ticks=aligned.ticks,
            streams=streams,
            used=np.column_stack([own.timed.times[positions] for own, positions in chosen]),
            uses=list(map(sampling.use_of, streams, aligned.positions, aligned.ages)),
            samples=pairing.SamplesByTime(self.timed),
            tasks=None,
        )
        return {own.timed.name: own.take(positions) for own, positions in chosen}, timing

    def _task(self, number: int) -> str:
        remedy = traps.hint_for("task", self.settings)
        task = self.reading.tasks.given_for(number) or task_of(self.settings.task, self.files, remedy)
        if not task:
            remedy = f"{give_a_task(number)} under `per_record`, or a `new_task` in the review sheet."
            raise BadInputError(Code.TASKS_UNKNOWN, "the episode's task is empty", remedy=remedy)
        return task

    def _episode(self, number: int, span: Span) -> Episode:
        if self.timed:
            taken, timing = self._by_time(number, span)
            frames, gaps = len(timing.ticks), tuple[Gap, ...]()
        else:
            taken, frames = self._by_position(number)
            timing, gaps = None, self._gaps(frames)
        self._report_lost_rows(number)
        videos = {f"/{name}": own for name, own in taken.items() if isinstance(own, Window | PictureStream)}
        columns = {f"/{name}": own for name, own in taken.items() if f"/{name}" not in videos}
        rows = pa.table(columns | {TASK_COLUMN: repeated_text(self._task(number), frames)})
        place = repr((number, len(self.spans))).encode()
        fingerprint = source_fingerprint([*self._identifying(self.streams[0]), place], frames)
        file = self.streams[0].samples.file
        return Episode(number, rows, videos, file=file, timing=timing, fingerprint=fingerprint, gaps=gaps)

    def _identifying(self, stream: OpenStream) -> list[bytes | NDArray[Any]]:
        samples = stream.samples
        if isinstance(samples, Numbers):
            return [samples.values]
        if isinstance(samples, ImageArray | ImageFiles):
            return list(samples.again([0, len(samples) - 1]))
        return [digest_of_ends(self.files.root / samples.file)]

    def _gaps(self, frames: int) -> tuple[Gap, ...]:
        """Rows that pair by position may still have times beside them, which show a gap."""
        tables = (stream for stream in self.streams if stream.arrays and not is_series(stream.part.file or ""))
        gaps: list[Gap] = []
        for name in dict.fromkeys(stream.samples.file for stream in tables):
            file = self.files.open(name)
            found = gaps_in(file.fields, lambda field, file=file: np.atleast_1d(file.array(field).read()), self.fps)  # type: ignore[misc]
            gaps += [gap for gap in found if gap.row < frames]
        return tuple(gaps)

    def _report_lost_rows(self, number: int) -> None:
        states = [array for stream in self.features.get(STATE, ()) for array in stream.arrays]
        for stream in self.streams:
            is_vital = stream.feature_name in (ACTION, STATE) or stream.samples.feature.is_camera
            for array in stream.arrays:
                lost = lost_rows(array, is_vital=is_vital, states=states if stream.feature_name == ACTION else ())
                report_lost_rows(array.name, lost, range(array.shape[0]), number, self.findings)

    def episodes(self) -> Iterator[Episode]:
        for number, span in enumerate(self.spans if self.is_open else ()):
            with self.findings.catching(episode=number):
                yield self._episode(number, span)

    def _mapping(self, name: str, streams: list[OpenStream]) -> Mapping:
        mapping = self.settings.features[name]
        if streams[1:] and any(stream.samples.feature.is_camera for stream in streams):
            raise BadInputError(Code.SOURCE_SETTING, f"`{name}` joins images with other streams")
        names = joined_names([(stream.part, stream.samples.feature.listed_names) for stream in streams])
        return mapping.of_columns({stream.name: stream.part for stream in streams}, mapping.names or names)

    def recording(self) -> Recording:
        settings, numbers = self.settings, list(range(len(self.spans)))
        present = {
            name: own for name, own in settings.features.items() if name in (*self.features, *self.reading.dropped)
        }
        origin = {
            "format": FORMAT,
            "layout": settings.layout,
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
        split = str(self.labels.get(SPLIT, "train"))
        return Recording(
            self.files.root,
            Layout(fps=self.fps, robot_type=settings.robot_type, features=features),
            dict.fromkeys(numbers),
            self.episodes,
            origin,
            self.files.used,
            lacks_features=not self.is_open,
            held_out=splits.held_out({"train": [], split: numbers}),
            mappings={name: self._mapping(name, streams) for name, streams in self.features.items()},
            traits=traps.with_colours(Traits(deep=frozenset(deep)), settings, self.files.root, self.streams),
            labels=dict.fromkeys(numbers, self.labels),
            unread_labels=frozenset(self.unread_labels),
            reread=None if self.timed else lambda _number: pairing.reread_by_position(self.streams),
        )
