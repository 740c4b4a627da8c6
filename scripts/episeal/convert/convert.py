"""Converts a source of any format to a record: rows without indices, and video files."""

from dataclasses import replace
from functools import partial

from episeal.checks.statistics import StatisticsAudit
from episeal.compile.compiler import compile_pipeline
from episeal.compile.pictures import UnknownColoursError
from episeal.compile.reading import compile_reading, compile_selection
from episeal.convert.colour_samples import colour_samples
from episeal.convert.known_videos import KnownVideos
from episeal.convert.part import OpenSource, claims_of, convert_part
from episeal.convert.parts import converted_parts, divide
from episeal.convert.payload import ConvertedPart, Payload
from episeal.formats import open_recording
from episeal.model.codes import Code
from episeal.model.episode import COLOUR_SAMPLES, Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.record import EpisodeOutcome, FileState, credited, part_folder
from episeal.recipe.source_labels import source_labels
from episeal.statistics.exact import as_arrays
from episeal.transforms.casting import CAST_ERRORS
from episeal.transforms.pipeline import Pipeline
from episeal.transforms.selection import unwanted_episodes
from episeal.video.packets import answering_from
from episeal.work.job import Job
from episeal.work.outcome import Outcome, listed_episodes


def convert(job: Job, findings: Findings) -> Outcome:
    videos = KnownVideos(job)
    with answering_from(videos):
        read = open_recording(compile_reading(job.path, job.source, job.dataset, findings, job.scratch, job.scope))
        outcome = _convert(job, read, videos, findings)
    videos.headers.save()
    return replace(outcome, episodes=[_labelled(episode, read) for episode in outcome.episodes])


def _labelled(episode: EpisodeOutcome, read: Recording) -> EpisodeOutcome:
    own = read.labels.get(episode.number)
    return replace(episode, labels=source_labels(own)) if own else episode


def _convert(job: Job, read: Recording, videos: KnownVideos, findings: Findings) -> Outcome:
    if not read.lengths and not findings.faulty_episodes:
        findings.add(Code.SOURCE_EMPTY, "the source has no episodes")
    outcome = Outcome(origin=read.origin, episodes=listed_episodes(read.lengths, {}))
    try:
        unwanted = unwanted_episodes(read, compile_selection(job.source, job.dataset))
        outcome = replace(outcome, episodes=listed_episodes(read.lengths, unwanted))
        if read.lacks_features or len(read.filtered) == len(read.lengths):
            findings.forget(unwanted)
            return outcome
        pipeline = _compiled(job, read, unwanted, findings)
        if pipeline and not findings.doubts_the_whole:
            outcome = _converted(job, OpenSource(read, pipeline, unwanted, videos), findings)
    except UnknownColoursError as unknown:
        read.origin[COLOUR_SAMPLES] = colour_samples(read, unknown.cameras)
        return outcome.rejected(unknown)
    except BadInputError as bad:
        return outcome.rejected(bad)
    findings.forget({episode.number for episode in outcome.episodes if episode.filtered})
    return outcome


def _compiled(job: Job, read: Recording, unwanted: dict[int, str], findings: Findings) -> Pipeline | None:
    """Returns None if the settings do not fit a source of which no episode is wanted."""
    try:
        return compile_pipeline(read, job.source, job.dataset, findings)
    except BadInputError:
        if len(unwanted) < len(read.lengths):
            raise
        return None


def _part(source: OpenSource, findings: Findings, job: Job, numbers: list[int]) -> ConvertedPart:
    assert isinstance(source.videos, KnownVideos)
    source.videos.start_part(part_folder(numbers[0]))
    part = convert_part(source, findings, job, numbers)
    part.video_keys = source.videos.finish_part()
    return part


def _converted(job: Job, source: OpenSource, findings: Findings) -> Outcome:
    """Puts the record together from its parts, of which it holds one at a time."""
    read, recording = source.read, source.pipeline.recording
    audit = StatisticsAudit(recording)
    entries, episodes = [], []
    stored: dict[str, FileState] = {}
    dropped: dict[int, str] = {}
    done_by: dict[str, list[str]] = {}
    cast_errors: dict[str, float] = {}
    used = set(read.used_files)
    is_complete = job.share is None
    has_episodes = False
    claims = None
    notes = {}
    for entry, part in converted_parts(job, divide(job, read), partial(_part, source, findings)):
        entries.append(entry)
        episodes += part.outcomes
        findings.extend(part.findings)
        stored |= part.files
        dropped |= part.dropped
        done_by = credited(done_by, part.done_by)
        cast_errors |= {name: max(error, cast_errors.get(name, 0)) for name, error in part.cast_errors.items()}
        used.update(part.used)
        audit.add_part({name: as_arrays(moments) for name, moments in part.moments.items()}, part.frames)
        is_complete &= part.is_complete
        has_episodes |= bool(part.episodes)
        if claims := part.claims:  # it is the whole record
            notes = {episode.number: episode.notes for episode in part.episodes if episode.notes}
    if cast_errors:
        read.origin[CAST_ERRORS] = cast_errors
    source.pipeline.finish()
    claims = claims or claims_of(recording, audit.finish(findings, complete=is_complete), is_complete)
    payload = Payload(
        layout=recording.layout,
        documents=recording.documents,
        held_out=read.held_out,
        notes=notes,
        formulas={name: origin.formula for name, origin in recording.origins.items() if origin.formula},
        padding={name: list(origin.padding) for name, origin in recording.origins.items() if origin.padding},
        **dict(claims),
    )
    return Outcome(
        origin=read.origin,
        account=source.pipeline.account,
        episodes=episodes,
        used=frozenset(used),
        payload=payload.model_dump(mode="json") if has_episodes else None,
        files=stored,
        parts=entries,
        dropped=dropped,
        done_by=done_by,
    )
