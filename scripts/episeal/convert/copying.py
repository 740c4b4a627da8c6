"""Makes the video files that are copied or cut from others, unless the cache has them."""

from pathlib import Path
from typing import NamedTuple

from episeal.model.record import FileState
from episeal.runtime.parallel import in_order
from episeal.storage.store import StoredFiles
from episeal.video.cut import copy_spans
from episeal.video.packets import Packets
from episeal.video.retiming import retime_spans
from episeal.work.job import Job


class WholeCopy(NamedTuple):
    """`name` is the file's name in the record, and `source` that in the source."""

    name: str
    source: str
    path: Path


class CutCopy(NamedTuple):
    name: str
    source: str
    packets: Packets
    spans: list[range]
    new_fps: float | None = None


def write_cut(stored: StoredFiles, copy: CutCopy) -> None:
    with stored.creating(copy.name) as path:
        if copy.new_fps:
            retime_spans(copy.packets, copy.spans, copy.new_fps, path)
        else:
            copy_spans(copy.packets, copy.spans, path)


def copy_from_source(job: Job, stored: StoredFiles, by_camera: list[list[WholeCopy | CutCopy]]) -> None:
    """Adds the files to a part. Those of one camera share a cache entry."""
    source = job.source_files

    def write_whole(copy: WholeCopy) -> None:
        if sha256 := source.states[copy.source].sha256:
            stored.copy(copy.name, copy.path, sha256)
        else:
            source.note_hash(copy.source, stored.copy_and_hash(copy.name, copy.path))

    lacking = []
    for copies in by_camera:
        if states := _cached(job, copies):
            stored.states |= {copy.name: states[str(place)] for place, copy in enumerate(copies)}
        else:
            lacking.append(copies)
    to_write = [copy for copies in lacking for copy in copies]
    list(in_order(write_whole, [copy for copy in to_write if isinstance(copy, WholeCopy)], job.threads))
    for copy in to_write:
        if isinstance(copy, CutCopy):  # cutting runs Python for each packet, so threads would only take turns
            write_cut(stored, copy)
    list(in_order(source.sha256, {copy.source for copy in to_write}, job.threads))
    for copies in lacking:
        source.require_unchanged({copy.source for copy in copies})
        job.cache.put(_key(job, copies), {str(place): stored.states[copy.name] for place, copy in enumerate(copies)})


def _key(job: Job, copies: list[WholeCopy | CutCopy]) -> str:
    content = []
    for copy in copies:
        spans = [(int(span.start), int(span.stop)) for span in copy.spans] if isinstance(copy, CutCopy) else None
        rate = [copy.new_fps] if isinstance(copy, CutCopy) and copy.new_fps else []
        content.append((job.source_files.sha256(copy.source), spans, *rate))
    return job.keys.clip(["copies", content])


def _cached(job: Job, copies: list[WholeCopy | CutCopy]) -> dict[str, FileState] | None:
    """New files are not looked up, as hashing them for the key would read them a second time."""
    are_hashed = all(job.source_files.states[copy.source].sha256 for copy in copies)
    return job.cache.get(_key(job, copies)) if are_hashed else None
