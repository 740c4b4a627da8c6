"""Parts: the ranges of episodes in which a large record is converted, checked and cached.

The division follows from the source and its settings alone, so no byte depends on how many jobs there are.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from episeal.convert.payload import ROWS, SAMPLES, Part
from episeal.formats import format_of
from episeal.formats.rlds import folder as rlds_folder
from episeal.model.episode import Recording
from episeal.model.findings import Findings
from episeal.model.record import PART, PART_EPISODES, FileState, PartEntry, is_gpu_encoded, part_folder
from episeal.recipe.source import Source
from episeal.runtime.progress import with_progress
from episeal.work.job import Job

PART_PIXELS = 10**10  # about seven minutes of encoding on one core
ENCODING_OVER_COPYING = 20


def divide(job: Job, read: Recording) -> list[list[int]]:
    """Returns the episode numbers of each part, or an empty list if the record would have at most two parts."""
    is_sharded = read.origin.get("format") == "rlds"  # its episodes' lengths are not known before they are read
    parts = list(map(list, rlds_folder.parts_of(job.path))) if is_sharded else _by_frames(job, read)
    return parts if len(parts) > 2 and read.some_episodes else []


def _by_frames(job: Job, read: Recording) -> list[list[int]]:
    known = format_of(job.path)
    is_encoded = job.dataset.reframes(job.source) or bool(known and known.encodes(job.source, job.dataset.encoding))
    pixels = sum(camera.shape[0] * camera.shape[1] for camera in read.layout.cameras.values())
    most_frames = PART_PIXELS * (1 if is_encoded else ENCODING_OVER_COPYING) / max(pixels, 1)
    parts: list[list[int]] = [[]]
    frames = 0
    for number, length in read.lengths.items():
        if len(parts[-1]) >= PART_EPISODES or frames >= most_frames:
            parts.append([])
            frames = 0
        parts[-1].append(number)
        frames += length or 0
    return parts


def _settings_for(source: Source, numbers: list[int]) -> Source:
    """Returns the settings without those for other episodes, so that editing them does not change this part's key."""
    own = set(numbers)
    return source.model_copy(
        update={
            "episodes": None if source.episodes is None else sorted(own.intersection(source.episodes)),
            "exclude_episodes": sorted(own.intersection(source.exclude_episodes)),
            "relabel": {number: source.relabel[number] for number in numbers if number in source.relabel},
            "from_sheet": source.from_sheet.only(numbers),
        }
    )


def _load(job: Job, entry: PartEntry, states: dict[str, FileState]) -> Part:
    return Part.model_validate_json(job.cache.path(states[part_folder(entry.first) + PART]).read_bytes())


def _keep(job: Job, entry: PartEntry, part: Part) -> dict[str, FileState]:
    job.files.write(job.folder + PART, part)
    job.cache.put(entry.key, job.files.states)
    return job.files.states


def _part_job(job: Job, entry: PartEntry, states: dict[str, FileState]) -> Job:
    record = job.record.model_copy(update={"payload": None, "parts": [], "dropped": {}, "done_by": {}})
    return replace(job, record=record, files=job.files.others(states), folder=part_folder(entry.first), fingerprints={})


def converted_parts(job: Job, ranges: list[list[int]], convert: Callable[[Job, list[int]], Part]) -> Iterator[Part]:
    """Yields each of the job's parts, and converts those that the cache lacks."""
    own = [(numbers, _settings_for(job.source, numbers)) for numbers in (job.share.of(ranges) if job.share else ranges)]
    job.record.parts = [
        PartEntry(first=numbers[0], last=numbers[-1], key=job.keys.part(source, job.record.source_id, numbers))
        for numbers, source in own
    ]
    pairs = zip(job.record.parts, own, strict=True)
    for entry, (numbers, source) in with_progress(pairs, len(own), f"{job.title}: parts converted"):
        states = job.cache.get(entry.key)
        part = _load(job, entry, states) if states else None
        if not (states and part) or (job.dataset.hardware.encoder == "cpu" and is_gpu_encoded(part.done_by)):
            part_job = replace(_part_job(job, entry, {}), source=source)
            states = _keep(part_job, entry, part := convert(part_job, numbers))
        job.files.states |= states
        for name, sha256 in part.source_hashes.items():
            job.note_source_hash(name, sha256)
        yield part


def checked_parts(job: Job, check: Callable[[Job, Part], None]) -> Iterator[Part]:
    """Yields each of the job's parts, and checks those that are not checked yet. It updates the record's files."""
    drafted, entries = dict(job.files.states), job.record.parts
    for entry in with_progress(entries, len(entries), f"{job.title}: parts checked"):
        part = _load(job, entry, drafted)
        clips = part.payload.clips if part.payload else []
        names = [*(clip.file for clip in clips), *(part_folder(entry.first) + name for name in (PART, ROWS, SAMPLES))]
        states = {name: drafted[name] for name in names if name in drafted}
        for name in states:
            del job.files.states[name]
        # An earlier attempt at this job may have checked it.
        if not part.is_checked and (cached := job.cache.get(entry.key)):
            states, part = cached, _load(job, entry, cached)
        if job.is_recheck or not part.is_checked:
            part_job = replace(_part_job(job, entry, states), findings=Findings(repairing=True, earlier=part.findings))
            part_job.record.done_by = part.done_by
            check(part_job, part)
            part.findings, part.is_checked = job.recorded(part_job.findings), True
            states = _keep(part_job, entry, part)
        job.files.states |= states
        yield part
