"""What the cache knows of a source's video files: their headers, their packets, and the digests of their clips.

Each fact is stored with the checksum of its file, and holds for those bytes only. The facts of a part share one entry,
since a source may have a file for each episode.
"""

from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from episeal.checks.windows import VideoFiles
from episeal.model.stream import Stream
from episeal.video.packets import Packets, read_header
from episeal.video.scans import Scan
from episeal.work.job import Job

MOST_PACKETS_IN_A_PART = 50_000  # a longer file gets an entry of its own, as many parts may use it


class _Headers(BaseModel):
    by_sha256: dict[str, tuple[Stream, int]] = {}


class _File(BaseModel):
    """`scan` is None if it has an entry of its own."""

    sha256: str
    scan: Scan | None
    digests: dict[str, str]


class _Files(BaseModel):
    by_name: dict[str, _File] = {}


def _scan_key(job: Job, sha256: str) -> str:
    return job.keys.video_check(["scan", sha256])


def _part_key(job: Job, folder: str) -> str:
    return job.keys.video_check(["scans", str(job.path), folder])


def _files_of_part(job: Job, folder: str) -> dict[str, _File]:
    return (job.cache.recall(_part_key(job, folder), _Files) or _Files()).by_name


def _scan_of(job: Job, file: _File) -> Scan | None:
    return file.scan or job.cache.recall(_scan_key(job, file.sha256), Scan)


class _KnownHeaders:
    """Reads the headers that the cache lacks."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.key = job.keys.video_check(["headers", str(job.path)])
        self._known = (job.cache.recall(self.key, _Headers) or _Headers()).by_sha256
        self._new: dict[str, tuple[Stream, int]] = {}

    def probe(self, path: Path, name: str) -> tuple[Stream, int]:
        source = self._job.source_files
        if (in_source := source.name_of(path)) is None:
            return read_header(path, name)
        if known := self._known.get(source.states[in_source].sha256):
            return known
        if in_source not in self._new:
            self._new[in_source] = read_header(path, name)
        return self._new[in_source]

    def save(self) -> None:
        source = self._job.source_files
        # A job that shares the source leaves the other jobs' files to them.
        names = [name for name in self._new if source.states[name].sha256 or not self._job.share]
        if names:
            new = {source.sha256(name): self._new[name] for name in names}
            source.require_unchanged(names)
            present = {state.sha256 for state in source.states.values()}
            kept = {sha256: header for sha256, header in self._known.items() if sha256 in present}
            self._job.cache.remember(self.key, _Headers(by_sha256=kept | new))


class KnownVideos(VideoFiles):
    """Scans and hashes only what the cache lacks. Call `start_part` and `finish_part` around each part."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self.headers = _KnownHeaders(job)
        self._folder = ""
        self._known: dict[str, _File] = {}
        self._used: dict[str, Packets] = {}
        self._own_entries: set[str] = set()

    def probe(self, path: Path, name: str) -> tuple[Stream, int]:
        return self.headers.probe(path, name)

    def scan(self, path: Path, name: str) -> Packets:
        held = (scanned for latest, scanned in self._latest.values() if latest == path)
        packets = next(held, None)
        return self._noted(packets if isinstance(packets, Packets) else self._scan(path, name))

    def start_part(self, folder: str) -> None:
        self._folder = folder
        self._known = _files_of_part(self._job, folder)
        self._used = {}

    def _known_file(self, name: str) -> _File | None:
        file = self._known.get(name)
        return file if file and file.sha256 == self._job.source_files.sha256(name) else None

    def _scan(self, path: Path, name: str) -> Packets:
        source = self._job.source_files
        if source.name_of(path) != name:
            return Packets.scan(path, name)
        if name in self._used:
            return self._used[name]
        file = self._known_file(name)
        if file and (scan := _scan_of(self._job, file)):
            if file.scan is None:
                self._own_entries.add(file.sha256)
            return replace(scan.packets(path, name), digests={})
        return replace(Packets.scan(path, name), digests={})

    def packets(self, camera: str, path: Path, name: str) -> Packets:
        return self._noted(super().packets(camera, path, name))

    def _noted(self, packets: Packets) -> Packets:
        name = packets.name
        if packets.digests is not None and name not in self._used:
            self._used[name] = packets
            packets.digests.clear()  # those of the part before
            if file := self._known_file(name):
                packets.digests.update(file.digests)
        return packets

    def finish_part(self) -> list[str]:
        """Saves what is new, and returns the keys of the part's entries."""
        job = self._job
        found = {name: self._file(name, packets) for name, packets in self._used.items()}
        if not found:
            return [self.headers.key]
        job.source_files.require_unchanged(found)
        keys = [_part_key(job, self._folder)]
        for name, file in found.items():
            if file.scan is None:
                keys.append(_scan_key(job, file.sha256))
                if file.sha256 not in self._own_entries:
                    job.cache.remember(keys[-1], Scan.of(self._used[name]))
                    self._own_entries.add(file.sha256)
        if found != self._known:
            job.cache.remember(keys[0], _Files(by_name=found))
        return [self.headers.key, *keys]

    def _file(self, name: str, packets: Packets) -> _File:
        if known := self._known_file(name):
            scan = known.scan
        else:
            scan = Scan.of(packets) if len(packets.pts) <= MOST_PACKETS_IN_A_PART else None
        return _File(sha256=self._job.source_files.sha256(name), scan=scan, digests=packets.digests or {})


class StoredVideos(VideoFiles):
    """Scans a part's own files. A copy that has proved to have its source's checksum has its source's packets too."""

    def __init__(self, job: Job, folder: str) -> None:
        super().__init__()
        self._job = job
        self._folder = folder
        self._originals: dict[Path, _File] = {}

    def add_proved_copies(self, checksums: dict[Path, str]) -> None:
        if checksums and not self._job.is_recheck:
            by_sha256 = {file.sha256: file for file in _files_of_part(self._job, self._folder).values()}
            self._originals = {path: by_sha256[sha256] for path, sha256 in checksums.items() if sha256 in by_sha256}

    def _scan(self, path: Path, name: str) -> Packets:
        original = self._originals.get(path)
        if original and (scan := _scan_of(self._job, original)):
            return replace(scan.packets(path, name), digests=original.digests)
        return Packets.scan(path, name)
