"""Converts a source of any format to a record: rows without indices, and video files."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from episeal import ops
from episeal.checks.comparison import Comparison
from episeal.checks.expected_pictures import ExpectedPictures
from episeal.checks.statistics import Described, StatisticsAudit
from episeal.checks.survey import CheckedEpisode, Survey
from episeal.checks.windows import VideoFiles
from episeal.compile.compiler import compile_pipeline
from episeal.compile.dropping import Dropping
from episeal.compile.reading import compile_reading, compile_selection
from episeal.convert.clips import carry_videos, report_lost_audio
from episeal.convert.encoder import ClipEncoder, ClipRequest
from episeal.convert.parts import converted_parts, divide
from episeal.convert.payload import (
    MEASURED_TIME,
    RETURNED,
    ROWS,
    SAMPLE_TIMES,
    Kept,
    Numbers,
    Part,
    Payload,
    SourceRows,
    copy_digest,
    step_pattern,
)
from episeal.convert.split_groups import split_group
from episeal.formats import open_recording
from episeal.model.codes import Code
from episeal.model.columns import arrow_type, from_numpy
from episeal.model.episode import Episode, LeftOutError, PictureStream, Recording, Statistics, Window
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.timing import Timing
from episeal.recipe.encoding import Encoding
from episeal.runtime.progress import with_progress
from episeal.statistics.exact import MOMENTS, as_arrays
from episeal.storage import parquet
from episeal.transforms.casting import CAST_ERRORS
from episeal.transforms.pipeline import Pipeline
from episeal.transforms.selection import BY_CONDITION, short_episodes, unmet_condition, unwanted_episodes
from episeal.transforms.user_function import FunctionError
from episeal.work.job import Job


def convert(job: Job) -> None:
    source, dataset = job.source, job.dataset
    read = open_recording(compile_reading(job.path, source, dataset, job.findings, job.scratch))
    job.record.origin, job.lengths, job.used = read.origin, read.lengths, read.used_files
    job.filtered = unwanted_episodes(read, compile_selection(source, dataset))
    if not read.lengths and not job.findings.faulty_episodes:
        job.findings.add(Code.SOURCE_EMPTY, "the source has no episodes")
    if read.lacks_features or len(read.filtered) == len(read.lengths):
        return
    try:
        pipeline = compile_pipeline(read, source, dataset, job.findings)
    except BadInputError:
        if len(job.filtered) < len(read.lengths):
            raise
    else:
        if returned := {op.level: list(op.results) for op in pipeline.ops if isinstance(op, ops.CallFunction)}:
            read.origin[RETURNED] = returned
        if ranges := divide(job, read):
            _convert_in_parts(job, read, pipeline, ranges)
        elif not (job.share and job.share.number):
            conversion = _Conversion(job, read, pipeline, VideoFiles())
            conversion.run()
            pipeline.finish()
            job.record.payload = conversion.payload.model_dump(mode="json") if conversion.payload else None
    job.findings.forget(job.filtered)


def _convert_in_parts(job: Job, read: Recording, pipeline: Pipeline, ranges: list[list[int]]) -> None:
    """Converts each part, and checks the source's overall statistics.

    A part's findings are added once it is checked.
    """
    audit, is_complete, errors = StatisticsAudit(pipeline.recording), True, dict[str, float]()
    for part in converted_parts(job, ranges, partial(_convert_part, read, pipeline, VideoFiles())):
        job.lengths, job.filtered, job.used = (
            job.lengths | part.lengths,
            job.filtered | part.filtered,
            job.used | set(part.used),
        )
        job.record.dropped |= part.dropped
        job.fingerprints |= part.fingerprints
        errors |= {name: max(error, errors.get(name, 0)) for name, error in part.cast_errors.items()}
        audit.add_part({name: as_arrays(moments) for name, moments in part.moments.items()}, part.frames)
        is_complete &= part.is_complete and not job.share
    if errors:
        read.origin[CAST_ERRORS] = errors
    pipeline.finish()
    described = audit.finish(job.findings, complete=is_complete)
    job.record.payload = _payload(pipeline.recording, [], described, is_complete).model_dump(mode="json")


def _convert_part(read: Recording, whole: Pipeline, videos: VideoFiles, job: Job, numbers: list[int]) -> Part:
    assert read.some_episodes
    some = replace(
        read,
        lengths={number: read.lengths[number] for number in numbers},
        episodes=partial(read.some_episodes, numbers),
        origin=read.origin | {CAST_ERRORS: {}},
        statistics=read.statistics and replace(read.statistics, overall={}),
    )
    job.filtered = {number: job.filtered[number] for number in numbers if number in job.filtered}
    used_before = set(read.used_files)
    with job.findings.only_about(some.lengths) as findings:
        conversion = _Conversion(
            job, some, compile_pipeline(some, job.source, job.dataset, job.findings, whole), videos
        )
        described = conversion.run()
    payload = conversion.payload
    clips = payload.clips if payload else []
    # Leave out the files of any episode that failed in another camera.
    wanted = {job.folder + ROWS, *(clip.file for clip in clips)}
    job.files.states = {name: state for name, state in job.files.states.items() if name in wanted}
    return Part(
        payload=payload,
        findings=job.recorded(findings),
        lengths=job.lengths,
        filtered=job.filtered,
        fingerprints=job.fingerprints,
        dropped=job.record.dropped,
        used=sorted(read.used_files - used_before),
        source_hashes={clip.source_file: job.source_hash(clip.source_file) for clip in clips if clip.source_file},
        cast_errors=some.origin[CAST_ERRORS],
        done_by=job.record.done_by,
        moments=_moments(described.exact, list(described.exact)),
        frames=conversion.frames,
        is_complete=conversion.is_complete,
    )


class _Transformed(NamedTuple):
    source_frames: int
    split_group: str | None
    expected: dict[str, ExpectedPictures]
    timing: Timing | None


class _Conversion:
    """One pass over the episodes. Each is read, transformed, compared with what was read, checked and stored."""

    def __init__(self, job: Job, read: Recording, pipeline: Pipeline, videos: VideoFiles) -> None:
        self._job, self._read, self._pipeline = job, read, pipeline
        self._selection = compile_selection(job.source, job.dataset)
        self._dropped = Dropping(job.source, job.dataset, read.origin["features"]).features
        job.lengths = dict(pipeline.recording.lengths)
        job.filtered = short_episodes(job.lengths, self._selection) | job.filtered
        self._recording = recording = pipeline.recording
        self._comparison = Comparison(job.record.id, read, recording, pipeline.ops, videos)
        audit = StatisticsAudit(recording, job.scratch, job.threads)
        self._survey = Survey(
            recording, job.findings, audit, max_drift=job.dataset.max_drift, videos=videos, is_part=bool(job.folder)
        )
        self._latest: _Transformed | None = None  # of the episode that was yielded last
        self._emptied = {number for number, reason in job.filtered.items() if reason.startswith(BY_CONDITION)}
        self._kept: list[Kept] = []
        self._windows: dict[int, dict[str, Window]] = {}
        self.payload: Payload | None = None
        self.frames, self.is_complete = 0, False

    def run(self) -> Described:
        job, layout, encoder = self._job, self._recording.layout, ClipEncoder(self._job)
        schema = _row_schema(layout)
        with (
            job.files.creating(job.folder + ROWS) as path,
            closing(parquet.RowWriter(path, schema, compress=False)) as writer,
        ):
            encoder.fulfil(self._stored(writer, schema), layout)
        self._comparison.check_selection(self._selection, job.filtered, job.lengths, self._emptied)
        job.findings.forget(job.filtered)
        described, self.is_complete = self._survey.finish(), self._survey.complete

        kept = [episode for episode in self._kept if episode.number not in job.findings.faulty_episodes]
        carry_videos(job, layout, self._survey.videos, kept, self._windows, encoder)
        report_lost_audio(job, self._read.root, kept)
        if kept:
            self.payload = _payload(self._recording, kept, described, self.is_complete)
            self.payload.proof, self.payload.folder = self._comparison.proof, job.folder
            self.payload.trusts_trim = self._comparison.rows.trusts_trim
        return described

    def _transformed(self) -> Iterator[Episode]:
        job = self._job
        for original in self._read.episodes():
            number = original.number
            if original.fingerprint:
                job.fingerprints[number] = original.fingerprint
            with job.findings.catching(episode=number, file=original.file):
                if number in self._selection.excluded:
                    with suppress(LeftOutError, FunctionError):  # then no copy of it is released either
                        job.record.dropped[number] = self._copy_digest(original)
                elif number not in job.filtered and (episode := self._transform(original)):
                    job.lengths[number] = episode.frames
                    job.filtered |= short_episodes({number: episode.frames}, self._selection)
                    if reason := unmet_condition(episode, self._recording.layout, self._selection):
                        job.filtered.setdefault(number, reason)
                        self._emptied.add(number)
                    if number not in job.filtered:
                        yield episode

    def _transform(self, original: Episode) -> Episode | None:
        """Returns the transformed episode, or None if the settings leave it no rows."""
        job, pipeline = self._job, self._pipeline
        named = pipeline.name(original)
        try:
            episode = pipeline.edit(named)
        except LeftOutError as reason:
            self._comparison.check_left_out(original)
            job.filtered[original.number] = str(reason)
            self._emptied.add(original.number)
            return None
        is_as_named = episode.rows is named.rows and not self._read.traits.extra
        group = None if is_as_named else split_group(named, pipeline.named, self._dropped, job.dataset.fps)
        self._latest = _Transformed(original.frames, group, self._comparison.check(original, episode), original.timing)
        return episode

    def _copy_digest(self, original: Episode) -> str:
        """Returns the checksum that identifies copies of a dropped episode.

        It uses a separate pipeline, so that the dropped episode adds nothing to what the others report.
        """
        job, read = self._job, replace(self._read, origin=self._read.origin | {CAST_ERRORS: {}})
        pipeline = compile_pipeline(read, job.source, job.dataset, Findings(), self._pipeline)
        episode = pipeline.edit(pipeline.name(original))
        comparison = Comparison(job.record.id, read, pipeline.recording, pipeline.ops, self._survey.videos)
        expected = comparison.check(original, episode)
        first_pictures = {camera: pictures.first_digest() for camera, pictures in expected.items()}
        return copy_digest(self._survey.fingerprint_of(episode), original.look, first_pictures)

    def _stored(self, writer: parquet.RowWriter, schema: pa.Schema) -> Iterator[ClipRequest]:
        """Writes each episode's rows, and yields the clips that are to be encoded for it."""
        job = self._job
        for checked in with_progress(
            self._survey.passing(self._transformed()), len(job.lengths), f"{job.title}: episodes read"
        ):
            episode, latest = checked.episode, self._latest
            assert latest
            writer.write(_rows(checked, latest.timing, schema))
            self._kept.append(kept := _kept(checked, latest, self._recording.layout, first_row=self.frames))
            self.frames += episode.frames
            self._windows[episode.number] = episode.windows
            for camera, video in episode.videos.items():
                if isinstance(video, PictureStream):
                    yield ClipRequest(
                        kept, camera, video.read, latest.expected[camera], job.dataset.encoding or Encoding()
                    )


