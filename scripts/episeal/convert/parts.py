"""Parts: the ranges of episodes in which a record is converted, checked and cached.

The division follows from the source and its settings alone, so no byte depends on how many jobs there are.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from episeal.convert.payload import SAMPLES, ConvertedPart
from episeal.formats import format_for
from episeal.formats.rlds import folder as rlds_folder
from episeal.model.episode import Recording
from episeal.model.number_ranges import NumberRanges
from episeal.model.record import (
    EPISODES,
    PART,
    PART_EPISODES,
    ROWS,
    TRACES,
    FileState,
    PartEntry,
    is_gpu_encoded,
    part_folder,
)
from episeal.recipe.source import Source
from episeal.runtime.progress import with_progress
from episeal.storage.episode_table import OF_A_PART, read_episodes, write_table
from episeal.work.job import Job
from episeal.work.outcome import Outcome

PART_PIXELS = 10**10  # about seven minutes of encoding on one core
ENCODING_OVER_COPYING = 20


def divide(job: Job, read: Recording) -> list[list[int]]:
    """Returns the episode numbers of each part. A record that would have two parts is not worth dividing."""
    is_sharded = read.origin.get("format") == "rlds"  # its episodes' lengths are not known before they are read
    parts = list(map(list, rlds_folder.parts_of(job.path))) if is_sharded else _by_frames(job, read)
    return parts if len(parts) > 2 and read.some_episodes else [list(read.lengths)]


def _by_frames(job: Job, read: Recording) -> list[list[int]]:
    known = format_for(job.path, job.source)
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
    return source.model_copy(
        update={
            "episodes": None if source.episodes is None else NumberRanges(source.episodes).among(numbers),
            "exclude_episodes": NumberRanges(source.exclude_episodes).among(numbers),
            "relabel": {number: source.relabel[number] for number in numbers if number in source.relabel},
            "from_sheet": source.from_sheet.only(numbers),
        }
    )


def _load(job: Job, entry: PartEntry, states: dict[str, FileState]) -> ConvertedPart:
    """`states` may also have the files of other parts."""
    folder = part_folder(entry.first)
    part = ConvertedPart.model_validate_json(job.cache.path(states[folder + PART]).read_bytes())
    part.episodes = read_episodes(job.cache.path(states[folder + EPISODES]))
    part.files = _own_files(part, states)
    part.video_keys = job.cache.note(entry.key).split()
    return part


def _own_files(part: ConvertedPart, states: dict[str, FileState]) -> dict[str, FileState]:
    tables = [part.folder + name for name in (PART, EPISODES, ROWS, SAMPLES, TRACES)]
    names = [*(clip.file for clip in part.clips), *tables]
    return {name: states[name] for name in names if name in states}


def _saved(job: Job, entry: PartEntry, part: ConvertedPart) -> ConvertedPart:
    """Puts a part into the cache, without the files of any episode that has failed."""
    stored = job.stored_files(_own_files(part, part.files))
    stored.write(part.folder + PART, part)
    with stored.creating(part.folder + EPISODES) as path:
        write_table(path, part.episodes, OF_A_PART)
    job.cache.put(entry.key, stored.states, " ".join(part.video_keys))  # so that `prune` keeps those entries
    return part.model_copy(update={"files": stored.states})


def _cached(job: Job, entry: PartEntry) -> ConvertedPart | None:
    if (states := job.cache.get(entry.key)) is None:
        return None
    part = _load(job, entry, states)
    return None if job.dataset.hardware.encoder == "cpu" and is_gpu_encoded(part.done_by) else part


def converted_parts(
    job: Job, ranges: list[list[int]], convert: Callable[[Job, list[int]], ConvertedPart]
) -> Iterator[tuple[PartEntry, ConvertedPart]]:
    """Yields each of the job's parts, and converts those that the cache lacks."""
    # A user's function may depend on more than we can see, so no other dataset gets its results.
    source_id = job.source_files.id + (job.dataset.name if job.source.transform or job.dataset.transform else "")
    own = job.share.of(ranges) if job.share else ranges
    for numbers in with_progress(own, len(own), f"{job.title}: parts converted"):
        source = _settings_for(job.source, numbers)
        entry = PartEntry(first=numbers[0], last=numbers[-1], key=job.keys.part(source, source_id, numbers))
        part = _cached(job, entry) or _saved(job, entry, convert(replace(job, source=source), numbers))
        for name, sha256 in part.source_hashes.items():
            job.source_files.note_hash(name, sha256)
        yield entry, part


def checked_parts(
    job: Job, draft: Outcome, check: Callable[[Job, ConvertedPart], ConvertedPart]
) -> Iterator[ConvertedPart]:
    """Yields each of the draft's parts, and checks those that are not checked yet."""
    for entry in with_progress(draft.parts, len(draft.parts), f"{job.title}: parts checked"):
        part, name = _load(job, entry, draft.files), part_folder(entry.first) + PART
        if part.checked is None and job.cache.listed(entry.key).get(name) != draft.files[name]:
            part = _cached(job, entry) or part  # an earlier attempt at this job may have checked it
        if part.checked is None or job.is_recheck:
            part = _saved(job, entry, check(job, part))
        yield part
