"""Converts one part. Each episode is read, transformed, compared with what was read, checked and stored."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from episeal.checks.comparison import Comparison
from episeal.checks.expected_pictures import ExpectedPictures
from episeal.checks.scores import expected_scores
from episeal.checks.statistics import Described, StatisticsAudit
from episeal.checks.survey import CheckedEpisode, Survey
from episeal.checks.windows import VideoFiles
from episeal.compile.compiler import compile_pipeline
from episeal.compile.dropping import Dropping
from episeal.compile.reading import compile_selection
from episeal.convert.clips import carry_videos, report_lost_audio
from episeal.convert.encoder import ClipEncoder, ClipRequest
from episeal.convert.payload import MEASURED_TIME, SAMPLE_TIMES, Claims, ConvertedPart, Numbers
from episeal.convert.split_groups import split_group
from episeal.formats.segments import require_own_frames
from episeal.model.columns import arrow_type, from_numpy
from episeal.model.episode import Episode, LeftOutError, PictureStream, Recording, Statistics, Window
from episeal.model.episode_row import EpisodeRow, SourceRows, copy_digest
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.model.record import ROWS, EpisodeOutcome, part_folder
from episeal.recipe.encoding import Encoding
from episeal.runtime.progress import with_progress
from episeal.statistics.exact import MOMENTS
from episeal.storage import parquet
from episeal.transforms.casting import CAST_ERRORS
from episeal.transforms.pipeline import Pipeline
from episeal.transforms.selection import short_episodes, unmet_by_labels, unmet_condition
from episeal.transforms.user_function import FunctionError
from episeal.work.job import Job

LONGEST_PATTERN = 100


class OpenSource(NamedTuple):
    """What the parts of a record share. `unwanted` says why episodes are left out before they are read."""

    read: Recording
    pipeline: Pipeline
    unwanted: dict[int, str]
    videos: VideoFiles


class _Transformed(NamedTuple):
    episode: Episode
    split_group: str | None
    expected: dict[str, ExpectedPictures]


def convert_part(source: OpenSource, findings: Findings, job: Job, numbers: list[int]) -> ConvertedPart:
    """The part has its own findings, and leaves the record's as they were."""
    with findings.only_about(set(numbers)) as own:
        part = _Conversion(job, source, numbers, findings).run()
    part.findings = job.recorded(own)
    return part


def _narrowed(read: Recording, numbers: list[int]) -> Recording:
    assert read.some_episodes
    return replace(
        read,
        lengths={number: read.lengths[number] for number in numbers},
        episodes=partial(read.some_episodes, numbers),
        statistics=read.statistics and replace(read.statistics, overall={}),
    )


