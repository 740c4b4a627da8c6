"""From a source of any format to a record: rows without numbers, and video files."""

from contextlib import closing

import numpy as np
import pyarrow as pa

from episeal.checks.statistics import Described
from episeal.checks.survey import CheckedEpisode, Survey
from episeal.formats import open_recording
from episeal.kinds.contract import Job
from episeal.kinds.lerobot.clips import carry_videos
from episeal.kinds.lerobot.encoder import ClipEncoder
from episeal.kinds.lerobot.payload import MEASURED_TIME, ROWS, Kept, Numbers, Payload
from episeal.kinds.lerobot.reframing import reframe
from episeal.kinds.lerobot.shaping import (
    choose_episodes,
    dropped_features,
    rename_features,
    reorder_channels,
    rewrite_tasks,
)
from episeal.model.codes import Code
from episeal.model.columns import arrow_type
from episeal.model.episode import Reading, Recording, Statistics
from episeal.model.layout import Layout
from episeal.runtime.progress import with_progress
from episeal.statistics.exact import MOMENTS
from episeal.storage import parquet

SHAPING = (choose_episodes, rename_features, reorder_channels, rewrite_tasks, reframe)


def convert(job: Job, encoder: ClipEncoder | None = None) -> None:
    dataset, encoder = job.dataset, encoder or ClipEncoder(job)
    recording = open_recording(
        Reading(job.path, job.source, job.findings, dropped_features(job), dataset.encoding is None)
    )
    job.record.origin, job.lengths = recording.origin, recording.lengths
    for shape in () if recording.lacks_features else SHAPING:
        recording = shape(recording, job)
    job.filtered = recording.filtered
    job.lengths, job.used = recording.lengths, recording.used_files
    if recording.lacks_features:
        return
    if not recording.lengths and not job.findings.faulty_episodes:
        job.findings.add(Code.SOURCE_EMPTY, "it holds no episode")

    survey = Survey(recording, job.findings, max_drift=job.dataset.max_drift, scratch=job.scratch, threads=job.threads)
    schema = _row_schema(recording.layout)
    kept: list[Kept] = []
    videos = {}
    with job.files.creating(ROWS) as path, closing(parquet.RowWriter(path, schema, compress=False)) as writer:
        for checked in with_progress(survey, len(recording.lengths), f"{job.record.id}: episodes read"):
            writer.write(_rows(checked, schema))
            kept.append(_kept(checked, first_row=kept[-1].rows.stop if kept else 0))
            videos[checked.episode.number] = checked.episode.videos
    job.findings.forget(recording.filtered)
    described = survey.finish()
    carry_videos(job, recording, survey, kept, videos, encoder)
    if any(episode.number in job.findings.faulty_episodes for episode in kept):
        # Found only now, in its pictures. Its rows and its other cameras must go too.
        job.files.states.clear()
        convert(job, encoder)
    elif kept:
        job.record.payload = _payload(recording, kept, described, survey.complete).model_dump(mode="json")


def _row_schema(layout: Layout) -> pa.Schema:
    values = [(name, arrow_type(name, feature)) for name, feature in layout.values.items()]
    return pa.schema([*values, *((name, pa.string()) for name in layout.labels), (MEASURED_TIME, pa.float64())])


def _rows(checked: CheckedEpisode, schema: pa.Schema) -> pa.Table:
    episode = checked.episode
    times = pa.nulls(episode.frames, pa.float64()) if checked.drift is None else pa.array(episode.counters["timestamp"])
    return pa.Table.from_arrays([*episode.rows.select(schema.names[:-1]).columns, times], schema=schema)


def _kept(checked: CheckedEpisode, first_row: int) -> Kept:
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
        look=episode.look,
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
    )