def _row_schema(layout: Layout) -> pa.Schema:
    values = [(name, arrow_type(name, feature)) for name, feature in layout.values.items()]
    times = [(MEASURED_TIME, pa.float64()), (SAMPLE_TIMES, pa.list_(pa.int64()))]
    return pa.schema([*values, *((name, pa.string()) for name in layout.labels), *times])


def _rows(checked: CheckedEpisode, timing: Timing | None, schema: pa.Schema) -> pa.Table:
    episode = checked.episode
    times = pa.nulls(episode.frames, pa.float64()) if checked.drift is None else pa.array(episode.counters["timestamp"])
    sampled = pa.nulls(episode.frames, schema.field(SAMPLE_TIMES).type)
    if timing:
        sampled = from_numpy(np.column_stack([timing.ticks, timing.used])[episode.source_rows]).cast(sampled.type)
    return pa.Table.from_arrays([*episode.rows.select(schema.names[:-2]).columns, times, sampled], schema=schema)


def _kept(checked: CheckedEpisode, transformed: _Transformed, layout: Layout, first_row: int) -> Kept:
    episode = checked.episode
    return Kept(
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
        source_rows=SourceRows(int(episode.source_rows[0]), int(episode.source_rows[-1]), transformed.source_frames),
        source_steps=step_pattern(episode.source_rows),
        measures=checked.measures,
        streams=transformed.timing.uses if transformed.timing else [],
        group=transformed.split_group,
        other_bytes=sum(episode.rows[name].nbytes for name, one in layout.values.items() if not one.is_numeric),
    )


def _moments(statistics: Statistics, features: list[str]) -> Numbers:
    return {
        name: {key: statistics[name][key].tolist() for key in MOMENTS}
        for name in features
        if all(key in statistics.get(name, ()) and np.isfinite(statistics[name][key]).all() for key in MOMENTS)
    }


def _payload(recording: Recording, kept: list[Kept], described: Described, complete: bool) -> Payload:
    layout = recording.layout
    stored = recording.statistics.overall if recording.statistics and complete else {}
    colour = [name for name, camera in layout.cameras.items() if not camera.is_depth]
    return Payload(
        layout=layout,
        documents=recording.documents,
        episodes=kept,
        claimed=_moments(described.exact | described.stored, list(layout.measurements)),
        claimed_cameras={file: _moments(statistics, colour) for file, statistics in stored.items()},
        claimed_errors=described.errors,
        formulas={name: origin.formula for name, origin in recording.origins.items() if origin.formula},
        padding={name: list(origin.padding) for name, origin in recording.origins.items() if origin.padding},
    )