class _Conversion:
    """One pass over a part's episodes."""

    def __init__(self, job: Job, source: OpenSource, numbers: list[int], findings: Findings) -> None:
        self._job = job
        self._findings = findings
        self._folder = part_folder(numbers[0])
        self._is_whole = len(numbers) == len(source.read.lengths)
        if self._is_whole and source.pipeline.is_reusable:
            self._read, self._pipeline = source.read, source.pipeline
        else:
            read = source.read if self._is_whole else _narrowed(source.read, numbers)
            self._read = replace(read, origin=read.origin | {CAST_ERRORS: {}})
            self._pipeline = compile_pipeline(self._read, job.source, job.dataset, findings, source.pipeline)
        self._recording = recording = self._pipeline.recording
        self._selection = compile_selection(job.source, job.dataset)
        self._dropped_features = Dropping(job.source, job.dataset, self._read.origin["features"]).features
        self._comparison = Comparison(job.record_id, self._read, recording, self._pipeline.ops, source.videos)
        self._survey = Survey(
            recording,
            findings,
            StatisticsAudit(recording, job.scratch, job.threads),
            max_drift=job.dataset.max_drift,
            named_checks=job.dataset.check.of_plugins,
            videos=source.videos,
            is_part=not self._is_whole,
        )
        self._lengths = dict(recording.lengths)
        unwanted = {number: source.unwanted[number] for number in numbers if number in source.unwanted}
        self._filtered = short_episodes(self._lengths, self._selection) | unwanted
        self._emptied = set(unmet_by_labels(numbers, self._read, self._selection))
        self._fingerprints: dict[int, str | None] = {}
        self._copy_digests: dict[int, str] = {}
        self._episodes: list[EpisodeRow] = []
        self._windows: dict[int, dict[str, Window]] = {}
        self._frames = 0

    def run(self) -> ConvertedPart:
        job, findings, layout = self._job, self._findings, self._recording.layout
        used_before = set(self._read.used_files)
        stored = job.stored_files()
        encoder = ClipEncoder(job, stored, layout, findings)
        schema = _row_schema(layout, self._read.score_types)
        with (
            stored.creating(self._folder + ROWS) as path,
            closing(parquet.RowWriter(path, schema, compress=False)) as writer,
        ):
            encoder.fulfil(self._stored(writer, schema))
        self._comparison.check_selection(self._selection, self._filtered, self._lengths, self._emptied)
        self._comparison.check_none_is_lost(self._filtered, findings.faulty_episodes)
        findings.forget(self._filtered)
        described = self._survey.finish()
        is_complete = self._survey.complete
        episodes = [episode for episode in self._episodes if episode.number not in findings.faulty_episodes]
        carry_videos(encoder, self._survey.videos, episodes, self._windows, is_whole=self._is_whole)
        report_lost_audio(self._read.root, episodes, findings)
        source_videos = [clip.source_file for episode in episodes for clip in episode.clips.values()]
        source_hashes = {name: job.source_files.sha256(name) for name in filter(None, source_videos)}
        job.source_files.require_unchanged(job.source_files.states if self._is_whole else source_hashes)
        encoder.cache_new_clips()
        moments = _moments(described.exact, list(described.exact))
        return ConvertedPart(
            folder=self._folder,
            layout=layout,
            episodes=episodes,
            files=stored.states,
            outcomes=list(map(self._outcome, self._lengths)),
            findings=[],
            dropped=self._copy_digests,
            used=sorted(self._read.used_files - used_before),
            source_hashes=source_hashes,
            cast_errors=self._read.origin.get(CAST_ERRORS, {}),
            done_by=encoder.done_by,
            proof=self._comparison.proof,
            trusts_trim=self._comparison.rows.trusts_trim,
            claims=claims_of(self._recording, described, is_complete) if self._is_whole else None,
            moments=moments,
            spreads={name: described.spreads[name] for name in moments},
            frames=self._frames,
            is_complete=is_complete,
        )

    def _outcome(self, number: int) -> EpisodeOutcome:
        return EpisodeOutcome(
            number=number,
            frames=self._lengths[number],
            kept=False,
            filtered=self._filtered.get(number),
            fingerprint=self._fingerprints.get(number),
        )

    def _stored(self, writer: parquet.RowWriter, schema: pa.Schema) -> Iterator[ClipRequest]:
        """Writes each episode's rows, and yields the clips that are to be encoded for it."""
        job = self._job
        for original in with_progress(self._read.episodes(), len(self._lengths), f"{job.title}: episodes read"):
            self._fingerprints[original.number] = original.fingerprint
            transformed = None
            with self._findings.catching(episode=original.number, file=original.file):
                transformed = self._transformed(original)
            if not (transformed and (checked := self._survey.check(transformed.episode))):
                self._survey.passed(original.number)
                continue
            episode = checked.episode
            writer.write(_rows(checked, original, self._read.score_types, schema))
            row = _episode_row(checked, original, self._recording.layout, self._frames, transformed.split_group)
            self._episodes.append(row)
            self._frames += episode.frames
            self._windows[episode.number] = episode.windows
            for camera, video in episode.videos.items():
                if isinstance(video, PictureStream):
                    encoding = job.dataset.encoding or Encoding()
                    yield ClipRequest(row, camera, video.read, transformed.expected[camera], encoding)
        self._survey.motion.flush()
        for row in self._episodes:
            row.measures = self._survey.motion.measures[row.number]

    def _transformed(self, original: Episode) -> _Transformed | None:
        """Returns the transformed episode, or None if the settings leave it out."""
        number = original.number
        if number in self._selection.excluded:
            with suppress(LeftOutError, FunctionError):  # then no copy of it is released either
                self._copy_digests[number] = self._copy_digest(original)
        if number in self._filtered:
            return None
        require_own_frames(original.subtasks, original.frames)
        named = self._pipeline.name(original)
        try:
            episode = self._pipeline.edit(named)
        except LeftOutError as reason:
            self._comparison.check_left_out(original)
            self._filtered[number] = str(reason)
            self._emptied.add(number)
            return None
        expected = self._comparison.check(original, episode)
        self._lengths[number] = episode.frames
        self._filtered |= short_episodes({number: episode.frames}, self._selection)
        if unmet := unmet_condition(episode, self._recording, self._selection):
            self._filtered.setdefault(number, unmet)
            self._emptied.add(number)
        if number in self._filtered:
            return None
        group = None
        if episode.rows is not named.rows or self._read.traits.extra:
            group = split_group(named, self._pipeline.named, self._dropped_features, self._job.dataset.fps)
        return _Transformed(episode, group, expected)

    def _copy_digest(self, original: Episode) -> str:
        """Returns the checksum that identifies copies of a dropped episode.

        It uses a separate pipeline, so that the dropped episode adds nothing to what the others report.
        """
        job = self._job
        read = replace(self._read, origin=self._read.origin | {CAST_ERRORS: {}})
        pipeline = compile_pipeline(read, job.source, job.dataset, Findings(), self._pipeline)
        episode = pipeline.edit(pipeline.name(original))
        comparison = Comparison(job.record_id, read, pipeline.recording, pipeline.ops, self._survey.videos)
        expected = comparison.check(original, episode)
        first_pictures = {camera: pictures.first_digest() for camera, pictures in expected.items()}
        return copy_digest(self._survey.fingerprint_of(episode), original.look, first_pictures)


