"""Makes episodes and a recording from open streams, whether they come from files or from timed arrays."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from episeal.alignment import spans
from episeal.alignment.rows import timed_rows
from episeal.formats.fingerprints import digest_of_ends, source_fingerprint
from episeal.formats.folders import by_position, by_time
from episeal.formats.folders.samples import ImageArray, ImageFiles, Numbers, Taken
from episeal.formats.folders.streams import OpenStream, report_lost_chunks
from episeal.formats.naming import joined_mapping
from episeal.formats.reading import Reading
from episeal.formats.step_values import StepValues
from episeal.model.codes import Code
from episeal.model.columns import repeated_text
from episeal.model.episode import Episode, Gap, PictureStream, Recording, Traits, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import TASK_COLUMN, Layout
from episeal.model.recipe_lines import give_a_task
from episeal.model.subtasks import Subtasks
from episeal.model.timing import Span, Timing
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import ArraySettings, FolderSettings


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
        subtasks: Subtasks = (),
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
        self._subtasks = subtasks
        self.timed: list[by_time.TimedSamples] = []
        self.spans = [spans.ALWAYS]
        if settings.is_timed:
            self.timed = by_time.timed_streams(
                self.streams, fps, self.findings, max_age=settings.max_age, spare_frames=settings.spare_frames or 0
            )
        steps = [own.steps(is_differences=own.source.part.array in differences) for own in self.timed]
        self._step_values = StepValues(steps, fps, self.findings)
        self._step_values.check_differences()
        if settings.episode_gap and self.timed:
            self.spans = spans.between_gaps([own.timed for own in self.timed], settings.episode_gap, [])

    def _by_position(self, number: int) -> tuple[dict[str, Taken], int]:
        rows = by_position.common_length(self.streams, self.fps, self.settings.spare_frames or 0, number, self.findings)
        return {stream.name: stream.samples.take(list(range(rows))) for stream in self.streams}, rows

    def _by_time(self, number: int, span: Span) -> tuple[dict[str, Taken], Timing]:
        streams = [own.timed for own in self.timed]
        restarting = {stream.name for stream in spans.regular(streams)} if self.settings.episode_gap else set()
        samples = by_time.SamplesByTime(self.timed)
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
        return Episode(
            number, rows, videos, file=file, timing=timing, fingerprint=fingerprint, gaps=gaps, subtasks=self._subtasks
        )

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
            reread=None if self.timed else lambda _number: by_position.reread_by_position(self.streams),
        )