def _row_schema(layout: Layout, score_types: dict[str, pa.StructType]) -> pa.Schema:
    values = [(name, arrow_type(name, feature)) for name, feature in layout.values.items()]
    times = [(MEASURED_TIME, pa.float64()), (SAMPLE_TIMES, pa.list_(pa.int64()))]
    return pa.schema([*values, *((name, pa.string()) for name in layout.labels), *times, *score_types.items()])


def _rows(checked: CheckedEpisode, original: Episode, score_files: Iterable[str], schema: pa.Schema) -> pa.Table:
    episode = checked.episode
    times = pa.nulls(episode.frames, pa.float64()) if checked.drift is None else pa.array(episode.counters["timestamp"])
    sampled = pa.nulls(episode.frames, schema.field(SAMPLE_TIMES).type)
    if timing := episode.timing or original.timing:
        sampled = from_numpy(np.column_stack([timing.ticks, timing.used])[episode.source_rows]).cast(sampled.type)
    further = {MEASURED_TIME: times, SAMPLE_TIMES: sampled}
    for name in score_files:
        further[name] = _scores(original.scores.get(name), episode.source_rows, schema.field(name).type)
    columns = [further[name] if name in further else episode.rows[name] for name in schema.names]
    return pa.Table.from_arrays(columns, schema=schema)


def _scores(scored: pa.Table | None, source_rows: NDArray[np.intp], kind: pa.StructType) -> pa.Array:
    """Returns a cell for each kept row, which is null if its frame has no score."""
    if scored is None:
        return pa.nulls(len(source_rows), kind)
    cells = pa.StructArray.from_arrays([scored[field.name].combine_chunks() for field in kind], fields=list(kind))
    return cells.take(pc.index_in(source_rows, scored["frame_index"].combine_chunks()))


def step_pattern(rows: NDArray[np.intp]) -> list[int]:
    steps = rows[1:] - rows[:-1]
    if not np.count_nonzero(steps != 1):
        return [1]
    periods = range(1, min(len(steps), LONGEST_PATTERN))
    period = next((period for period in periods if (steps[period:] == steps[:-period]).all()), len(steps))
    return steps[:period].tolist() or [1]


def _episode_row(
    checked: CheckedEpisode, original: Episode, layout: Layout, first_row: int, group: str | None
) -> EpisodeRow:
    episode = checked.episode
    source_rows = episode.source_rows
    others = [name for name, feature in layout.values.items() if not feature.is_numeric]
    return EpisodeRow(
        number=episode.number,
        first_row=first_row,
        frames=episode.frames,
        tasks=episode.tasks,
        fingerprint=checked.fingerprint,
        drift=checked.drift,
        source_file=episode.file,
        notes=episode.notes,
        metadata=episode.metadata,
        look=episode.look,
        source_rows=SourceRows(int(source_rows[0]), int(source_rows[-1]), original.frames),
        source_steps=step_pattern(source_rows),
        subtasks=original.subtasks,
        streams=timing.uses if (timing := episode.timing or original.timing) else [],
        group=group,
        other_bytes=sum(episode.rows[name].nbytes for name in others),
        scores=expected_scores(original, source_rows.tolist()) if original.scores else {},
    )


def _moments(statistics: Statistics, features: list[str]) -> Numbers:
    return {
        name: {key: statistics[name][key].tolist() for key in MOMENTS}
        for name in features
        if all(key in statistics.get(name, ()) and np.isfinite(statistics[name][key]).all() for key in MOMENTS)
    }


def claims_of(recording: Recording, described: Described, is_complete: bool) -> Claims:
    layout = recording.layout
    stored = recording.statistics.overall if recording.statistics and is_complete else {}
    colour = [name for name, camera in layout.cameras.items() if not camera.is_depth]
    return Claims(
        claimed=_moments(described.exact | described.stored, list(layout.measurements)),
        claimed_cameras={file: _moments(statistics, colour) for file, statistics in stored.items()},
        claimed_errors=described.errors,
    )
